"""What every metric provides. Each is a mean of losses in [0, 1], put into its own units by `value`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Self

import torch
from torch import Tensor

from adlcert.certificate.bits import Bits, Reader
from adlcert.certificate.fields import exact
from adlcert.certificate.network import TaskType
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import Tally, of_losses, of_mistakes

Tallies = dict[int | None, Tally]  # by the class that each statement is about, if any


@dataclass(frozen=True)
class Metric(ABC):
    pattern: ClassVar[str]  # its name, with any parameter in capitals
    task: ClassVar[TaskType] = "classification"
    at_least: ClassVar[bool] = False  # more is better, and the bound is a lower one
    capped: ClassVar[bool] = False
    two_classes: ClassVar[bool] = False
    needs_scores: ClassVar[bool] = False  # and not only answers
    weighs_classes: ClassVar[bool] = False  # a rare class matters as much as a common one
    is_distance: ClassVar[bool] = False  # between answers, so disagreement carries it over

    @property
    def name(self) -> str:
        return self.pattern

    @classmethod
    def named(cls, name: str) -> Self | None:
        return cls() if name == cls.pattern else None

    def write(self) -> Bits:
        """Its parameter, in a prefix-free code: it may have been chosen by looking at the sample."""
        return ""

    @classmethod
    def read(cls, reader: Reader) -> Self:
        return cls()

    @property
    def unit(self) -> float | None:
        """The scale of a regression's tolerance."""
        return None

    def obstacle(self, sample: Sample) -> str | None:
        if self.two_classes and len(sample.classes) != 2:
            return f"{self.name} is for two classes, not {len(sample.classes):,}. Ask for recall instead."
        return None

    @abstractmethod
    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        """A row for each example of a batch. Any doubt within `tolerance` counts against the claim."""

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        return {None: of_mistakes(losses, sample.groups)}

    def value(self, loss: Fraction) -> Fraction:
        return 1 - loss if self.at_least else loss


@dataclass(frozen=True)
class Capped(Metric):
    """The mean of a loss that has no limit of its own."""

    cap: float | None = None  # None until a proof has settled it
    capped = True

    @abstractmethod
    def scaled(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        """Each example's loss, where 1 is the cap."""

    @property
    def limit(self) -> float:
        assert self.cap is not None
        return self.cap

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return torch.stack([self.scaled(scores, labels, doubt) for doubt in (tolerance, 0)], 1)

    def tallies(self, losses: Tensor, sample: Sample) -> Tallies:
        return {None: of_losses(losses[:, 0], losses[:, 1], sample.groups, capped=True)}

    def value(self, loss: Fraction) -> Fraction:
        return exact(self.limit) * loss
