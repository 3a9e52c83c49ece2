"""What was counted for one statement, and the tail that turns it into a bound on a mean loss in [0, 1]."""

import math
from dataclasses import dataclass
from fractions import Fraction

import torch
from flint import arb, ctx
from torch import Tensor

from adlcert.certificate.betting import UNIT, betting_bound, in_units
from adlcert.certificate.budget import Budget
from adlcert.certificate.tails import GRID, PRECISION, ball, binomial_bound, kl_bound


@dataclass(frozen=True)
class Tally:
    """Independent examples, each right or wrong. With none, every bound is the trivial one."""

    examples: int
    mistakes: int | None = None
    groups: int | None = None
    capped: int | None = None  # the examples whose loss reached the cap

    @property
    def mean(self) -> float:
        return (self.mistakes or 0) / self.examples

    def upper(self, budget: Budget) -> Fraction:
        assert self.mistakes is not None
        return binomial_bound(self.mistakes, self.examples, budget.delta, budget.bits)

    def lower(self, budget: Budget) -> Fraction:
        """For a test set to refute a claim."""
        return 1 - Tally(self.examples, self.examples - (self.mistakes or 0)).upper(budget)


@dataclass(frozen=True, kw_only=True)
class Losses(Tally):
    draws: Tensor  # in units: the loss of each example, or the mean loss of each group
    observed: float

    @property
    def mean(self) -> float:
        return self.observed

    def upper(self, budget: Budget) -> Fraction:
        return betting_bound(self.draws, budget.delta, budget.bits)

    def lower(self, budget: Budget) -> Fraction:
        return 1 - betting_bound(UNIT - self.draws, budget.delta, budget.bits)


@dataclass(frozen=True, kw_only=True)
class Pairs(Tally):
    """Hoeffding (1963, section 5b): all pairs of two samples are as good as `draws` disjoint ones."""

    wrong: Fraction
    draws: int

    @property
    def mean(self) -> float:
        return float(self.wrong)

    def upper(self, budget: Budget) -> Fraction:
        return self._above(self.wrong, budget)

    def lower(self, budget: Budget) -> Fraction:
        return 1 - self._above(1 - self.wrong, budget)

    def _above(self, mean: Fraction, budget: Budget) -> Fraction:
        with ctx.workprec(PRECISION):
            nats = budget.bits * arb(2).log() - ball(budget.delta).log()
            return kl_bound(mean, nats / self.draws) if self.draws else Fraction(1)


@dataclass(frozen=True, kw_only=True)
class Average(Tally):
    parts: tuple[Tally, ...]

    @property
    def mean(self) -> float:
        return sum(part.mean if part.examples else 1 for part in self.parts) / len(self.parts)

    def upper(self, budget: Budget) -> Fraction:
        total = sum(part.upper(budget.split(len(self.parts))) for part in self.parts)
        return Fraction(math.ceil(total * GRID / len(self.parts)), GRID)

    def lower(self, budget: Budget) -> Fraction:
        return Fraction(sum(part.lower(budget.split(len(self.parts))) for part in self.parts), len(self.parts))


def of_mistakes(wrong: Tensor, groups: Tensor | None) -> Tally:
    mistakes = int(wrong.sum())
    if groups is None:
        return Tally(len(wrong), mistakes)
    draws = _by_group(wrong.long() * UNIT, groups)
    return Losses(len(wrong), mistakes, len(draws), draws=draws, observed=float(draws.double().mean()) / UNIT)


def of_losses(doubted: Tensor, plain: Tensor, groups: Tensor | None, *, capped: bool) -> Tally:
    """The bound rests on `doubted`, which allow for rounding. `plain` are the ones to show."""
    units = in_units(doubted)
    draws, shown = _by_group(units, groups), _by_group(in_units(plain), groups)
    counts = None if groups is None else len(draws), int((units == UNIT).sum()) if capped else None
    return Losses(len(units), None, *counts, draws=draws, observed=int(shown.sum()) / UNIT / len(shown))


def _by_group(units: Tensor, groups: Tensor | None) -> Tensor:
    """Each group's mean, rounded up. Whole numbers add up alike in any order."""
    if groups is None:
        return units
    _, places, sizes = groups.unique(return_inverse=True, return_counts=True)
    return (torch.zeros_like(sizes).index_add_(0, places, units) + sizes - 1) // sizes
