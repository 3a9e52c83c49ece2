"""Two bounds of Neyshabur and coauthors for dense ReLU networks. A unit that is always 1 carries the biases."""

import math

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.classical.frame import Union, margin_curve, require, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import Affine, Pool
from adlcert.norms.measured import Measured, Norms, NotCovered
from adlcert.norms.spectral import upward


def pac_bayes(case: Case) -> Curve:
    """Lemma 1 of Neyshabur, Bhojanapalli and Srebro (2018), with a Gaussian prior centred on the reference.

    Noise of deviation τ on an m×d matrix has norm above τ(√m + √d + √(2 ln 2L)) with probability at most 1/(2L).
    With every layer's noise below t times its norm, the logits move by at most B·Πs·((1 + t)^L − 1), set to γ/4.
    """
    network, union = case.network, Union()
    chain, unit, depth = network.chain, network.has_bias, len(network.norms)
    require_rectifiers(chain)
    require(chain, lambda layer: not isinstance(layer, Affine) or not layer.axes, "is not dense")
    reach = math.hypot(case.required_input_norm(), unit)
    reach *= math.prod(max(layer.slope, unit) for layer in chain if isinstance(layer, Pool))
    information = 0.0  # the KL divergence when t = 1
    for layer, norms in network.norms.items():
        hidden = layer is not next(reversed(network.norms))
        slope = union.up(_with_unit(norms, hidden) if unit else norms.operator)
        spread = math.sqrt(layer.outputs + (unit and hidden)) + math.sqrt(layer.inputs + unit)
        spread += math.sqrt(2 * math.log(2 * depth))
        information += (_distance(norms) * spread / slope) ** 2 / 2
        reach *= slope
    if math.isinf(reach):
        raise OverflowError

    def gap(gammas: NDArray, n: float, nats: NDArray) -> NDArray:
        t = np.expm1(np.log1p(gammas / (4 * reach)) / depth)
        return 4 * np.hypot(math.sqrt(information) / t, np.sqrt(math.log(6 * n) + nats)) / math.sqrt(n - 1)

    return margin_curve(case, union, gap)


def unit_wise(case: Case) -> Curve:
    """The bound of Neyshabur, Li, Bhojanapalli, LeCun and Srebro (2019). Its 5h pays for the norms."""
    first, second = two_layers(case.network)
    unit, evidence = case.network.has_bias, case.evidence
    assert evidence.response_mean_square is not None
    moved = _distance(first) * math.sqrt(evidence.mean_square + unit)
    hidden = moved + math.sqrt(evidence.response_mean_square + unit) + 1
    classes, width = max(2, second.layer.outputs), first.layer.outputs + unit
    capacity = 3 * math.sqrt(2) * (math.sqrt(2 * classes) + 1) * (second.unrolled_frobenius + 1) * hidden

    def gap(gammas: NDArray, n: float, nats: NDArray) -> NDArray:
        scaled = gammas * math.sqrt(n)
        return capacity / scaled + 3 * np.sqrt((5 * width + np.log(np.maximum(1, scaled)) + nats) / n)

    return margin_curve(case, Union(), gap)


def two_layers(network: Measured) -> tuple[Norms, Norms]:
    """The two dense layers of a network with one hidden layer of ReLUs."""
    chain, wanted = network.chain, ["dense", "relu", "dense"]
    for position, layer in enumerate(chain):
        if wanted[position : position + 1] != [layer.kind]:
            raise NotCovered(f"{layer} does not fit the form dense, ReLU, dense")
    if len(chain) < len(wanted) or chain[0].outputs + network.has_bias < 2:
        raise NotCovered(f"{chain[0]} is not a hidden layer of two or more ReLUs")
    return network.norms[chain[0]], network.norms[chain[2]]


def _distance(norms: Norms) -> float:
    return math.hypot(norms.frobenius_distance, norms.bias_distance)


def _with_unit(norms: Norms, hidden: bool) -> float:
    """Bounds the norm of [[W, b], [0, 1]], or of [W, b], by that of the matrix of its blocks' norms."""
    return upward(np.linalg.norm([[norms.operator, norms.bias], [0.0, float(hidden)]], 2))
