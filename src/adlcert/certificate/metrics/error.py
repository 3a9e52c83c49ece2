"""The share of examples whose label does not get the highest score."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from torch import Tensor

from adlcert.certificate.bits import Bits, Reader
from adlcert.certificate.budget import Budget
from adlcert.certificate.metrics.base import Tally
from adlcert.certificate.mistakes import margins
from adlcert.certificate.tails import binomial_bound


@dataclass(frozen=True)
class Error:
    name = "error"

    def write(self) -> Bits:
        return ""

    @classmethod
    def read(cls, reader: Reader) -> Self:
        return cls()

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return margins(scores, labels) <= tolerance

    def tally(self, losses: Tensor) -> Tally:
        return Tally(len(losses), int(losses.sum()))

    def bound(self, tally: Tally, budget: Budget) -> Fraction:
        return binomial_bound(tally.mistakes, tally.examples, budget.delta, budget.bits)


ERROR = Error()
