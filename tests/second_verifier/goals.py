"""docs/format.md, "The message", up to the proof's own part."""

from dataclasses import dataclass, field
from fractions import Fraction

from tests.second_verifier.messages import Reader, require

SHORT = {"00": ["sensitivity", "specificity"], "01": ["mae"], "100": ["recall"], "101": ["rmse"]}
TASKS = {
    "0": "error sensitivity specificity precision auc recall balanced-error log-loss top-K-error",
    "10": "mae rmse beyond-EPS",
    "11": "hamming",
}
CAPPED = {"log-loss", "mae", "rmse"}
NO_CHOICES = 0, []


@dataclass
class Goal:
    metrics: list = field(default_factory=lambda: [("error", None)])  # each with its K or EPS
    cap: Fraction | None = None
    positive: int = 1
    threshold: float | None = None
    choices: tuple = NO_CHOICES  # the classes' order, and the places of the dropped columns

    def has(self, *kinds):
        return any(kind in kinds for kind, _ in self.metrics)

    @property
    def task(self):
        return "number" if self.has(*TASKS["10"].split()) else "labels" if self.has("hamming") else "class"


def parse_head(bits, kind, format):
    """The goal, and the proof's own message. `kind` is never a disagreement, but its inner proof."""
    if format == 1:
        require(bits.startswith("11") == (kind == "estimator"), "a message of another proof")
        return Goal(), bits[2:] if kind == "estimator" else bits
    reader = Reader(bits)
    goal = parse_goal(reader) if (bits if kind == "holdout" else reader.flag()) else Goal()
    code, rest = {"replay": "0", "decoded": "1", "estimator": "1111", "holdout": ""}[kind], bits[reader.position :]
    require(rest.startswith(code) and not (kind == "holdout" and rest), "a message of another proof")
    return goal, rest.removeprefix(code)


def parse_goal(reader):
    start = one_of(reader, [*SHORT, "11"])
    goal = Goal([(kind, None) for kind in SHORT[start]] if start in SHORT else parse_list(reader))
    if goal.has(*CAPPED):
        goal.cap = scale(reader) if reader.flag() else Fraction(5) if goal.has("log-loss") else None
    if goal.has("sensitivity", "specificity"):
        goal.positive = reader.number(1)
        if reader.flag():
            goal.threshold = reader.int(2, 2**40) / 2 ** reader.int(1, 100)
    if start == "11" and reader.flag():
        order, dropped = reader.number(digits := reader.nat(0)), [-1]
        for _ in range(reader.nat(0)):
            dropped.append(dropped[-1] + 1 + reader.nat(2))
        goal.choices = order, dropped[1:]
        require(digits == order.bit_length() and goal.choices != NO_CHOICES, "choices that nobody would write")
    return goal


def parse_list(reader):
    kinds, place, metrics = TASKS[one_of(reader, TASKS)].split(), 0, []
    while not metrics or reader.flag():
        place += reader.nat(1)
        require(place < len(kinds), "no such metric")
        kind, number = kinds[place], None
        if kind == "top-K-error":
            require((number := reader.nat(1) + 1) - 1 <= 10**6, "K")
        elif kind == "beyond-EPS":
            number = scale(reader)
        require((kind, number) not in metrics and len(metrics) < 64, "a metric twice, or too many")
        metrics.append((kind, number))
    return metrics


def one_of(reader, codes):
    code = ""
    while code not in codes:
        code += str(reader.number(1))
    return code


def decimal(reader):
    m, p = reader.nat(2), reader.int(1, 400)
    require(m <= 10**17 and m * Fraction(10) ** -(2 + p) < 1e300, "a number outside its range")
    return Fraction(repr(float(m * Fraction(10) ** -(2 + p))))


def scale(reader):
    require(Fraction(1, 10**30) <= (number := decimal(reader)) <= 10**30, "a number outside its range")
    return number
