"""A claim in words: as its author sees it, and as an auditor does."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any, Literal

from adlcert.certificate.file import Claim
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, percent_up
from adlcert.report.result import Result

MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Setting:
    """The sample, as it was read."""

    class_counts: dict[str, int]
    guessing_error: float
    decisions: Sequence[str]

    def facts(self) -> list[tuple[str, str]]:
        examples = sum(self.class_counts.values())
        shares = [f"{name}: {count / examples:.1%}" for name, count in self.class_counts.items()]
        if len(shares) > MOST_CLASSES_SHOWN:
            least, most = (extreme(self.class_counts.values()) / examples for extreme in (min, max))
            shares = [f"{len(shares):,} classes, from {least:.2%} to {most:.2%} each"]
        return [("Examples", f"{examples:,}"), ("Classes", ", ".join(shares))]


@dataclass(frozen=True)
class Measured:
    error: float
    examples: int

    def words(self, out_of: int) -> str:
        return f"{self.error:.2%}" + (f" (on {self.examples:,} of the examples)" if self.examples < out_of else "")


@dataclass(frozen=True)
class HoldOut:
    network: str
    mistakes: int
    examples: int
    bound: float


@dataclass(frozen=True, repr=False)
class Claimed(Result):
    claim: Claim
    setting: Setting

    @property
    def bound(self) -> float:
        return self.claim.bound

    @property
    def delta(self) -> float:
        return self.claim.delta

    @property
    def examples(self) -> int:
        return self.claim.examples

    @property
    def mistakes(self) -> int:
        return self.claim.mistakes

    @property
    def bits(self) -> int:
        return self.claim.bits

    @property
    def covers(self) -> Literal["decoded", "original"]:
        return self.claim.covers

    def to_dict(self) -> dict[str, Any]:
        stated = self.claim.model_dump(exclude={"format", "message", "fingerprints"}, exclude_none=True)
        return stated | {"guessing_error": self.setting.guessing_error, "decisions": list(self.setting.decisions)}

    def _statement(self, lead: str = "") -> list[Block]:
        claim, guess = self.claim, self.setting.guessing_error
        confidence = (
            f"{(100 * (1 - Decimal(repr(claim.delta)))).normalize():f}" if claim.delta >= 1e-9 else "over 99.9999999"
        )
        network = "the decoded network" if claim.covers == "decoded" else "the original network"
        sentence = (
            f"With {confidence}% confidence, {network} is wrong on at most {percent_up(claim.bound)} of new data."
        )
        beside = f"Always guessing the commonest class is wrong on {guess:.2%}"
        beside += ", so this bound says nothing useful." if claim.bound >= guess else "."
        which = {
            "decoded": "The decoded network has the same architecture, with the weights that the certificate's "
            "message spells out; `export` hands it over. The claim is not about the original weights.",
            "original": "The claim is about the trained weights themselves, untouched.",
        }
        return [Paragraph(lead + sentence, prominent=True), Paragraph(f"{beside} {which[claim.covers]}")]

    def _counts(self, counted: Claim) -> list[tuple[str, str]]:
        terms, counted_on = counted.terms, "original" if counted.estimator else "decoded"
        paid = [f"{terms.extra_bits:,} for the author's choices"] * (terms.extra_bits > 0)
        paid += [f"a choice among {terms.tried:,}"] * (terms.tried > 1)
        paid += ["1 for the source of unsaved tensors"] * (terms.unsaved is not None)
        rows = [
            ("Message", ", and ".join([f"{counted.bits:,} bit{'s' * (counted.bits > 1)}", *paid])),
            (f"Training error, {counted_on}", _share(counted.mistakes, counted.examples)),
        ]
        if estimator := counted.estimator:
            rows.append(("Information in the weights", f"{math.ceil(estimator.nats):,} nats"))
            rows.append(
                ("The estimator's loss", f"{percent_up(estimator.loss)} ({estimator.draws:,} draws an example)")
            )
        if unlabeled := counted.unlabeled:
            rows.append(("Disagreement with the original", _share(unlabeled.disagreements, unlabeled.examples)))
        return rows

    def _decisions(self) -> list[Block]:
        return [Heading("Decided while reading"), Bullets(self.setting.decisions)] if self.setting.decisions else []


@dataclass(frozen=True, repr=False)
class Issued(Claimed):
    original_error: Measured | None
    hold_outs: Sequence[HoldOut]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "original_training_error": self.original_error and self.original_error.error,
            "hold_out": [asdict(held) | {"error": held.mistakes / held.examples} for held in self.hold_outs],
        }

    def document(self) -> list[Block]:
        rows = self._counts(self.claim)
        if self.original_error and not self.claim.estimator:
            rows.append(("Training error, original", self.original_error.words(self.examples)))
        for held in self.hold_outs:
            words = f"{_share(held.mistakes, held.examples)}; hold-out bound {percent_up(held.bound)}"
            rows.append((f"Test error, {held.network}", words))
        advice = (
            "A hold-out bound holds, each on its own, if the test set influenced no choice."
            if self.hold_outs
            else "A fresh test set usually gives a tighter bound; --test shows it."
        )
        return [
            *self._statement(),
            Table(rows + self.setting.facts()),
            *self._decisions(),
            Heading("Assumed"),
            Bullets(self.claim.assumptions),
            Paragraph(advice),
        ]


@dataclass(frozen=True, repr=False)
class Verification(Claimed):
    recomputed: Claim
    assumptions: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        recount = self.recomputed.model_dump(include={"bound", "mistakes", "unlabeled", "estimator"}, exclude_none=True)
        return super().to_dict() | {"verified": True, "recomputed": recount, "assumptions": list(self.assumptions)}

    def document(self) -> list[Block]:
        matched = [name for name, digest in self.recomputed.fingerprints if digest]
        rows = [
            *self._counts(self.recomputed),
            ("Bound", percent_up(self.recomputed.bound)),
            *self.setting.facts(),
            ("Fingerprints that match", ", ".join(matched)),
            ("Spot check", "an output depends on its own input alone"),
        ]
        return [
            *self._statement("Verified. "),
            Heading("Recomputed"),
            Table(rows),
            *self._decisions(),
            Heading("Assumed, on the author's word"),
            Bullets(self.assumptions),
        ]


def _share(count: int, total: int) -> str:
    return f"{count / total:.2%} ({count:,} of {total:,})"
