"""Each statement of a claim as a plain sentence, in the user's own labels."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING
from fractions import Fraction
from itertools import groupby

from adlcert.certificate.formats.v2 import Statement
from adlcert.report.document import amount, percent_up, share

AT_LEAST = ("sensitivity", "specificity", "recall", "precision", "auc")
IN_UNITS = ("mae", "rmse", "log-loss")
MOST_SENTENCES = 4  # for one metric; with more classes, one sentence gives the weakest bound


def title(statement: Statement, classes: Sequence[str]) -> str:
    return statement.name + ("" if statement.label is None else f" of {classes[statement.label]!r}")


def bound_in_words(statement: Statement) -> str:
    """Never rounded in its favour."""
    if statement.name in IN_UNITS:
        return f"at most {amount(statement.bound, ROUND_CEILING)}"
    if statement.name not in AT_LEAST:
        return f"at most {percent_up(statement.bound)}"
    hundredths = math.floor(Fraction(str(statement.bound)) * 10_000)
    return f"at least {hundredths / 10_000:.4f}" if statement.name == "auc" else f"at least {hundredths / 100:.2f}%"


def observed_in_words(statement: Statement) -> str:
    name, observed, examples = statement.name, statement.observed, statement.examples
    if observed is None:
        return "no example counts"
    if statement.mistakes is not None and statement.groups is None:
        return share(examples - statement.mistakes if name in AT_LEAST else statement.mistakes, examples)
    value = amount(observed) if name in IN_UNITS else f"{observed:.4f}" if name == "auc" else f"{observed:.2%}"
    over = f"{examples:,} examples" if statement.groups is None else f"mean of {statement.groups:,} groups"
    capped = "" if statement.capped is None else f"; {statement.capped / examples:.2%} reached the cap"
    return f"{value} ({over}{capped})"


def weakest(statements: Sequence[Statement], most: int) -> list[Statement]:
    """At most so many of each metric. Only lower bounds come one to a class."""
    return [
        each
        for alike in _by_metric(statements)
        for each in (alike if len(alike) <= most else sorted(alike, key=lambda each: each.bound)[:most])
    ]


def predicates(statements: Sequence[Statement], classes: Sequence[str], group: str | None, positive: int) -> list[str]:
    """What is claimed, to follow the model's name. `group` is the column of the groups, if they came from one."""
    said = []
    for alike in _by_metric(statements):
        if len(alike) > MOST_SENTENCES:
            (least,) = weakest(alike, 1)
            whose = "of" if least.name == "recall" else "that it assigns to"
            each = f"the new examples {whose} each of the {len(alike):,} classes"
            said.append(f"is right on {bound_in_words(least)} of {each} ({least.name})")
        else:
            said += [_predicate(each, classes, positive) for each in alike]
    if statements[0].groups is None:
        return said
    return [f"{each}, averaged over groups" + (f" (each {group!r} counts once)" if group else "") for each in said]


def _predicate(statement: Statement, classes: Sequence[str], positive: int) -> str:
    bound, label = bound_in_words(statement), None if statement.label is None else classes[statement.label]
    cap = f"capped at {statement.cap or 0:,.12g}"
    match statement.name.split("-", 1):
        case ["error"]:
            return f"is wrong on {bound} of new data"
        case ["top", rest]:
            return f"leaves the right class out of its top {rest.removesuffix('-error')} on {bound} of new data"
        case ["beyond", limit]:
            return f"is off by more than {float(limit):,.12g} on {bound} of new data"
        case ["precision"]:
            return f"is right on {bound} of the new examples that it calls {label!r} (precision)"
        case ["balanced", _]:
            return f"is wrong on {bound} of new data, averaged over the {len(classes):,} classes (balanced error)"
        case ["auc"]:
            high, low = classes[positive], classes[1 - positive]
            return f"ranks a new {high!r} example above a new {low!r} one with a probability of {bound} (AUC)"
        case ["mae"]:
            return f"has a mean absolute error of {bound} on new data, with each error {cap}"
        case ["rmse"]:
            return f"has a root mean squared error of {bound} on new data, with each error {cap}"
        case ["log", _]:
            return f"has a mean log-loss of {bound} nats on new data, with each loss {cap}"
        case ["hamming"]:
            return f"gets {bound} of a new example's {len(classes):,} labels wrong on average (Hamming loss)"
        case _:
            return f"answers {label!r} for {bound} of the new examples that are {label!r} ({statement.name})"


def _by_metric(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    return (list(alike) for _, alike in groupby(statements, lambda each: each.name))
