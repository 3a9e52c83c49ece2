"""Where an example has several yes-or-no labels, the share of them that are wrong."""

from dataclasses import dataclass

from torch import Tensor

from adlcert.certificate.metrics.base import Metric, Tallies
from adlcert.certificate.mistakes import wrong_labels
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import of_losses


@dataclass(frozen=True)
class Hamming(Metric):
    pattern = "hamming"
    task = "multilabel"
    is_distance = True

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return wrong_labels(scores, labels, tolerance).double().mean(1)

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        return {None: of_losses(losses, losses, sample.groups, capped=False)}
