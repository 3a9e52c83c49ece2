"""What `plan` returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, figure_up
from adlcert.report.result import Result
from adlcert.theory.losses import Loss, Ramp


@dataclass(frozen=True, kw_only=True)
class PlannedBound:
    """A compressor's bound under one set of constants. Values that overflow a float are infinite, and null in JSON."""

    gap: float
    seed_bits: float  # s
    code_bits: float  # n
    variance: float  # v
    examples_needed: int | None  # for the plan's target gap; None if 10^300 are too few


@dataclass(frozen=True, kw_only=True)
class DirectBound:
    """The Rademacher bound of depth 2, which uses no code."""

    gap: float
    examples_needed: int | None


@dataclass(frozen=True, kw_only=True, repr=False)
class PlanResult(Result):
    """With probability at least 1 − delta, every network of the class has true loss ≤ training loss + gap."""

    literal: PlannedBound
    tuned: PlannedBound
    direct: DirectBound | None  # at depth 2 only
    widths: tuple[int, ...]
    activation: str
    analytic: bool  # if not, `literal` and `tuned` are from the compressor for depth 2
    input_norm: float
    examples: int
    delta: float
    loss: Loss
    target: float

    def to_dict(self) -> dict[str, Any]:
        variants = {
            name: {key: None if value == math.inf else value for key, value in asdict(bound).items()}
            for name, bound in self._bounds().items()
        }
        facts = {"examples": self.examples, "delta": self.delta, "input_norm": self.input_norm, "target": self.target}
        return variants | {"direct": variants.get("direct")} | facts

    def _bounds(self) -> dict[str, PlannedBound | DirectBound]:
        return {"literal": self.literal, "tuned": self.tuned} | ({"direct": self.direct} if self.direct else {})

    def document(self) -> list[Block]:
        if isinstance(self.loss, Ramp):
            claim = f"true error ≤ training ramp loss at margin {self.loss.margin:g} + gap"
        else:
            claim = "true loss ≤ training loss + gap"
        columns = self._bounds().values()
        rows = [
            [label, *(figure_up(getattr(bound, key)) if hasattr(bound, key) else "–" for bound in columns)]
            for label, key in (
                ("gap", "gap"),
                ("seed bits (s)", "seed_bits"),
                ("code bits (n)", "code_bits"),
                ("variance (v)", "variance"),
            )
        ]
        needed = (figure_up(bound.examples_needed) if bound.examples_needed else "over 1e300" for bound in columns)
        title = "Theorem 5.1" if self.analytic else "Bounds at depth 2"
        blocks: list[Block] = [
            Heading(f"{title} for {self.activation} networks of widths {', '.join(map(str, self.widths))}"),
            Paragraph(
                f"With probability at least 1 − {self.delta:g} over {self.examples:,} examples, every network of the "
                f"class has {claim}."
            ),
            Table([*rows, [f"examples for a gap below {self.target:g}", *needed]], ["", *self._bounds()]),
        ]
        if vacuous := [name for name, bound in self._bounds().items() if bound.gap >= self.loss.bound]:
            text = f"The loss never exceeds {self.loss.bound:g}, so these gaps are vacuous: {', '.join(vacuous)}."
            blocks.append(Paragraph(f"{text} For one trained classifier, `adlcert certify` needs far fewer examples."))
        assumptions = [
            "The examples are independent and identically distributed.",
            f"Every possible input has norm at most {self.input_norm:g}.",
            "The radii, the reference weights and the loss were fixed before seeing the examples.",
        ]
        return [*blocks, Heading("Assumed"), Bullets(assumptions)]
