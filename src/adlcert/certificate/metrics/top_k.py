"""The share of examples whose label is not among the K highest scores."""

import re
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from adlcert.certificate.bits import Bits, Reader, natural
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.sample import Sample


@dataclass(frozen=True)
class TopK(Metric):
    k: int = 1
    pattern = "top-K-error"
    needs_scores = True

    @property
    def name(self) -> str:
        return f"top-{self.k}-error"

    @classmethod
    def named(cls, name: str) -> Self | None:
        return cls(int(found[1])) if (found := re.fullmatch(r"top-([1-9][0-9]{0,5})-error", name)) else None

    def write(self) -> Bits:
        return natural(self.k - 1, 1)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        return cls(reader.natural(10**6, 1) + 1)

    def obstacle(self, sample: Sample) -> str | None:
        # Otherwise a class that only the counted examples show could be among the best.
        return f"{self.name} needs more than {self.k:,} classes." if self.k >= len(sample.classes) else None

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        rivals = (scores.gather(1, labels[:, None]) - scores <= tolerance).sum(1) - 1
        return (rivals >= self.k) | ~scores.isfinite().all(1)
