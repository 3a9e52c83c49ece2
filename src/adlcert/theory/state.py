"""What it costs to describe a class of functions (Definitions 4.3 and 4.4)."""

import math
from dataclasses import dataclass, replace

from adlcert.errors import InputError

# A count may fall short of its formula by this fraction, so that rounding error never pushes an exact integer up.
# `chaining.SAFETY` pays for it.
SLACK = 1e-12
TINY = 1e-50


def count(value: float) -> int:
    """The number of copies that `value` calls for: rounded up, and at least one."""
    if not math.isfinite(value):
        raise OverflowError("the count does not fit in a float")
    return max(1, math.ceil(value * (1 - SLACK)))


def floor_tiny_bounds(record: object, *names: str) -> None:
    """Raises a frozen record's tiny upper bounds to TINY. Products of them then cannot underflow to a false zero."""
    for name in names:
        if 0 < getattr(record, name) < TINY:
            object.__setattr__(record, name, TINY)


def require_size(name: str, value: float, *, positive: bool = False) -> None:
    if not 0 <= value < math.inf or (positive and value == 0):
        raise InputError(f"{name} must be a finite number {'above' if positive else 'of at least'} 0, got {value}.")


def require_count(name: str, value: int, least: int = 1) -> None:
    if not least <= value < math.inf or value != int(value):
        raise InputError(f"{name} must be a whole number of at least {least}, got {value}.")


def require_within(name: str, value: float, radius: float) -> None:
    if not value <= radius * (1 + SLACK):
        raise InputError(f"{name} is {value:.9g}, but the class allows {radius:.9g}. Shrink it, or widen the class.")


@dataclass(frozen=True)
class State:
    """On any m inputs, each member h of the class has a seed and a random code that decode to an estimator of h.

    The decoder may depend on the inputs, but not on h. At variance 1, (seed, code) is the paper's description length.
    """

    seed: float  # s: the length of the deterministic seed, at most
    code: float  # n: the expected length of one random code, at most
    variance: float  # v: along every unit direction at each of the inputs, at most
    norm: float  # M: ‖h(x)‖ for every x, at most

    def __post_init__(self) -> None:
        floor_tiny_bounds(self, "variance", "norm")

    @classmethod
    def of_inputs(cls, norm: float) -> "State":
        """The identity costs nothing, because the decoder knows the inputs."""
        return cls(0.0, 0.0, 0.0, norm)

    def averaged(self, copies: int) -> "State":
        """The mean of independent codes. They share the seed."""
        return replace(self, code=copies * self.code, variance=self.variance / copies)

    def mapped(self, norm: float, offset: float = 0.0) -> "State":
        """Lemma 3.9: x ↦ Ax + c for a fixed A and c of these norms."""
        return replace(self, variance=norm * norm * self.variance, norm=norm * self.norm + offset)

    def plus(self, other: "State", shared_seed: float = 0.0) -> "State":
        """The sum, from independent codes. `shared_seed` is the length of what both seeds hold."""
        seed = self.seed + (other.seed - shared_seed)
        return State(seed, self.code + other.code, self.variance + other.variance, self.norm + other.norm)
