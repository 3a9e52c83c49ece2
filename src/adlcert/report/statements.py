"""Each statement of a claim as a plain sentence, in the user's own labels."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context
from fractions import Fraction

from adlcert.certificate.formats.v2 import Statement
from adlcert.report.document import Block, Paragraph, Table, percent_up, share

AT_LEAST = ("sensitivity", "specificity", "recall", "precision", "auc")
IN_UNITS = ("mae", "rmse", "log-loss")
MOST_CLASSES_IN_A_MATRIX = 12
MOST_RECALLS_SHOWN = 20
Confusion = Mapping[tuple[int, int], int]  # by the label and the answer


def title(statement: Statement, classes: Sequence[str]) -> str:
    return statement.name + ("" if statement.label is None else f" of {classes[statement.label]!r}")


def bound_in_words(statement: Statement) -> str:
    """Never rounded in its favour."""
    if statement.name in IN_UNITS:
        return f"at most {_amount(statement.bound, ROUND_CEILING)}"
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
    value = _amount(observed) if name in IN_UNITS else f"{observed:.4f}" if name == "auc" else f"{observed:.2%}"
    over = f"{examples:,} examples" + ("" if statement.groups is None else f" in {statement.groups:,} groups")
    capped = "" if statement.capped is None else f"; {statement.capped / examples:.2%} reached the cap"
    return f"{value} ({over}{capped})"


def predicate(statement: Statement, classes: Sequence[str], group: str | None) -> str:
    """What is claimed, to follow the model's name. `group` is the column of the groups, if they came from one."""
    bound, name = bound_in_words(statement), statement.name
    label = "" if statement.label is None else repr(classes[statement.label])
    cap = "" if statement.cap is None else f"each capped at {statement.cap:,.12g}"
    kind, _, parameter = name.removesuffix("-error").partition("-")
    said = {
        "error": f"is wrong on {bound} of new data",
        "top": f"leaves the right class out of its top {parameter} on {bound} of new data",
        "beyond": f"is off by more than {parameter} on {bound} of new data",
        "precision": f"is right on {bound} of the new examples that it calls {label} (precision)",
        "balanced": f"is wrong on {bound} of a class's new examples, averaged over the {len(classes):,} classes",
        "auc": f"ranks a new {classes[-1]!r} above a new {classes[0]!r} with a probability of {bound} (AUC)",
        "mae": f"has a mean absolute error of {bound} on new data, with errors {cap}",
        "rmse": f"has a root mean squared error of {bound} on new data, with errors {cap}",
        "log": f"has a mean log-loss of {bound} nats on new data, with losses {cap}",
        "hamming": f"gets {bound} of a new example's {len(classes):,} labels wrong on average (Hamming loss)",
    }.get(kind, f"answers {label} for {bound} of the new examples that are {label} ({name})")
    if statement.groups is None:
        return said
    return f"{said}, averaged over groups" + (f" (each {group!r} counts once)" if group else "")


def metrics_table(statements: Sequence[Statement], classes: Sequence[str]) -> Table:
    rows = [[title(each, classes), observed_in_words(each), bound_in_words(each)] for each in statements]
    return Table(rows, ["metric", "observed", "certified"])


def confusion_blocks(confusion: Confusion, classes: Sequence[str], whose: str) -> list[Block]:
    """The whole matrix, or for many classes the lowest recalls."""
    totals = [0] * len(classes)
    for (label, _), count in confusion.items():
        totals[label] += count
    recalls = {k: confusion.get((k, k), 0) / total for k, total in enumerate(totals) if total}
    if len(classes) > MOST_CLASSES_IN_A_MATRIX:
        lowest = sorted(recalls, key=recalls.__getitem__)[:MOST_RECALLS_SHOWN]
        rows = [[classes[k], share(confusion.get((k, k), 0), totals[k])] for k in lowest]
        which = "each class" if len(lowest) == len(recalls) else f"the {len(lowest)} worst of {len(recalls):,} classes"
        return [Paragraph(f"{whose}: the recall of {which}."), Table(rows, ["label", "recall"])]
    matrix = as_matrix(confusion, len(classes))
    others = [total - sum(row) for total, row in zip(totals, matrix, strict=True)]
    rows = [
        [classes[k], *(f"{n:,}" for n in matrix[k] + others[k : k + any(others)]), f"{recall:.1%}"]
        for k, recall in recalls.items()
    ]
    header = ["label", *classes, *["neither"] * any(others), "recall"]
    return [Paragraph(f"{whose}: a row for each label, and a column for each answer."), Table(rows, header)]


def as_matrix(confusion: Confusion, classes: int) -> list[list[int]]:
    return [[confusion.get((label, answer), 0) for answer in range(classes)] for label in range(classes)]


def _amount(value: float, rounding: str | None = None) -> str:
    rounded = Context(prec=4, rounding=rounding).create_decimal(repr(float(value))).normalize()
    return f"{rounded:,f}" if -6 <= rounded.adjusted() < 15 else f"{rounded:e}"
