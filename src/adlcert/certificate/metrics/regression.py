"""How far a predicted number is from its label: on average, or how often by more than a limit."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from torch import Tensor

from adlcert.certificate.bits import Bits, MessageError, Reader, decimal
from adlcert.certificate.fields import is_scale
from adlcert.certificate.metrics.base import Capped, Metric
from adlcert.certificate.tails import least


@dataclass(frozen=True)
class MeanAbsoluteError(Capped):
    pattern = "mae"
    task = "regression"
    is_distance = True

    @property
    def unit(self) -> float | None:
        return self.cap

    def scaled(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return (scores[:, 1] - labels).abs() / self.limit + tolerance


@dataclass(frozen=True)
class RootMeanSquaredError(MeanAbsoluteError):
    pattern = "rmse"

    def scaled(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return super().scaled(scores, labels, tolerance).square()

    def value(self, loss: Fraction) -> Fraction:
        return super().value(loss and least(lambda root: root**2 >= loss))


@dataclass(frozen=True)
class Beyond(Metric):
    limit: float = 1
    pattern = "beyond-EPS"
    task = "regression"

    @property
    def name(self) -> str:
        return f"beyond-{float(self.limit)!r}".removesuffix(".0")

    @classmethod
    def named(cls, name: str) -> Self | None:
        found = re.fullmatch(r"beyond-(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?)", name)
        return cls(float(found[1])) if found and is_scale(float(found[1])) else None

    def write(self) -> Bits:
        return decimal(self.limit)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        if not is_scale(limit := reader.decimal()):
            raise MessageError("the message holds a limit outside its range")
        return cls(limit)

    @property
    def unit(self) -> float:
        return self.limit

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return ~((scores[:, 1] - labels).abs() <= self.limit * (1 - tolerance))
