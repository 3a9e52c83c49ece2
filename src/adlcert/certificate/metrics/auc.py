"""The area under the ROC curve: the chance that an example of class 1 is ranked above one of class 0."""

from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from adlcert.certificate.metrics.base import Metric, Tallies
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import Pairs


@dataclass(frozen=True)
class Auc(Metric):
    pattern = "auc"
    at_least = True
    two_classes = True
    needs_scores = True

    def obstacle(self, sample: Sample) -> str | None:
        if sample.groups is not None:
            return "auc compares examples of different groups, so it cannot be averaged over groups. Ask for recall."
        return super().obstacle(sample)

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        """The gap between the scores, moved towards the other class."""
        against = 1 - 2 * labels.double()
        return (scores[:, 1] - scores[:, 0] + against * tolerance).where(scores.isfinite().all(1), against * torch.inf)

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        negatives, positives = losses[sample.labels == 0].sort().values, losses[sample.labels == 1]
        right = Fraction(int(torch.searchsorted(negatives, positives).sum()), max(1, len(negatives) * len(positives)))
        return {None: Pairs(len(sample), wrong=1 - right, draws=min(len(negatives), len(positives)))}
