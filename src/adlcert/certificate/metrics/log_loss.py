"""The mean of −ln(the probability of the label), in nats."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.metrics.base import Capped


@dataclass(frozen=True)
class LogLoss(Capped):
    cap: float | None = 5
    pattern = "log-loss"
    needs_scores = True

    def scaled(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        rivals = (scores - scores.gather(1, labels[:, None]) + tolerance).scatter(1, labels[:, None], -torch.inf)
        nats = rivals.exp().sum(1).log1p() * (1 + 2.0**-30)  # for the rounding of a long sum
        return (nats / self.limit).where(scores.isfinite().all(1), 1)
