"""The share of the examples that are given a class which have that label."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.metrics.base import Metric, Tallies
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import of_mistakes


@dataclass(frozen=True)
class Precision(Metric):
    pattern = "precision"
    at_least = True

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        """Whether the example is wrong, and then each class that it may be given."""
        given = (scores.amax(1, keepdim=True) - scores <= tolerance) | ~scores.isfinite().all(1, keepdim=True)
        return torch.cat([ERROR.losses(scores, labels, tolerance)[:, None], given], 1)

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        given = (losses[:, 1 + label].nonzero()[:, 0] for label in range(len(sample.classes)))
        return {label: of_mistakes(losses[rows, 0], sample.groups_of(rows)) for label, rows in enumerate(given)}
