"""The share of a class's examples that get their own label, and what is made of those shares."""

from dataclasses import dataclass

from torch import Tensor

from adlcert.certificate.metrics.base import Tallies
from adlcert.certificate.metrics.error import Error
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import Average, of_mistakes


@dataclass(frozen=True)
class Recall(Error):
    pattern = "recall"
    at_least = True
    weighs_classes = True
    is_distance = False

    def classes(self, sample: Sample) -> range:
        return range(len(sample.classes))

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        rows = sample.labels.argsort().split(sample.labels.bincount(minlength=len(sample.classes)).tolist())
        return {
            label: of_mistakes(losses[rows[label]], sample.groups_of(rows[label])) for label in self.classes(sample)
        }


@dataclass(frozen=True)
class Sensitivity(Recall):
    positive: int = 1
    pattern = "sensitivity"
    two_classes = True

    def classes(self, sample: Sample) -> range:
        return range(self.positive, self.positive + 1)


@dataclass(frozen=True)
class Specificity(Sensitivity):
    pattern = "specificity"

    def classes(self, sample: Sample) -> range:
        return range(1 - self.positive, 2 - self.positive)


@dataclass(frozen=True)
class BalancedError(Recall):
    pattern = "balanced-error"
    at_least = False

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        parts = tuple(super().tallies(losses, sample).values())
        return {None: Average(len(sample), groups=sample.group_count, parts=parts)}
