"""The losses that Theorem 5.1 speaks of."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.theory.state import require_size


@dataclass(frozen=True)
class Lipschitz:
    """Any loss with values in [0, bound] that is `constant`-Lipschitz in the largest change of an output."""

    constant: float
    bound: float

    def __post_init__(self) -> None:
        require_size("The Lipschitz constant", self.constant, positive=True)
        require_size("The loss bound", self.bound, positive=True)

    def reach(self, outputs: int) -> float:
        """Outputs that move by ε·reach move the loss by at most ε·bound."""
        return self.bound / self.constant

    def contraction(self, outputs: int) -> float:
        """The loss class's Rademacher complexity over the outputs'. Several cost Maurer's (2016) factor √2."""
        return self.constant if outputs == 1 else math.sqrt(2) * self.constant


@dataclass(frozen=True)
class Ramp:
    """1 at margins up to 0, and 0 from `margin` on. It is never below the 0-1 loss, with ties counted as errors."""

    margin: float
    bound = 1.0

    def __post_init__(self) -> None:
        require_size("The margin", self.margin, positive=True)

    def __call__(self, margins: ArrayLike) -> NDArray:
        return np.clip(1 - np.asarray(margins) / self.margin, 0, 1)

    def reach(self, outputs: int) -> float:
        """With several outputs the margin is a difference of two, so it moves twice as fast."""
        return self.margin if outputs == 1 else self.margin / 2

    def contraction(self, outputs: int) -> float:
        """With several outputs, Maurer's √2 times the margin's Euclidean Lipschitz constant √2."""
        return (1 if outputs == 1 else 2) / self.margin


Loss = Lipschitz | Ramp
