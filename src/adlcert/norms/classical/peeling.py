"""Bounds that peel off one ReLU layer at a time, by Frobenius norms or by the ℓ1 path norm.

They are from Neyshabur, Tomioka and Srebro (2015) and from Golowich, Rakhlin and Shamir (2018). Each concerns one
logit; Maurer's vector contraction (2016) sums them, at the factor 2/γ. A unit that is always 1 carries the biases.
"""

import math
from collections.abc import Iterable, Sequence

import torch

from adlcert.norms.classical.margin_bounds import UnionBound, rademacher_curve, require, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import ActivationLayer, Affine, Node, Pool, run
from adlcert.norms.measured import MeasuredNetwork, NotCovered
from adlcert.norms.spectral import upward

LOGITS_AT_ONCE = 64


def frobenius_2015(case: Case) -> Curve:
    return _by_frobenius(case, 2.0 ** (len(case.network.norms) - 1))


def frobenius_2018(case: Case) -> Curve:
    return _by_frobenius(case, 1 + math.sqrt(2 * len(case.network.norms) * math.log(2)))


def path_2015(case: Case) -> Curve:
    return _by_paths(case, 2.0 ** (len(case.network.norms) - 1) * math.sqrt(2 * math.log(2 * _dimension(case))))


def path_2018(case: Case) -> Curve:
    return _by_paths(case, 2 * math.sqrt(len(case.network.norms) + 1 + math.log(_dimension(case))))


def _by_frobenius(case: Case, factor: float) -> Curve:
    network = case.network
    body, head = _body_and_head(network)
    product = 1.0
    for layer in body:
        if isinstance(layer, Affine):
            product *= math.hypot(network.norms[layer].unrolled_frobenius, network.bias_units)
        elif isinstance(layer, Pool):
            product *= max(layer.slope, network.bias_units)  # it merges into a neighbour, and leaves the bias unit
    input_size = math.sqrt(case.statistics.mean_square + network.bias_units)
    return _sum_over_logits(case, [product * row for row in _row_norms(head)], factor * input_size)


def _by_paths(case: Case, factor: float) -> Curve:
    column = math.sqrt(max(case.statistics.column_mean_square, case.network.bias_units))
    _body_and_head(case.network)  # raises unless the network is covered
    return _sum_over_logits(case, case.network.path_norms, factor * column)


def _sum_over_logits(case: Case, logit_norms: Iterable[float], factor: float) -> Curve:
    union = UnionBound()
    total = factor * sum(union.round_up(upward(norm)) for norm in logit_norms)
    return rademacher_curve(case, union, lambda gammas, n: 2 * total / math.sqrt(n) / gammas)


def _dimension(case: Case) -> int:
    return case.network.chain[0].inputs + case.network.bias_units


def _body_and_head(network: MeasuredNetwork) -> tuple[list[Node], list[Node]]:
    """The chain, cut before its last layer with weights, if it is of the kind that these bounds cover."""
    chain = network.chain
    require_rectifiers(chain)
    require(chain, Pool, lambda layer: layer.window == 1, "takes maxima")
    cut = max(position for position, layer in enumerate(chain) if isinstance(layer, Affine))
    since_activation = 0  # the layers with weights since the last activation
    for position, layer in enumerate(chain):
        if isinstance(layer, ActivationLayer) and (not since_activation or position > cut):
            raise NotCovered(f"{layer} is not the only activation between two layers with weights")
        since_activation = 0 if isinstance(layer, ActivationLayer) else since_activation + isinstance(layer, Affine)
    return chain[:cut], chain[cut:]


def _row_norms(head: Sequence[Node]) -> list[float]:
    """For each logit, the length of its row, bias included, in the affine map that `head` computes."""
    logits, lengths = head[-1].outputs, []
    for chosen in torch.arange(logits).split(LOGITS_AT_ONCE):
        with torch.inference_mode(False), torch.enable_grad():
            zeros = torch.zeros(len(chosen), head[0].inputs, dtype=torch.float64, requires_grad=True)
            biases = run([*head[0].sources, *head], zeros).diagonal(int(chosen[0]))
            (rows,) = torch.autograd.grad(biases.sum(), zeros)
        lengths += rows.norm(dim=1).hypot(biases.detach()).tolist()
    return lengths
