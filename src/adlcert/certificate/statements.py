"""A tally as a certificate states it, and where a stated one claims more than the recount."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from adlcert.certificate.counting import Counted
from adlcert.certificate.fields import exact
from adlcert.certificate.formats.v2 import Statement
from adlcert.certificate.metrics.base import Capped
from adlcert.certificate.metrics.precision import Precision
from adlcert.certificate.mistakes import TOLERANCE
from adlcert.certificate.tallies import Tally


def statement_of(counted: Counted, bound: Fraction) -> Statement:
    metric, tally, written = counted.metric, counted.tally, float(bound)
    while flatters(counted, exact(written), bound):  # the file's number means its shortest decimal
        written = math.nextafter(written, 0 if metric.at_least else math.inf)
    return Statement(
        name=metric.name,
        label=counted.label,
        bound=written,
        observed=float(metric.value(Fraction(tally.mean))) if tally.examples else None,
        examples=tally.examples,
        mistakes=tally.mistakes,
        groups=tally.groups,
        cap=float(metric.limit) if isinstance(metric, Capped) else None,
        capped=tally.capped,
    )


def as_stated(counted: Counted, stated: Statement) -> Counted:
    """A binomial tail goes by the stated counts, which anyone can check without the data."""
    is_binomial = type(counted.tally) is Tally
    return counted._replace(tally=Tally(stated.examples, stated.mistakes)) if is_binomial else counted


def miscounts(stated: Sequence[Statement], found: Sequence[Statement], counted: Sequence[Counted]) -> Iterator[str]:
    """The author counts with more doubt than the verifier, so may state worse numbers, but no better ones."""

    def subject(statement: Statement) -> object:
        absent = [count is None for count in (statement.mistakes, statement.groups, statement.capped)]
        return statement.name, statement.label, statement.cap, absent

    if list(map(subject, stated)) != list(map(subject, found)):
        yield "The certificate's statements are not those of its message."
        return
    for theirs, ours, each in zip(stated, found, counted, strict=True):
        more_wrong, more = (theirs.mistakes or 0) - (ours.mistakes or 0), theirs.examples - ours.examples
        more_groups = (theirs.groups or 0) - (ours.groups or 0)
        # Doubt adds to the examples that are given a class, but only as wrong ones. No other count of examples moves.
        most = more_wrong if isinstance(each.metric, Precision) else min(0, more_wrong)
        if not abs(more_groups) <= more <= most or (theirs.capped or 0) < (ours.capped or 0):
            yield f"The certificate's counts for {ours.name} are better than the recount's."
        elif theirs.observed is not None and ours.observed is not None:
            rounding = TOLERANCE * (ours.cap or 2.0**-20) * (-1 if each.metric.at_least else 1)
            if flatters(each, Fraction(theirs.observed + rounding), Fraction(ours.observed)):
                yield f"It observes {theirs.observed:.6g} for {ours.name}; the recount is {ours.observed:.6g}."


def overclaims(stated: Sequence[Statement], counted: Sequence[Counted], proved: Sequence[Fraction]) -> Iterator[str]:
    for theirs, each, bound in zip(stated, counted, proved, strict=True):
        if flatters(each, exact(theirs.bound), bound):
            yield f"It claims a bound of {theirs.bound} on {theirs.name}; its counts prove only {float(bound)}."


def flatters(counted: Counted, claimed: Fraction, true: Fraction) -> bool:
    return claimed > true if counted.metric.at_least else claimed < true
