"""Strongly bounded activations (Definition 4.13, Lemma 4.15), with Taylor coefficients by recurrence.

docs/errata.md derives the constants.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.state import require_size

Series = Callable[[NDArray, int], NDArray]


@dataclass(frozen=True)
class Activation:
    """A function ρ whose Taylor coefficients satisfy |a_i(x)| ≤ bound^i for every real x and every i ≥ 1."""

    name: str
    bound: float  # B
    series: Series  # (x, order) to a_0(x), …, a_order(x), stacked on a new first axis
    at_zero: float
    supremum: float = math.inf  # of |ρ|

    def __call__(self, x: ArrayLike) -> NDArray:
        return self.taylor(x, 0)[0]

    def taylor(self, x: ArrayLike, order: int) -> NDArray:
        return self.series(np.asarray(x, dtype=float), order)

    def output_norm(self, input_norm: float, width: int) -> float:
        root = math.sqrt(width)
        return min(self.bound * input_norm + abs(self.at_zero) * root, self.supremum * root)


def _orders(x: NDArray, order: int) -> NDArray:
    return np.arange(order + 1.0).reshape(-1, *[1] * x.ndim)


def _sigmoid(x: NDArray, order: int) -> NDArray:
    """From S′ = S − S². It runs at −|x|, where S is small and the difference does not cancel."""
    tail = np.exp(-np.abs(x))
    series = np.empty((order + 1, *x.shape))
    series[0] = tail / (1 + tail)
    for i in range(order):
        series[i + 1] = (series[i] - (series[: i + 1] * series[i::-1]).sum(axis=0)) / (i + 1)
    series *= np.where(x > 0, -((-1.0) ** _orders(x, order)), 1)
    series[0] += x > 0
    return series


def _gaussian(x: NDArray, order: int, rate: float) -> NDArray:
    """exp(−rate·x²), from E′ = −2·rate·x·E."""
    series = np.zeros((order + 1, *x.shape))
    series[0] = np.exp(-rate * x * x)
    for i in range(order):
        series[i + 1] = -2 * rate * (x * series[i] + (series[i - 1] if i else 0)) / (i + 1)
    return series


def _integral(x: NDArray, value: NDArray, derivative: NDArray) -> NDArray:
    order = len(derivative) - 1
    return np.concatenate([value[None], derivative[:-1] / _orders(x, order)[1:]])


def _times_x(x: NDArray, series: NDArray) -> NDArray:
    product = x * series
    product[1:] += series[:-1]
    return product


def _softplus(x: NDArray, order: int) -> NDArray:
    return _integral(x, np.logaddexp(0, x), _sigmoid(x, order))


def _tanh(x: NDArray, order: int) -> NDArray:
    series = 2 ** (_orders(x, order) + 1) * _sigmoid(2 * x, order)
    series[0] = np.tanh(x)
    return series


def _erf(x: NDArray, order: int) -> NDArray:
    from scipy.special import erf

    return _integral(x, erf(x), 2 / math.sqrt(math.pi) * _gaussian(x, order, 1))


def _gelu(x: NDArray, order: int) -> NDArray:
    from scipy.special import ndtr

    return _times_x(x, _integral(x, ndtr(x), _gaussian(x, order, 1 / 2) / math.sqrt(2 * math.pi)))


def _silu(x: NDArray, order: int) -> NDArray:
    return _times_x(x, _sigmoid(x, order))


SIGMOID = Activation("sigmoid", math.nextafter(1 / math.pi, 1), _sigmoid, 1 / 2, 1)
SOFTPLUS = Activation("softplus", 1, _softplus, math.log(2))
TANH = Activation("tanh", 1, _tanh, 0, 1)
ERF = Activation("erf", math.nextafter(2 / math.sqrt(math.pi), 2), _erf, 0, 1)
GELU = Activation("gelu", 1.128905, _gelu, 0)  # x·Φ(x), not its tanh approximation
SILU = Activation("silu", 1.099840, _silu, 0)
ACTIVATIONS = {known.name: known for known in (SIGMOID, SOFTPLUS, TANH, ERF, GELU, SILU)}

_NOT_ANALYTIC = ("relu", "relu6", "leakyrelu", "prelu", "elu", "selu", "celu", "hardtanh", "hardsigmoid", "hardswish")


def activation_named(name: "str | Activation") -> Activation:
    if isinstance(name, Activation):
        return name
    key = name.strip().lower().replace("_", "").replace("-", "")
    if key in ACTIVATIONS:
        return ACTIVATIONS[key]
    cause = (
        "is not analytic: its Taylor series on one side of a kink says nothing about the other side, so the paper's "
        "estimator would be biased and its bound does not hold"
        if key in _NOT_ANALYTIC
        else "is not a known activation"
    )
    raise InputError(f"{name!r} {cause}. Use one of {', '.join(ACTIVATIONS)}.")


def custom_activation(name: str, *, bound: float, series: Series, supremum: float = math.inf) -> Activation:
    """Your own activation. Proving `bound` and `supremum` is up to you; a scan of [−16, 16] catches slips."""
    require_size(f"The bound of {name}", bound, positive=True)
    x, order, step = np.linspace(-16, 16, 2049), 24, 1 / (4 * bound)
    coefficients = np.asarray(series(x, order))
    if coefficients.shape != (order + 1, len(x)):
        raise InputError(f"series(x, order) of {name} must return shape (order + 1, *x.shape).")
    scaled = coefficients / float(bound) ** _orders(x, order)
    if not (np.abs(scaled[1:]) <= 1 + 1e-12).all():
        raise InputError(f"{name} has a Taylor coefficient a_i above {bound}^i, or not finite. Raise `bound`.")
    if not (np.abs(coefficients[0]) <= supremum).all():
        raise InputError(f"{name} takes values beyond {supremum}. Raise `supremum`, or leave it out.")
    for side in (1, -1):
        summed = (scaled * (side / 4) ** _orders(x, order)).sum(axis=0)
        if not np.allclose(summed, series(x + side * step, 0)[0], rtol=1e-9, atol=1e-9):
            raise InputError(f"The series of {name} does not sum to its values: it is wrong, or {name} has a kink.")
    return Activation(name, bound, series, float(coefficients[0, len(x) // 2]), supremum)
