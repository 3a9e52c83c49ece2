"""What a claim is to bound, and its code. All of it could be tuned on the counted examples, so it is paid for."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from adlcert.certificate.bits import Bits, MessageError, Reader, decimal, integer, natural
from adlcert.certificate.fields import is_scale
from adlcert.certificate.metrics.auc import Auc
from adlcert.certificate.metrics.base import Capped, Metric
from adlcert.certificate.metrics.error import ERROR, Error
from adlcert.certificate.metrics.hamming import Hamming
from adlcert.certificate.metrics.log_loss import LogLoss
from adlcert.certificate.metrics.precision import Precision
from adlcert.certificate.metrics.recall import BalancedError, Recall, Sensitivity, Specificity
from adlcert.certificate.metrics.regression import Beyond, MeanAbsoluteError, RootMeanSquaredError
from adlcert.certificate.metrics.top_k import TopK
from adlcert.certificate.network import TaskType
from adlcert.certificate.sample import Sample

# The closed lists. A metric is named by its place, so a later release may only add to their ends.
METRICS: dict[Bits, list[type[Metric]]] = {
    "0": [Error, Sensitivity, Specificity, Precision, Auc, Recall, BalancedError, LogLoss, TopK],
    "10": [MeanAbsoluteError, RootMeanSquaredError, Beyond],
    "11": [Hamming],
}
MOST_METRICS = 64


@dataclass(frozen=True)
class Goal:
    asked: tuple[Metric, ...] = (ERROR,)  # all for one task. Their order changes only how they are shown.
    cap: float | None = None  # in place of the usual one
    positive: int = 1  # the class whose recall is the sensitivity
    shift: float | None = None  # a threshold: this is added to the score of class 1

    @cached_property
    def metrics(self) -> list[Metric]:
        return [self._settled(metric) for metric in self.asked]

    @property
    def task(self) -> TaskType:
        return self.asked[0].task

    @property
    def weighs_classes(self) -> bool:
        return any(metric.weighs_classes for metric in self.asked)

    @property
    def lacks_cap(self) -> bool:
        return any(isinstance(metric, Capped) and metric.cap is None for metric in self.metrics)

    def unit(self, sample: Sample) -> float:
        """The scale on which two outputs count as different."""
        units = [metric.unit for metric in self.metrics if metric.unit]
        return min(units, default=sample.guessing_error or 1) if self.task == "regression" else 1

    def obstacles(self, sample: Sample) -> list[str]:
        if self.task != sample.task:
            return [f"The metrics are for {self.task}, and the labels for {sample.task}."]
        if self.shift is not None and (self.task, len(sample.classes)) != ("classification", 2):
            return ["A threshold is for two classes."]
        return list(dict.fromkeys(filter(None, (metric.obstacle(sample) for metric in self.metrics))))

    def _settled(self, metric: Metric) -> Metric:
        if isinstance(metric, Capped) and self.cap is not None:
            return replace(metric, cap=self.cap)
        return replace(metric, positive=self.positive) if isinstance(metric, Sensitivity) else metric


PLAIN = Goal()
USUAL: dict[Bits, tuple[Metric, ...]] = {
    "00": (Sensitivity(), Specificity()),
    "01": (MeanAbsoluteError(),),
    "100": (Recall(),),
    "101": (RootMeanSquaredError(),),
}
LISTED = "11"


def write_goal(goal: Goal, choices: Bits = "") -> Bits:
    """`choices` are those of the reading, if any were made."""
    code, kinds = next(item for item in METRICS.items() if type(goal.asked[0]) in item[1])
    asked = tuple(sorted(goal.asked, key=lambda metric: (kinds.index(type(metric)), metric.name)))
    if not choices and (short := [bits for bits, usual in USUAL.items() if asked == usual]):
        return short[0] + _write_settings(goal)
    bits, place = LISTED + code, 0
    for number, metric in enumerate(asked, 1):
        skipped, place = kinds.index(type(metric)) - place, kinds.index(type(metric))
        bits += natural(skipped, 1) + metric.write() + ("1" if number < len(asked) else "0")
    return bits + _write_settings(goal) + ("1" + choices if choices else "0")


def read_goal(reader: Reader) -> tuple[Goal, bool]:
    """The goal, and whether the reading's choices follow."""
    if (start := reader.one_of([*USUAL, LISTED])) in USUAL:
        return _read_settings(Goal(USUAL[start]), reader), False
    kinds, asked = METRICS[reader.one_of(METRICS)], list[Metric]()
    while not asked or reader.fixed(1):
        kinds = kinds[reader.natural(len(kinds) - 1, 1) :]
        if (metric := kinds[0].read(reader)) in asked or len(asked) == MOST_METRICS:
            raise MessageError("the message lists a metric twice, or too many")
        asked.append(metric)
    return _read_settings(Goal(tuple(asked)), reader), bool(reader.fixed(1))


def _write_settings(goal: Goal) -> Bits:
    bits = ""
    if any(metric.capped for metric in goal.asked):
        bits += "0" if goal.cap is None else "1" + decimal(goal.cap)
    if any(isinstance(metric, Sensitivity) for metric in goal.asked):
        bits += str(goal.positive) + ("0" if goal.shift is None else "1" + _write_shift(goal.shift))
    return bits


def _read_settings(goal: Goal, reader: Reader) -> Goal:
    if any(metric.capped for metric in goal.asked) and reader.fixed(1):
        if not is_scale(cap := reader.decimal()):
            raise MessageError("the message holds a cap outside its range")
        goal = replace(goal, cap=cap)
    if any(isinstance(metric, Sensitivity) for metric in goal.asked):
        goal = replace(goal, positive=reader.fixed(1), shift=_read_shift(reader) if reader.fixed(1) else None)
    return goal


def _write_shift(shift: float) -> Bits:
    """As m / 2^e, with m odd or 0."""
    numerator, denominator = Fraction(shift).as_integer_ratio()
    twos = max(0, (numerator & -numerator).bit_length() - 1)
    return integer(numerator >> twos, 2) + integer(denominator.bit_length() - 1 - twos, 1)


def _read_shift(reader: Reader) -> float:
    return reader.integer(2**40, 2) / 2.0 ** reader.integer(100, 1)
