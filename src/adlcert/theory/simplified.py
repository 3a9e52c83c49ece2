"""Section 3: compressors with no seed and a fixed length, whose decoders work at every input."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory import coders
from adlcert.theory.calculus import fixed, inputs
from adlcert.theory.compressors import Compressor
from adlcert.theory.estimators import product_variance, sum_variance
from adlcert.theory.layers import Radii, dense, fixed_matrix
from adlcert.theory.members import Ball, Member
from adlcert.theory.sketch import record_bits, sketch_variance
from adlcert.theory.state import State, count, require_size, require_within


def linear_class(
    points: ArrayLike, outputs: int, radius: float, input_norm: float = 1.0, variance: float = 1.0
) -> Compressor:
    """Theorem 3.6: x ↦ Wx with ‖W‖_F ≤ radius. As ⟨u, Ŵx⟩ = ⟨Ŵ, uxᵀ⟩, a k-sketch of W is enough."""
    require_size("The variance", variance, positive=True)
    start = inputs(points, input_norm)
    layer = dense(start.coder.shape[1], outputs, Radii(radius, radius))
    k = count(input_norm**2 * sketch_variance(radius) / variance)
    state = State(0.0, k * record_bits(layer.described, radius), variance, radius * input_norm)
    return replace(start, coder=coders.sketched(start.coder, Ball(layer, 0), k, 1.0), state=state)


def polynomial_network(points: ArrayLike, coefficients: Sequence[float]) -> Compressor:
    """Theorem 3.11: x ↦ Σ_j ρ(⟨w_j, x⟩)/√d on the unit ball, with d rows of norm at most 1/2 and ρ(t) = Σ a_i t^i."""
    terms = [float(a) for a in coefficients]
    if len(terms) < 2:
        raise InputError("The polynomial needs degree 1 or more: give at least two coefficients, the constant first.")
    require_within("The sum of the coefficients' sizes", sum(map(abs, terms)), 1)
    width = inputs(points, 1).coder.shape[1]
    linear = linear_class(points, width, math.sqrt(width) / 2, variance=1 / 4)

    def evaluate(member: Member) -> NDArray:
        values, rows = linear.evaluate(member), np.reshape(member[0].weight, (width, width))
        require_within("The largest norm of a row", np.linalg.norm(rows, axis=1).max(), 1 / 2)
        return values

    variance = sum_variance([a * a * product_variance([1 / 4] * i, [1 / 2] * i) for i, a in enumerate(terms)])
    state = State(0.0, (len(terms) - 1) * linear.state.code, variance, math.sqrt(width))
    hidden = replace(linear, coder=coders.polynomial(replace(linear.coder, evaluate=evaluate), terms), state=state)
    return fixed(hidden, fixed_matrix(np.full((1, width), 1 / math.sqrt(width))))
