"""What `check` found."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from adlcert.certificate.formats.v2 import Statement
from adlcert.methods.replay.forecast import Forecast
from adlcert.report.claims import Measured, Setting
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, amount, duration
from adlcert.report.result import Result
from adlcert.report.statements import AT_LEAST, IN_UNITS, MOST_SENTENCES, title, weakest

Shapes = dict[str, tuple[int, ...]]
MOST_NAMES_SHOWN = 16
COULD_TRAIN = (
    "`certify` describes a network in few bits, and counts its mistakes on all the data. `train` trains one on part "
    "of the data and counts on the rest, which usually gives a better network and a lower bound. To check that, with "
    "a forecast of its bound, add `--command train`."
)
CHOICES = (
    "No held-out example was scored. Choose the dials and metrics freely. Choosing an architecture or editing the "
    "data by a forecast is still a choice made after seeing the examples: see --tried."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Checkup(Result):
    command: str
    setting: Setting
    shapes: Shapes  # of one example
    described: Shapes  # the tensors that the message or the training may change
    kept: Shapes  # those that come from the reference
    reference: str
    error: Measured | None = None
    seconds: float | None
    assumptions: Sequence[str]
    obstacles: Sequence[str]
    forecast: Forecast | None = None
    min_sensitivity: float | None = None
    could_train: bool = False  # the arguments did not say which command is meant

    def __bool__(self) -> bool:
        return not self.obstacles

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["min_sensitivity"], fields["could_train"]
        error = self.error and {"error": self.error.error, "examples": self.error.examples}
        forecast = self.forecast and _listed(self.forecast, self.setting.classes)
        return {**fields.pop("setting"), **fields, "error": error, "forecast": forecast}

    def document(self) -> list[Block]:
        rows = [
            *self.setting.facts(),
            ("One example", ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())),
            *self._network(),
            ("Guessing's error", self.setting.error_in_words(self.setting.guessing_error)),
        ]
        sections = {
            "Obstacles": self.obstacles,
            "Decided while reading": self.setting.decisions,
            "Assumed": self.assumptions,
        }
        blocks: list[Block] = [Paragraph(self._verdict(), prominent=True), *[Paragraph(COULD_TRAIN)] * self.could_train]
        blocks += [Table(rows), *(self._forecast(self.forecast) if self.forecast else ())]
        for heading, items in sections.items():
            blocks += [Heading(heading), Bullets(items)] if items else []
        return blocks

    def _verdict(self) -> str:
        if self.seconds is None:
            return f"`{self.command}` would refuse this."
        time = f"`{self.command}` will take about {duration(self.seconds)}."
        if self.forecast and (wanted := self.min_sensitivity):
            expected = self.forecast.pilot.statements if self.forecast.pilot else self.forecast.best
            if any(each.name == "sensitivity" and each.bound < wanted for each in expected):
                return f"{time} It will probably hold out too few positives for a sensitivity of {100 * wanted:g}%."
        return f"Nothing stands in the way. {time}"

    def _network(self) -> list[tuple[str, str]]:
        if self.command == "train":
            weights = sum(map(math.prod, self.described.values()))
            return [("Weights to train", f"{weights:,}")] if weights else []
        return [
            ("Described", _tensors(self.described)),
            (f"From the reference ({self.reference})", _tensors(self.kept)),
            ("The model's error", self.error.words(self.setting) if self.error else "no trained weights"),
        ]

    def _forecast(self, forecast: Forecast) -> list[Block]:
        pilot, best = forecast.pilot, {(each.name, each.label): each for each in forecast.best}
        shown = weakest(pilot.statements if pilot else forecast.best, MOST_SENTENCES)
        rows = [
            [
                title(each, self.setting.classes),
                *([_rough(each, each.observed), _rough_bound(each)] if pilot else []),
                _rough_bound(best.get((each.name, each.label), each)),
            ]
            for each in shown
        ]
        header = ["Metric", *(["In the pilot", "Forecast bound"] if pilot else []), "With no mistakes"]
        groups = f" in {forecast.held_groups:,} groups" if forecast.held_groups else ""
        said = f"`train` will learn from {forecast.seen:,} examples, and hold out {forecast.held:,}{groups}. "
        if pilot is None:
            said += "No quick pilot run was possible, so this is only the best that so many allow."
        else:
            said += f"A pilot run learned from {pilot.trained:,} of the former, "
            said += f"and {pilot.scored:,} of them were scored by cross-validation."
            said += " It was cut short, so `train` may well do better." * pilot.shortened
        return [Heading("Forecast, not a guarantee"), Table(rows, header), Paragraph(said), Paragraph(CHOICES)]


def _listed(forecast: Forecast, classes: Sequence[str]) -> dict[str, Any]:
    pilot = forecast.pilot
    expected = {(each.name, each.label): each for each in pilot.statements} if pilot else {}
    metrics = []
    for best in forecast.best:
        found = expected.get((best.name, best.label))
        numbers = {"observed": found and found.observed, "bound": found and found.bound, "best": best.bound}
        metrics.append({"name": best.name, "label": None if best.label is None else classes[best.label]} | numbers)
    sizes = {name: getattr(forecast, name) for name in ("seen", "held", "held_groups", "bits")}
    run = pilot and {"trained": pilot.trained, "scored": pilot.scored, "shortened": pilot.shortened}
    return sizes | {"pilot": run, "metrics": metrics}


def _rough_bound(statement: Statement) -> str:
    return f"{'≥' if statement.name in AT_LEAST else '≤'} {_rough(statement, statement.bound)}"


def _rough(statement: Statement, value: float | None) -> str:
    """A forecast deserves few digits."""
    if value is None:
        return "none"
    if statement.name in IN_UNITS:
        return amount(float(f"{value:.2g}"))
    if statement.name == "auc":
        return f"{value:.2f}"
    return f"{value:.{0 if 0.1 <= value <= 0.9 else 1}%}"


def _tensors(shapes: Shapes) -> str:
    if not shapes:
        return "none"
    names = [*shapes][:MOST_NAMES_SHOWN]
    if len(shapes) > MOST_NAMES_SHOWN:
        names.append("… (--json lists all)")
    return f"{sum(map(math.prod, shapes.values())):,} numbers in {', '.join(names)}"
