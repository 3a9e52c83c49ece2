"""A claim in words: as its author sees it, and as an auditor does."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from adlcert.certificate.budget import budget_of
from adlcert.certificate.claim import message_of
from adlcert.certificate.formats.v2 import Claim, Statement
from adlcert.certificate.network import TaskType
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, percent_up, share
from adlcert.report.proofs import in_words
from adlcert.report.result import Result
from adlcert.report.statements import (
    Confusion,
    as_matrix,
    bound_in_words,
    confusion_blocks,
    metrics_table,
    observed_in_words,
    predicate,
    title,
)

MOST_CLASSES_SHOWN = 12
MOST_SENTENCES = 24  # past these, the table of metrics has the rest
MOST_CLASSES_IN_JSON = 100  # for a whole confusion matrix


@dataclass(frozen=True)
class Setting:
    """The sample, as it was read."""

    examples: int
    task: TaskType
    classes: Sequence[str]
    class_counts: dict[str, int]  # empty unless the task has classes
    groups: int | None
    guessing_error: float
    decisions: Sequence[str]

    def facts(self) -> list[tuple[str, str]]:
        shares = [f"{name}: {count / self.examples:.1%}" for name, count in self.class_counts.items()]
        if len(shares) > MOST_CLASSES_SHOWN:
            least, most = (extreme(self.class_counts.values()) / self.examples for extreme in (min, max))
            shares = [f"{len(shares):,} classes, from {least:.2%} to {most:.2%} each"]
        examples = f"{self.examples:,}" + (f", in {self.groups:,} groups" if self.groups else "")
        return [("Examples", examples), *([("Classes", ", ".join(shares))] if shares else [])]

    def error_in_words(self, error: float) -> str:
        return f"{error:,.4g}" if self.task == "regression" else f"{error:.2%}"

    def guessing(self) -> str:
        said = {
            "classification": "the commonest class is wrong on {}",
            "regression": "the median is off by {} on average",
            "multilabel": "each label's commoner value gets {} of them wrong",
        }
        return f"Always guessing {said[self.task].format(self.error_in_words(self.guessing_error))}"


@dataclass(frozen=True)
class Measured:
    """The user's own network, on the sample or a part of it."""

    error: float
    examples: int
    confusion: Confusion = field(default_factory=dict)

    def words(self, setting: Setting) -> str:
        part = f" (on {self.examples:,} of the examples)" if self.examples < setting.examples else ""
        return setting.error_in_words(self.error) + part


@dataclass(frozen=True)
class HoldOut:
    """From --test."""

    network: str
    mistakes: int | None
    examples: int
    metrics: Sequence[Statement]

    @property
    def bound(self) -> float:
        return self.metrics[0].bound


@dataclass(frozen=True, repr=False)
class ClaimInWords(Result):
    claim: Claim
    setting: Setting
    assumed: Sequence[str]
    recount: Claim | None = None  # by a verifier's own counts
    original_error: Measured | None = None
    hold_outs: Sequence[HoldOut] = ()
    answered: Confusion = field(default_factory=dict)  # on the counted examples

    def to_dict(self) -> dict[str, Any]:
        claim, found, original = self.claim, self.recount, self.original_error
        fields = claim.model_dump(include={"covers", "bound", "delta", "examples", "mistakes", "groups", "bits"})
        fields |= claim.proof.summary() | {"terms": claim.terms.model_dump(exclude_none=True)}
        fields |= {"metrics": self._listed(claim.statements), "classes": list(self.setting.classes)}
        fields |= self._matrix("", self.answered) | {"threshold": self._threshold()}
        fields |= {"assumptions": list(self.assumed), "guessing_error": self.setting.guessing_error}
        fields["decisions"] = list(self.setting.decisions)
        if found:
            recount = {"bound": found.bound, "mistakes": found.mistakes, "metrics": self._listed(found.statements)}
            return fields | {"verified": True, "recomputed": recount | found.proof.summary()}
        held = [
            {"network": each.network, "mistakes": each.mistakes, "examples": each.examples, "bound": each.bound}
            | {"error": None if each.mistakes is None else each.mistakes / each.examples}
            | {"metrics": self._listed(each.metrics)}
            for each in self.hold_outs
        ]
        fields |= self._matrix("original_", original.confusion if original else {})
        return fields | {"original_training_error": original and original.error, "hold_out": held}

    def sentences(self) -> list[str]:
        """The claim: one sentence, or an opening and then a line for each statement."""
        claim, subject = self.claim, in_words(self.claim.proof).subject
        confidence = f"{(100 * (1 - Decimal(repr(claim.delta)))).normalize():f}"
        opening = f"With {confidence if claim.delta >= 1e-9 else 'over 99.9999999'}% confidence, "
        said = [
            predicate(each, self.setting.classes, claim.reading.group) for each in claim.statements[:MOST_SENTENCES]
        ]
        if len(said) == 1:
            return [f"{opening}{subject} {said[0]}."]
        return [f"{opening}all of these hold for {subject}.", *(f"It {each}." for each in said)]

    def errors(self) -> dict[str, tuple[float, str]]:
        """Each error that was measured on the sample, as a number and in words."""
        counted, found = self.recount or self.claim, {}
        if counted.mistakes is not None and self.setting.task == "classification":
            error = counted.mistakes / counted.examples, share(counted.mistakes, counted.examples)
            found[in_words(counted.proof).counted] = error
        if original := self.original_error:
            found.setdefault("Training error, original", (original.error, original.words(self.setting)))
        return found

    def document(self) -> list[Block]:
        counted, setting, words = self.recount or self.claim, self.setting, in_words((self.recount or self.claim).proof)
        first, *others = self.sentences()
        blocks: list[Block] = [Paragraph("Verified. " * bool(self.recount) + first, prominent=True)]
        blocks += [Bullets(others)] if others else []
        useless = self.claim.metrics is None and self.claim.bound >= setting.guessing_error
        beside = setting.guessing() + (", so this bound says nothing useful." if useless else ".")
        blocks.append(Paragraph(" ".join(filter(None, [beside, words.about, self._threshold_in_words()]))))
        blocks += [Heading("Recomputed")] if self.recount else []
        blocks += [metrics_table(counted.statements, setting.classes)] if counted.metrics else []
        blocks += [Table(self._facts()), *self._confusions()]
        blocks += [Heading("Decided while reading"), Bullets(setting.decisions)] if setting.decisions else []
        blocks += [Heading("Assumed, on the author's word" if self.recount else "Assumed"), Bullets(self.assumed)]
        return blocks + ([Paragraph(advice)] if not self.recount and (advice := self._advice()) else [])

    def _facts(self) -> list[tuple[str, str]]:
        counted = self.recount or self.claim
        words = in_words(counted.proof)
        rows = [
            ("Message", _message(counted)),
            *((name, text) for name, (_, text) in self.errors().items()),
            *words.rows,
            *words.detail(message_of(counted)[1]),
        ]
        for held in self.hold_outs:
            for each in held.metrics[:MOST_SENTENCES]:
                found = f"{observed_in_words(each)}; hold-out bound {bound_in_words(each).removeprefix('at most ')}"
                rows.append((f"Test {title(each, self.setting.classes)}, {held.network}", found))
        rows += self.setting.facts()
        if self.recount:
            rows += [] if counted.metrics else [("Bound", percent_up(counted.bound))]
            rows += [("Fingerprints that match", ", ".join(counted.fingerprints)), ("Guards passed", words.guards)]
        return rows

    def _confusions(self) -> list[Block]:
        shown = {in_words(self.claim.proof).answers: self.answered}
        if self.original_error and self.claim.proof.base.covers != "original":
            shown["Your own network's answers on the training data"] = self.original_error.confusion
        return [
            b for whose, found in shown.items() if found for b in confusion_blocks(found, self.setting.classes, whose)
        ]

    def _listed(self, statements: Sequence[Statement]) -> list[dict[str, Any]]:
        classes = self.setting.classes
        return [
            each.model_dump() | {"label": None if each.label is None else classes[each.label]} for each in statements
        ]

    def _matrix(self, prefix: str, confusion: Confusion) -> dict[str, Any]:
        classes, totals = self.setting.classes, Counter[int]()
        for (label, _), count in confusion.items():
            totals[label] += count
        whole = as_matrix(confusion, len(classes)) if confusion and len(classes) <= MOST_CLASSES_IN_JSON else None
        recalls = {classes[label]: confusion.get((label, label), 0) / total for label, total in sorted(totals.items())}
        return {f"{prefix}confusion": whole, f"{prefix}recalls": recalls or None}

    def _threshold(self) -> float | None:
        """On the last class's score less the first's, before it was built in."""
        shift = message_of(self.claim)[0].shift
        return None if shift is None else 0.0 - shift

    def _threshold_in_words(self) -> str:
        if (threshold := self._threshold()) is None:
            return ""
        if not self.claim.proof.base.opaque:
            return "The threshold is built into the network's last layer."
        chance = 1 / (1 + math.exp(min(700, -threshold)))
        return (
            f"The claim is about the model with a threshold, which `predict` applies: it answers "
            f"{self.setting.classes[1]!r} where that class's probability is above {chance:.6g}, or its logit is above "
            f"{threshold:.6g}."
        )

    def _advice(self) -> str:
        if not self.hold_outs:
            return in_words(self.claim.proof).advice
        advice = "A hold-out bound holds, each on its own, if the test set influenced no choice."
        covered = (held for held in self.hold_outs if held.network == self.claim.covers and not self.claim.metrics)
        if any((held.mistakes or 0) > self.claim.bound * held.examples for held in covered):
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
    return ", and ".join(["1 bit" if claim.bits == 1 else f"{claim.bits:,} bits", *paid])
