"""The mean of −ln(the probability of the label), in nats."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.metrics.base import Capped
from adlcert.certificate.sample import Sample


@dataclass(frozen=True)
class LogLoss(Capped):
    cap: float | None = 5
    pattern = "log-loss"
    needs_scores = True

    def obstacle(self, sample: Sample) -> str | None:
        # A built-in network scores an unseen class only so far below the others.
        return "The cap of log-loss can be at most 500 nats." if self.limit > 500 else None

    def scaled(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        rivals = (scores - scores.gather(1, labels[:, None]) + tolerance).scatter(1, labels[:, None], -torch.inf)
        nats = rivals.exp().sum(1).log1p() * (1 + 2.0**-30)  # for the rounding of a long sum
        return (nats / self.limit).where(scores.isfinite().all(1), 1)
