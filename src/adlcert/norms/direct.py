"""The direct bounds for one trained network of depth 2. Both are Rademacher bounds on the ramp loss.

They use the empirical complexity, so the sample's own mean squared norm stands in for a bound on all inputs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.classical.margin_bounds import UnionBound, rademacher_curve, require_rectifiers
from adlcert.norms.curve import Case, Curve
from adlcert.norms.layers import ActivationLayer, Affine
from adlcert.norms.measured import MeasuredNetwork, Norms, NotCovered
from adlcert.norms.spectral import upward
from adlcert.theory.layers import Architecture, LearnedMap, Radii, dense
from adlcert.theory.losses import Ramp
from adlcert.theory.two_layer import TwoLayer


def around_reference(case: Case) -> Curve:
    """`TwoLayer.complexity`, for the class whose Frobenius and bias radii just hold the network."""
    first, between, last = depth_2(case.network)
    union = UnionBound()

    def ball(norms: Norms) -> LearnedMap:
        moved = union.round_up(norms.frobenius_distance)
        bias = 0.0 if norms.layer.bias is None else union.round_up(norms.bias_distance)
        radii = Radii(moved, moved, norms.reference_operator, bias, norms.reference_bias)
        return dense(norms.layer.inputs, norms.layer.outputs, radii)

    layers = ball(first), between.function.entrywise(), ball(last)
    shape = TwoLayer.of(Architecture(first.layer.inputs, math.sqrt(case.statistics.mean_square), layers))
    return _curve(case, union, shape.complexity, last.layer.outputs)


def from_zero(case: Case) -> Curve:
    """Measured from zero, all rectifiers are multiples of one, so nothing is paid for choosing a neuron or its size.

    An output lies in S times the convex hull of ±σ(⟨e, x̃⟩), plus its bias, where S = Σ|v_j|·‖(w_j, b_j)‖. Now σ(t) is
    (1 + α)t/2 + (1 − α)|t|/2. The linear part absorbs the sign; the other pays twice for it. That makes at most 3/2.
    """
    first, between, last = depth_2(case.network)
    require_rectifiers([between])
    hidden, outputs, union = _with_bias(first.layer), _with_bias(last.layer), UnionBound()
    if len(outputs) == 2:  # the margin is then ± their difference
        outputs = outputs[1:] - outputs[:1]
    paths = np.abs(outputs[:, :-1]) @ np.linalg.norm(hidden, axis=1)
    input_size = math.sqrt(case.statistics.mean_square + (first.layer.bias is not None))
    complexity = 3 / 2 * input_size * sum(union.round_up(upward(path)) for path in paths)
    if last.layer.bias is not None:
        complexity += math.sqrt(len(outputs)) * union.round_up(upward(np.linalg.norm(outputs[:, -1])))
    return _curve(case, union, complexity, len(outputs))


def depth_2(network: MeasuredNetwork) -> tuple[Norms, ActivationLayer, Norms]:
    chain = network.chain
    match chain:
        case [Affine(kind="dense") as first, ActivationLayer() as between, Affine(kind="dense") as last]:
            return network.norms[first], between, network.norms[last]
    kinds = ["activation" if isinstance(layer, ActivationLayer) else layer.kind for layer in chain]
    wanted = ["dense", "activation", "dense"]
    misfit = next((layer for i, layer in enumerate(chain) if wanted[i : i + 1] != [kinds[i]]), chain[-1])
    raise NotCovered(f"{misfit} does not fit the form {', '.join(wanted)}")


def _with_bias(layer: Affine) -> NDArray:
    bias = np.zeros(len(layer.weight)) if layer.bias is None else layer.bias.numpy(force=True)
    return np.column_stack([layer.weight.numpy(force=True), bias]).astype(np.float64)


def _curve(case: Case, union: UnionBound, complexity: float, outputs: int) -> Curve:
    scale = Ramp(1).contraction(outputs) * complexity
    return rademacher_curve(case, union, lambda gammas, n: scale / math.sqrt(n) / gammas, ramp=True)
