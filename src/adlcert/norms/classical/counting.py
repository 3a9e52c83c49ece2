"""The parameter count: Bartlett, Harvey, Liaw and Mehrabian's argument (2019), for any number of classes."""

import math

import numpy as np

from adlcert.norms.classical.margin_bounds import require
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import ActivationLayer, Affine, Node, Pool


def parameter_count(case: Case) -> Curve:
    """Count the patterns of mistakes on n inputs, one stage of comparisons at a time.

    Once the earlier comparisons are settled, each of a stage's N is the sign of a polynomial in the P parameters so
    far, of degree at most the number i of layers with weights so far. Such signs have at most 2(2eiN/P)^P patterns
    for N ≥ P (Warren). Massart's lemma and McDiarmid's inequality turn the count into a gap.
    """
    layers = case.network.layers
    require(layers, ActivationLayer, lambda layer: layer.function.pieces, "is not piecewise linear")
    stages, parameters, degree = [], 0, 0
    for layer in layers:
        if isinstance(layer, Affine):
            parameters, degree = parameters + layer.parameters, degree + 1
        elif parameters and (comparisons := _comparisons(layer)):
            stages.append((parameters, degree, comparisons))
    stages.append((parameters, degree, max(1, layers[-1].outputs - 1)))

    def gap(n: float) -> np.ndarray:
        nats = sum(math.log(2) + p * math.log(2 * math.e * i * max(1, n * each / p)) for p, i, each in stages)
        return np.array([math.sqrt(2 * nats / n) + math.sqrt(-math.log(case.delta) / (2 * n))])

    return Curve(np.zeros(1), np.array([case.statistics.training_error]), gap)


def _comparisons(layer: Node) -> int:
    """For one input: each unit against each knot, or each pair of values under a maximum."""
    if isinstance(layer, ActivationLayer) and layer.function.pieces:
        return layer.outputs * (layer.function.pieces - 1)
    return layer.outputs * math.comb(layer.window, 2) if isinstance(layer, Pool) else 0
