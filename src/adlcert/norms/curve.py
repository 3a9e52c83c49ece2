"""A bound as a function of the margin and the number of examples, and the two figures that are read from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from adlcert.norms.measured import MeasuredNetwork, NotCovered
from adlcert.norms.spectral import upward
from adlcert.norms.statistics import SampleStatistics

MOST_EXAMPLES = 1e300
PRECISION = 0.004  # of the logarithm of the number of examples needed


@dataclass(frozen=True)
class Case:
    """Everything that a bound may read. `input_norm` bounds the input over the whole distribution."""

    network: MeasuredNetwork
    statistics: SampleStatistics
    delta: float
    input_norm: float | None

    def required_input_norm(self) -> float:
        if self.input_norm is None:
            raise NotCovered("it needs a bound on the norm of every possible input; give one with --input-norm")
        return self.input_norm


@dataclass(frozen=True)
class Curve:
    """With probability 1 − δ, the true error is at most loss + gap(n) at all the `margins` at once."""

    margins: NDArray
    loss: NDArray
    gap: Callable[[float], NDArray]


@dataclass(frozen=True, kw_only=True)
class Bound:
    """An upper bound on the true error, which holds with probability 1 − δ on its own; or the `reason` for none.

    `examples_needed` is a forecast, not a bound: the size of sample at which the value would fall below the error of
    guessing, if the norms, the margins and the inputs' sizes stayed as they are. None means that no size would do.
    """

    name: str
    title: str
    value: float | None = None  # not capped at 1
    reason: str | None = None
    margin: float | None = None
    training_loss: float | None = None  # at that margin; the rest of the value is the gap
    examples_needed: float | None = None


def useful_margins(grid: NDArray, loss: Callable[[NDArray], NDArray], statistics: SampleStatistics) -> NDArray:
    """Those whose training loss is below the error of guessing, or else 1, which every grid holds.

    As γ grows without end, every bound tends to 1 plus a little, whatever the network. That value says nothing.
    """
    useful = grid[loss(grid) < statistics.guessing_error]
    return useful if len(useful) else np.ones(1)


def evaluate(name: str, title: str, bound: Callable[[Case], Curve], case: Case) -> Bound:
    try:
        with np.errstate(all="ignore"):
            curve = bound(case)
            values = curve.loss + curve.gap(case.statistics.examples)
            best = int(values.argmin())
            if not math.isfinite(upward(values[best])):
                raise OverflowError
            needed = _examples_needed(curve, case.statistics.guessing_error)
    except NotCovered as reason:
        return Bound(name=name, title=title, reason=str(reason))
    except OverflowError:
        return Bound(name=name, title=title, reason="its value is too large for floating point")
    return Bound(
        name=name,
        title=title,
        value=upward(values[best]),
        margin=float(curve.margins[best]),
        training_loss=float(curve.loss[best]),
        examples_needed=needed,
    )


def _examples_needed(curve: Curve, target: float) -> float | None:
    room = target - curve.loss
    if room.max() <= 0:
        return None

    @cache
    def excess(log_examples: float) -> float:
        """Gaps fall about as 1/√n, so this is nearly a line, and a root takes few steps."""
        ratios = curve.gap(math.exp(log_examples))[room > 0] / room[room > 0]
        return math.log(min(ratios.min(), MOST_EXAMPLES))

    too_few = plenty = 1.0
    while excess(plenty) >= 0:
        if plenty >= math.log(MOST_EXAMPLES):
            return None
        too_few, plenty = plenty, min(plenty + 3 * excess(plenty) + 1, math.log(MOST_EXAMPLES))
    root = plenty if too_few == plenty else brentq(excess, too_few, plenty, xtol=PRECISION) + PRECISION
    return float(math.ceil(math.exp(root)))
