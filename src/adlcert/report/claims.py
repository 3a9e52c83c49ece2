"""A claim in words: as its author sees it, and as an auditor does."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from adlcert.certificate.budget import budget_of
from adlcert.certificate.claim import message_of
from adlcert.certificate.formats.v2 import Claim
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, percent_up, share
from adlcert.report.proofs import in_words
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
class ClaimInWords(Result):
    claim: Claim
    setting: Setting
    assumed: Sequence[str]
    recount: Claim | None = None  # by a verifier's own counts
    original_error: Measured | None = None
    hold_outs: Sequence[HoldOut] = ()

    def to_dict(self) -> dict[str, Any]:
        claim, found = self.claim, self.recount
        fields = claim.model_dump(include={"covers", "bound", "delta", "examples", "mistakes", "bits"})
        fields |= claim.proof.summary() | {"terms": claim.terms.model_dump(exclude_none=True)}
        fields["metrics"] = [
            {"name": metric.name, "label": None, "observed": stated.mistakes / stated.examples, "bound": stated.bound}
            for metric, stated in zip(message_of(claim)[0], claim.statements, strict=True)
        ]
        fields |= {"assumptions": list(self.assumed), "guessing_error": self.setting.guessing_error}
        fields["decisions"] = list(self.setting.decisions)
        if found:
            recount = {"bound": found.bound, "mistakes": found.mistakes} | found.proof.summary()
            return fields | {"verified": True, "recomputed": recount}
        return fields | {
            "original_training_error": self.original_error and self.original_error.error,
            "hold_out": [asdict(held) | {"error": held.mistakes / held.examples} for held in self.hold_outs],
        }

    def sentence(self) -> str:
        claim = self.claim
        confidence = f"{(100 * (1 - Decimal(repr(claim.delta)))).normalize():f}"
        return (
            f"With {confidence if claim.delta >= 1e-9 else 'over 99.9999999'}% confidence, the {claim.covers} network "
            f"is wrong on at most {percent_up(claim.bound)} of new data."
        )

    def errors(self) -> dict[str, tuple[float, str]]:
        """Each error that was measured on the sample, as a number and in words."""
        counted = self.recount or self.claim
        found = {
            in_words(counted.proof).counted: (
                counted.mistakes / counted.examples,
                share(counted.mistakes, counted.examples),
            )
        }
        if original := self.original_error:
            found.setdefault("Training error, original", (original.error, original.words(counted.examples)))
        return found

    def document(self) -> list[Block]:
        counted, guess = self.recount or self.claim, self.setting.guessing_error
        words = in_words(counted.proof)
        beside = f"Always guessing the commonest class is wrong on {guess:.2%}"
        beside += ", so this bound says nothing useful." if self.claim.bound >= guess else "."
        rows = [
            ("Message", _message(counted)),
            *((name, text) for name, (_, text) in self.errors().items()),
            *words.rows,
            *words.detail(message_of(counted)[1]),
        ]
        for held in self.hold_outs:
            found = f"{share(held.mistakes, held.examples)}; hold-out bound {percent_up(held.bound)}"
            rows.append((f"Test error, {held.network}", found))
        rows += self.setting.facts()
        decisions: list[Block] = (
            [Heading("Decided while reading"), Bullets(self.setting.decisions)] if self.setting.decisions else []
        )
        opening = Paragraph(f"{beside} {words.about}")
        if not self.recount:
            closing: list[Block] = [Heading("Assumed"), Bullets(self.assumed)]
            closing += [Paragraph(advice)] if (advice := self._advice()) else []
            return [Paragraph(self.sentence(), prominent=True), opening, Table(rows), *decisions, *closing]
        rows += [
            ("Bound", percent_up(counted.bound)),
            ("Fingerprints that match", ", ".join(counted.fingerprints)),
            ("Guards passed", "on the data, the reference, the model's state, and outputs that depend on one input"),
        ]
        closing = [Heading("Assumed, on the author's word"), Bullets(self.assumed)]
        verdict = Paragraph(f"Verified. {self.sentence()}", prominent=True)
        return [verdict, opening, Heading("Recomputed"), Table(rows), *decisions, *closing]

    def _advice(self) -> str:
        if not self.hold_outs:
            return in_words(self.claim.proof).advice
        advice = "A hold-out bound holds, each on its own, if the test set influenced no choice."
        if any(h.network == self.claim.covers and h.mistakes > self.claim.bound * h.examples for h in self.hold_outs):
            advice += (
                " The test error is above the certificate's bound, by no more than chance allows on this test set."
            )
        return advice


def _message(claim: Claim) -> str:
    terms = claim.terms
    sources = budget_of(claim.delta, terms).bits - terms.extra_bits - terms.instance_bits
    costs = {
        "for the author's choices": terms.extra_bits,
        "for the model's Python values, which are free if you pass the code that builds it": terms.instance_bits,
        "for the sources of buffers": sources,
    }
    paid = [f"{bits:,} {what}" for what, bits in costs.items() if bits]
    if terms.tried > 1:
        paid.append(f"a choice among {terms.tried:,}")
    return ", and ".join([f"{claim.bits:,} bits" if claim.bits > 1 else "1 bit", *paid])
