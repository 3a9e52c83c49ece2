"""From a description length to covering numbers (Lemmas 3.4, 3.5, 4.5 and 4.6)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from adlcert.theory.state import SLACK, State


@dataclass(frozen=True)
class Cover:
    """A cover element is the coordinatewise median of `groups` means of codes.

    Some outcome is within the radius and at most `markov` times as long as expected. With the seed, that outcome
    names the element, so the cover's logarithm is at most its length in bits. Radii may be arrays.
    """

    groups: int  # q
    sharpness: float  # κ²: each mean has variance at most radius²/κ²
    markov: float
    uniform: bool  # the radius holds for every coordinate at every input; otherwise in root mean square

    def copies(self, variance: float, radius: Any) -> Any:
        return np.maximum(1, np.ceil(self.sharpness * variance / radius / radius * (1 - SLACK)))

    def length(self, state: State, radius: Any) -> Any:
        """Λ₂ or Λ∞."""
        return state.seed + self.markov * self.groups * state.code * self.copies(state.variance, radius)


# One output. (Mean squared error)/radius² + length/(2·expected length) has mean at most 1, so some outcome keeps
# both terms within 1.
MEAN_SQUARE = Cover(groups=1, sharpness=2, markov=2, uniform=False)


def literal_uniform(values: int) -> Cover:
    """A median misses with probability below 2^−q (Lemma 2.4), so all `values` are hit more than half the time."""
    return Cover(groups=(2 * values - 1).bit_length(), sharpness=16, markov=2, uniform=True)


def tuned_uniform(values: int) -> Cover:
    """A median misses with probability below (7/16)^(q/2), so all `values` are hit more than 31 times in 32."""
    groups = math.ceil(2 * math.log(32 * values) / math.log(16 / 7))
    return Cover(groups, sharpness=8, markov=32 / 31, uniform=True)


def fixed_length_cover(values: int | None = None) -> Cover:
    """Lemma 3.4 for one output or, given `values` = outputs × inputs, Lemma 3.5. `Net` finds its elements.

    A code of fixed length needs no Markov factor.
    """
    return Cover(1, 1, 1, False) if values is None else Cover(max(1, (values - 1).bit_length()), 16, 1, True)


def fixed_length_log_cover(bits: int, radius: float, values: int | None = None) -> float:
    """log₂ of that cover's size, at most, for a code of variance 1."""
    return float(fixed_length_cover(values).length(State(0, bits, 1, math.inf), radius))
