"""Strongly bounded activations (Definition 4.13, Lemma 4.15), with Taylor coefficients by recurrence, and those
that are only Lipschitz. docs/errata.md derives the constants.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.state import floor_tiny_bounds, require_size

Series = Callable[[NDArray, int], NDArray]


@dataclass(frozen=True)
class Activation:
    """A function ρ whose Taylor coefficients satisfy |a_i(x)| ≤ bound^i for every real x and every i ≥ 1."""

    name: str
    bound: float  # B
    series: Series  # (x, order) to a_0(x), …, a_order(x), stacked on a new first axis
    at_zero: float
    supremum: float = math.inf  # of |ρ|
    slope: float | None = None  # a Lipschitz constant, if one below `bound` is known

    def __call__(self, x: ArrayLike) -> NDArray:
        return self.taylor(x, 0)[0]

    def taylor(self, x: ArrayLike, order: int) -> NDArray:
        return self.series(np.asarray(x, dtype=float), order)

    def output_norm(self, input_norm: float, width: int) -> float:
        return replace(entrywise(self), slope=self.bound).output_norm(input_norm, width)


@dataclass(frozen=True)
class Entrywise:
    """A function of one number that is `slope`-Lipschitz. It may have kinks, and then serves at depth 2 only."""

    name: str
    function: Callable[[NDArray], NDArray]
    slope: float  # L
    at_zero: float
    supremum: float = math.inf

    def __post_init__(self) -> None:
        require_size(f"The slope of {self.name}", self.slope, positive=True)
        require_size(f"The size of {self.name} at 0", abs(self.at_zero))
        floor_tiny_bounds(self, "slope")

    def __call__(self, x: ArrayLike) -> NDArray:
        return self.function(np.asarray(x, dtype=float))

    def output_norm(self, input_norm: float, width: int) -> float:
        root = math.sqrt(width)
        return min(self.slope * input_norm + abs(self.at_zero) * root, self.supremum * root)


@dataclass(frozen=True)
class Rectifier:
    negative_slope: float = 0.0

    def __call__(self, x: NDArray) -> NDArray:
        return np.where(x > 0, x, self.negative_slope * x)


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


SIGMOID = Activation("sigmoid", math.nextafter(1 / math.pi, 1), _sigmoid, 1 / 2, 1, slope=1 / 4)
SOFTPLUS = Activation("softplus", 1, _softplus, math.log(2))
TANH = Activation("tanh", 1, _tanh, 0, 1)
ERF = Activation("erf", math.nextafter(2 / math.sqrt(math.pi), 2), _erf, 0, 1)
GELU = Activation("gelu", 1.128905, _gelu, 0)  # x·Φ(x), not its tanh approximation
SILU = Activation("silu", 1.099840, _silu, 0)
ACTIVATIONS = {known.name: known for known in (SIGMOID, SOFTPLUS, TANH, ERF, GELU, SILU)}
RELU = Entrywise("relu", Rectifier(), 1, 0)
LEAKY_RELU = Entrywise("leaky_relu", Rectifier(0.01), 1, 0)  # its bounds hold for any negative slope in [−1, 1]
_RECTIFIERS = {"relu": RELU, "leakyrelu": LEAKY_RELU}

_NOT_ANALYTIC = (*_RECTIFIERS, "relu6", "prelu", "elu", "selu", "celu", "hardtanh", "hardsigmoid", "hardswish")


def activation_named(name: "str | Activation | Entrywise") -> Activation:
    """A strongly bounded one."""
    found = any_activation(name)
    if isinstance(found, Entrywise):
        raise too_deep(found)
    return found


def any_activation(name: "str | Activation | Entrywise") -> Activation | Entrywise:
    if not isinstance(name, str):
        return name
    key = name.strip().lower().replace("_", "").replace("-", "")
    if found := ACTIVATIONS.get(key) or _RECTIFIERS.get(key):
        return found
    cause = "is not analytic, and not built in" if key in _NOT_ANALYTIC else "is not a known activation"
    raise InputError(f"{name!r} {cause}. Use one of {', '.join(ACTIVATIONS)}; or, at depth 2, relu or leaky_relu.")


def too_deep(activation: Entrywise) -> InputError:
    return InputError(
        f"{activation.name!r} is not analytic, or not known to be, so the paper's Taylor estimator would be biased. "
        "The compressor that does without it needs the neuron's exact inputs, so it covers only depth 2: a dense "
        f"layer, the activation and a dense layer. For any other network, use one of {', '.join(ACTIVATIONS)}."
    )


def entrywise(activation: "str | Activation | Entrywise") -> Entrywise:
    """Any activation as a Lipschitz function, which a class of depth 2 compresses without its Taylor series."""
    found = any_activation(activation)
    if isinstance(found, Entrywise):
        return found
    return Entrywise(found.name, found, found.slope or found.bound, found.at_zero, found.supremum)


def lipschitz_activation(name: str, function: Callable[[NDArray], NDArray], *, slope: float) -> Entrywise:
    """Your own activation for depth 2. Proving `slope` is up to you; a scan of [−16, 16] catches slips."""
    x = np.linspace(-16, 16, 2049)
    values = np.asarray(function(x), dtype=float)
    if values.shape != x.shape or not (np.abs(np.diff(values)) <= slope * np.diff(x) * (1 + 1e-9)).all():
        raise InputError(f"{name} must act on each entry of an array, and move at most {slope} times as fast.")
    return Entrywise(name, function, slope, float(values[len(x) // 2]))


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
