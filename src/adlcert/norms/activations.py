"""What the bounds need to know about each activation, under the name and arguments that torch gives it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from adlcert.theory.activations import Entrywise


@dataclass(frozen=True)
class Nonlinearity:
    """A function of one number. `name` spells out its settings, so equal names mean equal functions."""

    name: str
    apply: Callable[[Tensor], Tensor]
    slope: float  # a Lipschitz constant
    at_zero: float = 0.0  # |σ(0)|
    pieces: int | None = None  # of a piecewise linear function
    rectifier: bool = False  # ReLU, or leaky ReLU with a slope in [0, 1]

    def entrywise(self) -> Entrywise:
        return Entrywise(self.name, lambda x: self.apply(torch.from_numpy(x)).numpy(), self.slope, self.at_zero)


RELU = Nonlinearity("relu", torch.relu, 1.0, pieces=2, rectifier=True)


def _leaky_relu(negative_slope: float = 0.01) -> Nonlinearity:
    apply = partial(functional.leaky_relu, negative_slope=negative_slope)
    slope, rectifier = max(1.0, abs(negative_slope)), 0 <= negative_slope <= 1
    return Nonlinearity(f"leaky_relu({negative_slope})", apply, slope, pieces=2, rectifier=rectifier)


def _clamp(min: float | None = None, max: float | None = None) -> Nonlinearity:
    if min == 0 and max is None:
        return RELU
    apply = partial(torch.clamp, min=min, max=max)
    at_zero = abs(float(apply(torch.zeros((), dtype=torch.float64))))
    return Nonlinearity(f"clamp({min}, {max})", apply, 1.0, at_zero, pieces=1 + (min is not None) + (max is not None))


def _softplus(beta: float = 1.0, threshold: float = 20.0) -> Nonlinearity | None:
    # Past the threshold torch returns its input. From 20 on, that jump is below float32's resolution.
    if threshold < 20 or beta <= 0:
        return None
    name = "softplus" if beta == 1 else f"softplus({beta})"
    return Nonlinearity(name, partial(functional.softplus, beta=beta), 1.0, math.log(2) / beta)


def _gelu(approximate: str = "none") -> Nonlinearity:
    name = "gelu" if approximate == "none" else f"gelu({approximate})"
    return Nonlinearity(name, partial(functional.gelu, approximate=approximate), 1.129)


def _elu(alpha: float = 1.0) -> Nonlinearity:
    return Nonlinearity(f"elu({alpha})", partial(functional.elu, alpha=alpha), max(1.0, abs(alpha)))


# None stands for settings under which nothing is known.
NONLINEARITIES: dict[str, Callable[..., Nonlinearity | None]] = {
    "relu": lambda: RELU,
    "leaky_relu": _leaky_relu,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clip": _clamp,
    "relu6": lambda: _clamp(0.0, 6.0),
    "hardtanh": lambda min_val=-1.0, max_val=1.0: _clamp(min_val, max_val),
    "hardsigmoid": lambda: Nonlinearity("hardsigmoid", functional.hardsigmoid, 0.166667, 0.5, pieces=3),
    "abs": lambda: Nonlinearity("abs", torch.abs, 1.0, pieces=2),
    "sigmoid": lambda: Nonlinearity("sigmoid", torch.sigmoid, 0.25, 0.5),
    "tanh": lambda: Nonlinearity("tanh", torch.tanh, 1.0),
    "erf": lambda: Nonlinearity("erf", torch.erf, 1.12838),
    "softplus": _softplus,
    "gelu": _gelu,
    "silu": lambda: Nonlinearity("silu", functional.silu, 1.09984),
    "elu": _elu,
    "selu": lambda: Nonlinearity("selu", functional.selu, 1.7581),
    "mish": lambda: Nonlinearity("mish", functional.mish, 1.0885),
    "hardswish": lambda: Nonlinearity("hardswish", functional.hardswish, 1.5),
    "softsign": lambda: Nonlinearity("softsign", functional.softsign, 1.0),
}
