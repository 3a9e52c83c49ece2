"""Bounds from covering numbers, by spectral norms and (2,1) distances from the reference."""

import math

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.classical.margin_bounds import UnionBound, rademacher_curve, require, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import ActivationLayer, Affine, Pool


def bartlett_foster_telgarsky(case: Case) -> Curve:
    """Theorem 3.3 of Bartlett, Foster and Telgarsky (2017), carried over to biases and to σ(0) ≠ 0.

    Biases cancel in differences, so they only enlarge the ball that holds each layer's inputs, and add a column to
    be covered. Without them this is the published formula.
    """
    network, union = case.network, UnionBound()
    size = math.sqrt(case.statistics.mean_square)  # bounds the root mean square norm of the current values
    terms = np.zeros(0)  # for each layer so far, its share of the cover, as the later layers magnify it
    width = 0
    for layer in network.chain:
        if isinstance(layer, Affine):
            norms, biased = network.norms[layer], layer.bias is not None
            slope = union.round_up(norms.operator)
            terms = np.append(slope * terms, union.round_up(norms.row_distance) * math.hypot(size, 1 if biased else 0))
            size = slope * size + (union.round_up(math.sqrt(layer.positions) * norms.bias) if biased else 0)
            width = max(width, layer.inputs + network.bias_units, layer.outputs + network.bias_units)
        elif isinstance(layer, ActivationLayer):
            terms = layer.function.slope * terms
            size = layer.function.slope * size + layer.function.at_zero * math.sqrt(layer.outputs)
        elif isinstance(layer, Pool):
            terms, size = layer.slope * terms, layer.slope * size
    capacity = math.sqrt(math.log(2 * width**2)) * np.sum(terms ** (2 / 3)) ** 1.5
    return rademacher_curve(case, union, lambda gammas, n: 4 / n + 24 * math.log(n) / n**0.5 * capacity / gammas)


def graf(case: Case) -> Curve:
    """Theorem 3.5 of Graf, Zeng, Rieck, Niethammer and Kwitt (2022), which covers kernels, not unrolled matrices.

    Its two forms bound the same complexity, so the smaller is free.
    """
    network, union = case.network, UnionBound()
    chain = network.chain
    require_rectifiers(chain)
    require(chain, Affine, lambda layer: layer.bias is None, "has a bias")
    require(chain, Affine, lambda layer: all(axis.mode == "constant" for axis in layer.axes), "pads with copies")
    slopes = np.array([union.round_up(norms.operator) for norms in network.norms.values()])
    distances = np.array([union.round_up(norms.tap_distance) for norms in network.norms.values()])
    weights = np.array([norms.layer.parameters for norms in network.norms.values()])
    lipschitz = slopes.prod() * math.prod(layer.slope for layer in chain if isinstance(layer, Pool))
    capacities = 4 * math.sqrt(case.statistics.mean_square) * lipschitz * distances / slopes

    def complexity(gammas: NDArray, n: float) -> NDArray:
        c = capacities / gammas[:, None]
        harmonic = math.log(n) + np.euler_gamma  # at least 1 + 1/2 + … + 1/(n − 1)
        factor = 12 * harmonic * math.sqrt(math.log(2 * weights.max()) / n)
        by_norms = 4 / n + factor * np.ceil(c ** (2 / 3)).sum(axis=1) ** 1.5
        by_count = 12 * np.sqrt((2 * weights * (np.log1p(np.ceil((len(weights) * c) ** 2)) + 2.7)).sum(axis=1) / n)
        return np.minimum(by_norms, by_count)

    return rademacher_curve(case, union, complexity)
