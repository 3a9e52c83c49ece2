"""Bounds that peel off one ReLU layer at a time, by Frobenius norms or by the ℓ1 path norm.

They are from Neyshabur, Tomioka and Srebro (2015) and from Golowich, Rakhlin and Shamir (2018). Each concerns one
logit; Maurer's vector contraction (2016) sums them, at the factor 2/γ. A unit that is always 1 carries the biases.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor

from adlcert.norms.classical.frame import Union, rademacher_curve, require, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import Activation, Affine, Layer, Pool
from adlcert.norms.measured import Measured, NotCovered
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
            product *= math.hypot(network.norms[layer].unrolled_frobenius, network.has_bias)
        elif isinstance(layer, Pool):
            product *= max(layer.slope, network.has_bias)  # it merges into a neighbour, and spares the constant unit
    input_size = math.sqrt(case.evidence.mean_square + network.has_bias)
    return _summed(case, [product * row for row in _row_norms(head)], factor * input_size)


def _by_paths(case: Case, factor: float) -> Curve:
    column = math.sqrt(max(case.evidence.column_mean_square, case.network.has_bias))
    _body_and_head(case.network)
    return _summed(case, case.network.path_norms, factor * column)


def _summed(case: Case, logit_norms: Iterable[float], factor: float) -> Curve:
    union = Union()
    total = factor * sum(union.up(upward(norm)) for norm in logit_norms)
    return rademacher_curve(case, union, lambda gammas, n: 2 * total / math.sqrt(n) / gammas)


def _dimension(case: Case) -> int:
    return case.network.chain[0].inputs + case.network.has_bias


def _body_and_head(network: Measured) -> tuple[list[Layer], list[Layer]]:
    """The chain, cut before its last layer with weights, if it is of the kind that these bounds cover."""
    chain = network.chain
    require_rectifiers(chain)
    require(chain, lambda layer: not isinstance(layer, Pool) or layer.window == 1, "takes maxima")
    cut = max(position for position, layer in enumerate(chain) if isinstance(layer, Affine))
    unpeeled = 0  # layers with weights since the last activation
    for position, layer in enumerate(chain):
        if isinstance(layer, Activation) and (not unpeeled or position > cut):
            raise NotCovered(f"{layer} is not the only activation between two layers with weights")
        unpeeled = 0 if isinstance(layer, Activation) else unpeeled + isinstance(layer, Affine)
    return chain[:cut], chain[cut:]


def _row_norms(head: Sequence[Layer]) -> list[float]:
    """For each logit, the length of its row, bias included, in the affine map that `head` computes."""
    logits, lengths = head[-1].outputs, []
    for chosen in torch.arange(logits).split(LOGITS_AT_ONCE):
        with torch.inference_mode(False), torch.enable_grad():
            zeros = torch.zeros(len(chosen), head[0].inputs, dtype=torch.float64, requires_grad=True)
            biases = _through(head, zeros).reshape(len(chosen), logits).diagonal(int(chosen[0]))
            (rows,) = torch.autograd.grad(biases.sum(), zeros)
        lengths += rows.norm(dim=1).hypot(biases.detach()).tolist()
    return lengths


def _through(layers: Iterable[Layer], x: Tensor) -> Tensor:
    return reduce(lambda value, layer: layer(value), layers, x)
