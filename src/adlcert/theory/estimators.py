"""σ-estimators and their rules (Definition 3.1; Lemmas 2.4, 3.9 and 3.12). A variance here is the paper's σ²."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.state import require_count, require_size

Draw = Callable[[int, np.random.Generator], NDArray]


@dataclass(frozen=True, eq=False)
class Estimator:
    """A random vector X with E X = target and Var⟨u, X⟩ ≤ variance for every unit u."""

    target: NDArray
    variance: float
    draw: Draw  # (count, rng) to independent outcomes, one in each row


def product_variance(variances: Sequence[float], largest: Sequence[float]) -> float:
    """For independent factors whose targets have entries of size at most `largest`.

    Expand in the errors: distinct terms are uncorrelated, and each factor gives its variance or its largest square.
    """
    variance, square = 0.0, 1.0
    for spread, size in zip(variances, largest, strict=True):
        # Π(v + x²) − Πx², one factor at a time, so that nothing cancels.
        variance, square = variance * (spread + size * size) + square * spread, square * size * size
    return variance


def sum_variance(variances: Sequence[float]) -> float:
    """For summands that may depend on each other: deviations add."""
    return sum(map(math.sqrt, variances)) ** 2


def median_miss(deviations: float, copies: int) -> float:
    """Lemma 2.4, sharpened: bounds the chance that the median of independent copies is off by over κ deviations.

    Each copy misses with probability p ≤ 1/κ² (Chebyshev), and at least half of them must (Chernoff).
    """
    require_size("The number of deviations", deviations, positive=True)
    require_count("The number of copies", copies)
    p = min(1 / deviations**2, 1 / 2)
    return (4 * p * (1 - p)) ** (copies / 2)


def gaussian(target: ArrayLike, variance: float) -> Estimator:
    """The estimator for which the rules below are tight."""
    require_size("The variance", variance)
    centre = np.atleast_1d(np.asarray(target, dtype=float))
    return Estimator(centre, variance, lambda count, rng: rng.normal(centre, math.sqrt(variance), (count, len(centre))))


def _grouped(base: Estimator, copies: int, reduce: Callable[..., NDArray]) -> Draw:
    require_count("The number of copies", copies)
    return lambda count, rng: reduce(base.draw(count * copies, rng).reshape(count, copies, -1), axis=1)


def mean(base: Estimator, copies: int) -> Estimator:
    draw = _grouped(base, copies, np.mean)
    return Estimator(base.target, base.variance / copies, draw)


def median(base: Estimator, copies: int) -> Draw:
    """Coordinatewise. It is biased, so not an estimator, but it rarely strays: see `median_miss`."""
    return _grouped(base, copies, np.median)


def linear_map(matrix: ArrayLike, base: Estimator) -> Estimator:
    entries = np.asarray(matrix, dtype=float)
    if entries.ndim != 2 or entries.shape[1] != len(base.target):
        raise InputError(f"A matrix of shape {entries.shape} cannot act on {len(base.target)} coordinates.")
    variance = float(np.linalg.norm(entries, 2)) ** 2 * base.variance
    return Estimator(entries @ base.target, variance, lambda count, rng: base.draw(count, rng) @ entries.T)


def _combined(parts: Sequence[Estimator], reduce: Callable[..., NDArray], variance: float) -> Estimator:
    if len({len(part.target) for part in parts}) != 1:
        raise InputError("Give at least one estimator, all with the same number of coordinates.")
    target = reduce([part.target for part in parts], axis=0)
    return Estimator(target, variance, lambda count, rng: reduce([part.draw(count, rng) for part in parts], axis=0))


def independent_sum(*parts: Estimator) -> Estimator:
    return _combined(parts, np.sum, sum(part.variance for part in parts))


def product(*parts: Estimator) -> Estimator:
    """Coordinatewise, of independent draws."""
    largest = [float(np.abs(part.target).max()) for part in parts]
    return _combined(parts, np.prod, product_variance([part.variance for part in parts], largest))
