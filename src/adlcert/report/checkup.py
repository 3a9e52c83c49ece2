"""What `check` found."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from adlcert.report.claims import Measured, Setting
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, duration
from adlcert.report.result import Result

Shapes = dict[str, tuple[int, ...]]
MOST_NAMES_SHOWN = 16


@dataclass(frozen=True, repr=False, kw_only=True)
class Checkup(Result):
    setting: Setting
    shapes: Shapes  # of one example
    described: Shapes  # the tensors that the message may change
    kept: Shapes  # those that come from the reference
    reference: str
    error: Measured | None
    seconds: float | None
    assumptions: Sequence[str]
    obstacles: Sequence[str]

    def __bool__(self) -> bool:
        return not self.obstacles

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        error = self.error and {"error": self.error.error, "examples": self.error.examples}
        return {**fields.pop("setting"), **fields, "error": error}

    def document(self) -> list[Block]:
        rows = [
            *self.setting.facts(),
            ("One example", ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())),
            ("Described", _tensors(self.described)),
            (f"From the reference ({self.reference})", _tensors(self.kept)),
            ("The model's error", self.error.words(self.setting) if self.error else "no trained weights"),
            ("Guessing's error", self.setting.error_in_words(self.setting.guessing_error)),
        ]
        sections = {
            "Obstacles": self.obstacles,
            "Decided while reading": self.setting.decisions,
            "Assumed": self.assumptions,
        }
        blocks: list[Block] = [Paragraph(self._verdict(), prominent=True), Table(rows)]
        for title, items in sections.items():
            blocks += [Heading(title), Bullets(items)] if items else []
        return blocks

    def _verdict(self) -> str:
        if self.seconds is None:
            return "`certify` would refuse this."
        return f"Nothing stands in the way. `certify` will take about {duration(self.seconds)}."


def _tensors(shapes: Shapes) -> str:
    if not shapes:
        return "none"
    names = [*shapes][:MOST_NAMES_SHOWN]
    if len(shapes) > MOST_NAMES_SHOWN:
        names.append("… (--json lists all)")
    return f"{sum(map(math.prod, shapes.values())):,} numbers in {', '.join(names)}"
