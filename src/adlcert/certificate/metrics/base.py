"""What every metric provides."""

from fractions import Fraction
from typing import NamedTuple, Protocol, Self

from torch import Tensor

from adlcert.certificate.bits import Bits, Reader
from adlcert.certificate.budget import Budget


class Tally(NamedTuple):
    examples: int
    mistakes: int


class Metric(Protocol):
    @property
    def name(self) -> str: ...

    def write(self) -> Bits:
        """Its settings, in a prefix-free code: they may have been chosen by looking at the sample."""

    @classmethod
    def read(cls, reader: Reader) -> Self: ...

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        """One number for each example of a batch. Any doubt within `tolerance` counts against the claim."""

    def tally(self, losses: Tensor) -> Tally: ...

    def bound(self, tally: Tally, budget: Budget) -> Fraction: ...
