"""Daniely and Granot's Theorem 5.1 for one trained network. The accounting itself is `adlcert.theory`'s.

The theorem speaks of a class whose radii are fixed beforehand. Each measured radius is rounded up to a grid of 128
points, the margin is chosen from the same grid, and a union over all the cells pays 7 bits for each.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.norms.curve import Case, Curve, useful_margins
from adlcert.norms.layers import Activation, Affine, Join, Layer, Pool, Sum
from adlcert.norms.measured import Measured, Norms, NotCovered
from adlcert.theory import layers as theory
from adlcert.theory.activations import activation_named
from adlcert.theory.bound import class_bounds
from adlcert.theory.losses import Ramp

GRID = 2.0 ** (np.arange(-64, 64) / 4)


def description_length(case: Case, variant: str) -> Curve:
    network, evidence = case.network, case.evidence
    for layer in network.layers:
        _require_covered(layer)
    architecture = smallest_class(network, case.required_input_norm())
    radii = sum(2 + (norms.layer.bias is not None) for norms in network.norms.values())
    union_bits = (radii + 1) * math.log2(len(GRID))
    gammas = useful_margins(GRID, evidence.ramp_loss, evidence)
    losses = [Ramp(float(gamma)) for gamma in gammas]

    def gap(examples: float) -> NDArray:
        found = class_bounds(
            architecture, int(examples), losses, delta=case.delta, variant=variant, union_bits=union_bits
        )
        return np.array([bound.gap for bound in found])

    return Curve(gammas, evidence.ramp_loss(gammas), gap)


def smallest_class(network: Measured, input_norm: float) -> theory.Architecture:
    """The class with radii on the grid that just holds the network."""
    # For each layer, the last one before it through which all its paths from the input run.
    before: dict[Layer, Layer] = {}
    for layer in network.layers:
        lines = [_line(source, before) for source in layer.sources]
        before[layer] = next(step for step in lines[0] if step in lines[-1])
    described: set[Layer] = set()

    def between(start: Layer, end: Layer) -> list[theory.Layer]:
        line = _line(end, before)
        return [describe(layer) for layer in reversed(line[: line.index(start)])]

    def describe(layer: Layer) -> theory.Layer:
        if layer in described:
            raise NotCovered(f"{layer} feeds skip connections that cross, and the theorem needs them nested")
        described.add(layer)
        if isinstance(layer, Sum):
            return theory.Residual(*(between(before[layer], source) for source in layer.sources))
        if isinstance(layer, Pool):
            return theory.FixedMap(layer.inputs, layer.outputs, layer.slope)
        return _affine(network.norms[layer]) if isinstance(layer, Affine) else activation_named(layer.kind)

    source, *_, output = network.trace.layers
    return theory.Architecture(source.outputs, input_norm, between(source, output))


def _line(layer: Layer, before: dict[Layer, Layer]) -> Sequence[Layer]:
    line = [layer]
    while line[-1] in before:
        line.append(before[line[-1]])
    return line


def _require_covered(layer: Layer) -> None:
    if isinstance(layer, Activation):
        try:
            activation_named(layer.kind)
        except InputError:
            cause = "is not analytic" if layer.shape.pieces else "is not known to be strongly bounded"
            raise NotCovered(f"{layer} {cause}") from None
    if isinstance(layer, Pool) and layer.window > 1:
        raise NotCovered(f"{layer} is not analytic")
    if isinstance(layer, Join):
        raise NotCovered(f"{layer} joins branches, and the theorem covers only their sums")


def _affine(norms: Norms) -> theory.Affine:
    layer = norms.layer

    def rounded(radius: float) -> float:
        if radius > GRID[-1]:
            raise NotCovered(f"{layer} is over {GRID[-1]:,.0f} from its reference, which leaves only the trivial bound")
        return float(GRID[np.searchsorted(GRID, radius)])

    radii = theory.Radii(
        spectral=rounded(norms.operator_distance),
        frobenius=rounded(norms.frobenius_distance),
        reference=norms.reference_operator,
        bias=0.0 if layer.bias is None else rounded(norms.bias_distance),
        reference_bias=norms.reference_bias,
    )
    weights, channels = layer.weight.numel(), len(layer.weight)
    return theory.Affine(layer.inputs, layer.outputs, radii, weights, channels, max(1, layer.reads), layer.positions)
