"""What a result says, as plain text in a few shapes. The terminal and the page each escape it their own way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from fractions import Fraction


@dataclass(frozen=True)
class Heading:
    text: str
    new_part: bool = False  # starts a new sheet in print


@dataclass(frozen=True)
class Paragraph:
    text: str
    prominent: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of cells; without a header, a list of labelled facts."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    matrix: bool = False  # of counts, whose diagonal is what went right


@dataclass(frozen=True)
class Code:
    text: str


Block = Heading | Paragraph | Bullets | Table | Code


def percent_up(bound: float | Fraction) -> str:
    """A bound as a percentage, never rounded in its favour."""
    # Through str, the float nearest to 0.07 counts as the 0.07 that a certificate states.
    hundredths = math.ceil(Fraction(str(bound)) * 10_000)
    return f"{hundredths // 100}.{hundredths % 100:02d}%"


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{max(2, seconds):.0f} seconds"


def share(count: int, total: int) -> str:
    return f"{count / total:.2%} ({count:,} of {total:,})"


def amount(value: float, rounding: str | None = None) -> str:
    """A number in the user's own units."""
    rounded = Context(prec=4, rounding=rounding).create_decimal(repr(float(value))).normalize()
    return f"{rounded:,f}" if -6 <= rounded.adjusted() < 15 else f"{rounded:e}"


def figure_up(value: float, digits: int = 3) -> str:
    """A bound of any size to a few digits, never rounded in its favour."""
    if value in (0, math.inf):
        return "over 1e308" if value else "0"
    rounded = Context(prec=digits, rounding=ROUND_CEILING).create_decimal(repr(float(value)))
    return f"{rounded:,f}" if -3 <= rounded.adjusted() < 6 else f"{rounded:.{digits - 1}e}".replace("e+", "e")
