"""Daniely and Granot's Theorem 5.1 for one trained network. The accounting itself is `adlcert.theory`'s.

The theorem speaks of a class whose radii are fixed beforehand. Each measured radius is rounded up to a grid of 128
points, the margin is chosen from the same grid, and a union over all the cells pays 7 bits for each.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.curve import Case, Curve, useful_margins
from adlcert.norms.direct import depth_2
from adlcert.norms.layers import ActivationLayer, Join, Node, Pool, Sum
from adlcert.norms.measured import MeasuredNetwork, Norms, NotCovered
from adlcert.theory import layers as theory
from adlcert.theory.activations import ACTIVATIONS
from adlcert.theory.bound import class_bounds
from adlcert.theory.losses import Ramp

GRID = 2.0 ** (np.arange(-64, 64) / 4)


def description_length(case: Case, variant: str) -> Curve:
    network, statistics = case.network, case.statistics
    for layer in network.layers:
        _require_covered(layer, network)
    architecture = smallest_class(network, case.required_input_norm())
    radii = sum(2 if norms.layer.bias is None else 3 for norms in network.norms.values())
    union_bits = (radii + 1) * math.log2(len(GRID))
    gammas = useful_margins(GRID, statistics.ramp_loss, statistics)
    losses = [Ramp(float(gamma)) for gamma in gammas]

    def gap(examples: float) -> NDArray:
        found = class_bounds(
            architecture, int(examples), losses, delta=case.delta, variant=variant, union_bits=union_bits
        )
        return np.array([bound.gap for bound in found])

    return Curve(gammas, statistics.ramp_loss(gammas), gap)


def smallest_class(network: MeasuredNetwork, input_norm: float) -> theory.Architecture:
    """The class with radii on the grid that just holds the network."""
    # A layer's dominator is the last one before it through which all its paths from the input run.
    dominator: dict[Node, Node] = {}
    for layer in network.layers:
        lines = [_dominators(source, dominator) for source in layer.sources]
        dominator[layer] = next(step for step in lines[0] if step in lines[-1])
    described: set[Node] = set()

    def between(start: Node, end: Node) -> list[theory.Layer]:
        line = _dominators(end, dominator)
        return [describe(layer) for layer in reversed(line[: line.index(start)])]

    def describe(layer: Node) -> theory.Layer:
        if layer in described:
            raise NotCovered(f"{layer} feeds skip connections that cross, and the theorem needs them nested")
        described.add(layer)
        if isinstance(layer, Sum):
            return theory.Residual(*(between(dominator[layer], source) for source in layer.sources))
        if isinstance(layer, Pool):
            return theory.FixedMap(layer.inputs, layer.outputs, layer.slope)
        if isinstance(layer, ActivationLayer):
            return ACTIVATIONS.get(layer.kind) or layer.function.entrywise()
        return _affine(network.norms[layer])

    source, *_, output = network.trace.layers
    return theory.Architecture(source.outputs, input_norm, between(source, output))


def _dominators(layer: Node, dominator: dict[Node, Node]) -> Sequence[Node]:
    line = [layer]
    while line[-1] in dominator:
        line.append(dominator[line[-1]])
    return line


def _require_covered(layer: Node, network: MeasuredNetwork) -> None:
    if isinstance(layer, ActivationLayer) and layer.kind not in ACTIVATIONS:
        try:
            depth_2(network)
        except NotCovered:
            cause = "is not analytic" if layer.function.pieces else "is not known to be strongly bounded"
            raise NotCovered(f"{layer} {cause}, so only the form dense, activation, dense is covered") from None
    if isinstance(layer, Pool) and layer.window > 1:
        raise NotCovered(f"{layer} is not analytic")
    if isinstance(layer, Join):
        raise NotCovered(f"{layer} joins branches, and the theorem covers only their sums")


def _affine(norms: Norms) -> theory.LearnedMap:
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
    weights, channels, reads = layer.weight.numel(), len(layer.weight), max(1, layer.reads)
    return theory.LearnedMap(layer.inputs, layer.outputs, radii, weights, channels, reads, layer.positions)
