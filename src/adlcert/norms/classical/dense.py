"""Two bounds of Neyshabur and coauthors for dense ReLU networks. A unit that is always 1 carries the biases."""

import math

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.classical.margin_bounds import UnionBound, margin_curve, require, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import Affine, Pool
from adlcert.norms.measured import MeasuredNetwork, Norms, NotCovered
from adlcert.norms.spectral import upward


def pac_bayes(case: Case) -> Curve:
    """Lemma 1 of Neyshabur, Bhojanapalli and Srebro (2018), with a Gaussian prior centred on the reference.

    Noise of deviation τ on an m×d matrix has norm above τ(√m + √d + √(2 ln 2L)) with probability at most 1/(2L).
    With every layer's noise below t times its norm, the logits move by at most B·Πs·((1 + t)^L − 1), set to γ/4.
    """
    network, union = case.network, UnionBound()
    chain, unit, depth = network.chain, network.bias_units, len(network.norms)
    require_rectifiers(chain)
    require(chain, Affine, lambda layer: not layer.axes, "is not dense")
    output_bound = math.hypot(case.required_input_norm(), unit)
    output_bound *= math.prod(max(layer.slope, unit) for layer in chain if isinstance(layer, Pool))
    divergence = 0.0  # the KL divergence when t = 1
    for layer, norms in network.norms.items():
        hidden = layer is not next(reversed(network.norms))
        slope = union.round_up(_with_unit(norms, hidden) if unit else norms.operator)
        noise_norm = math.sqrt(layer.outputs + (unit if hidden else 0)) + math.sqrt(layer.inputs + unit)
        noise_norm += math.sqrt(2 * math.log(2 * depth))
        divergence += (_distance(norms) * noise_norm / slope) ** 2 / 2
        output_bound *= slope
    if math.isinf(output_bound):
        raise OverflowError

    def gap(gammas: NDArray, n: float, nats: NDArray) -> NDArray:
        t = np.expm1(np.log1p(gammas / (4 * output_bound)) / depth)
        return 4 * np.hypot(math.sqrt(divergence) / t, np.sqrt(math.log(6 * n) + nats)) / math.sqrt(n - 1)

    return margin_curve(case, union, gap)


def unit_wise(case: Case) -> Curve:
    """The bound of Neyshabur, Li, Bhojanapalli, LeCun and Srebro (2019). Its 5h pays for the norms."""
    first, second = two_layers(case.network)
    unit, statistics = case.network.bias_units, case.statistics
    assert statistics.output_mean_square is not None
    moved = _distance(first) * math.sqrt(statistics.mean_square + unit)
    hidden = moved + math.sqrt(statistics.output_mean_square + unit) + 1
    classes, width = max(2, second.layer.outputs), first.layer.outputs + unit
    capacity = 3 * math.sqrt(2) * (math.sqrt(2 * classes) + 1) * (second.unrolled_frobenius + 1) * hidden

    def gap(gammas: NDArray, n: float, nats: NDArray) -> NDArray:
        scaled = gammas * math.sqrt(n)
        return capacity / scaled + 3 * np.sqrt((5 * width + np.log(np.maximum(1, scaled)) + nats) / n)

    return margin_curve(case, UnionBound(), gap)


def two_layers(network: MeasuredNetwork) -> tuple[Norms, Norms]:
    """The two dense layers of a network with one hidden layer of ReLUs."""
    chain, wanted = network.chain, ["dense", "relu", "dense"]
    for position, layer in enumerate(chain):
        if wanted[position : position + 1] != [layer.kind]:
            raise NotCovered(f"{layer} does not fit the form dense, ReLU, dense")
    if len(chain) < len(wanted) or chain[0].outputs + network.bias_units < 2:
        raise NotCovered(f"{chain[0]} is not a hidden layer of two or more ReLUs")
    return network.norms[chain[0]], network.norms[chain[2]]


def _distance(norms: Norms) -> float:
    return math.hypot(norms.frobenius_distance, norms.bias_distance)


def _with_unit(norms: Norms, hidden: bool) -> float:
    """Bounds the norm of [[W, b], [0, 1]], or of [W, b], by that of the matrix of its blocks' norms."""
    return upward(np.linalg.norm([[norms.operator, norms.bias], [0.0, float(hidden)]], 2))
