"""A claim in words: as its author sees it, and as an auditor does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from adlcert.certificate.budget import budget_of
from adlcert.certificate.claim import message_of
from adlcert.certificate.formats.v2 import Claim, Statement
from adlcert.certificate.network import TaskType
from adlcert.report.confusion import MOST_CLASSES_SHOWN, Confusion, as_matrix, confusion_blocks, recalls
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, amount, percent_up, share
from adlcert.report.proofs import ProofInWords, in_words
from adlcert.report.result import Result
from adlcert.report.statements import bound_in_words, observed_in_words, predicates, title, weakest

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
        shares = [f"{name} ({count / self.examples:.1%})" for name, count in self.class_counts.items()]
        if len(shares) > MOST_CLASSES_SHOWN:
            least, most = (extreme(self.class_counts.values()) / self.examples for extreme in (min, max))
            shares = [f"{len(shares):,} classes, from {least:.2%} to {most:.2%} each"]
        examples = f"{self.examples:,}" + (f", in {self.groups:,} groups" if self.groups else "")
        return [("Examples", examples), *([("Classes", ", ".join(shares))] if shares else [])]

    def error_in_words(self, error: float) -> str:
        return amount(error) if self.task == "regression" else f"{error:.2%}"

    def guessing(self) -> str:
        said = {
            "classification": "the commonest class is wrong on {}",
            "regression": "the median is off by {} on average",
            "multilabel": "each label's commoner value gets {} of them wrong",
        }
        return f"Always guessing {said[self.task].format(self.error_in_words(self.guessing_error))}"


@dataclass(frozen=True)
class Measured:
    """A model's plain error on some examples: its share of mistakes or of wrong labels, or its mean absolute error."""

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

    @property
    def error(self) -> float:
        return (self.mistakes or 0) / self.examples


@dataclass(frozen=True, repr=False)
class ClaimInWords(Result):
    claim: Claim
    setting: Setting
    answered: Measured  # by the model that was counted
    assumed: Sequence[str]
    recount: Claim | None = None  # by a verifier's own counts
    original_error: Measured | None = None
    hold_outs: Sequence[HoldOut] = ()

    @property
    def words(self) -> ProofInWords:
        return in_words((self.recount or self.claim).proof, classifies=self.setting.task == "classification")

    @property
    def is_carried(self) -> bool:
        """To another model than the one that was counted."""
        return self.claim.proof is not self.claim.proof.base

    def to_dict(self) -> dict[str, Any]:
        claim, found, original = self.claim, self.recount, self.original_error
        fields = claim.model_dump(include={"covers", "bound", "delta", "examples", "mistakes", "groups", "bits"})
        fields |= claim.proof.summary() | {"terms": claim.terms.model_dump(exclude_none=True)}
        fields |= {"metrics": self._listed(claim.statements), "classes": list(self.setting.classes)}
        fields["observed_model"] = "first" if self.is_carried else "covered"
        fields |= self._matrix("", self.answered.confusion) | {"threshold": self._threshold()}
        fields |= {"assumptions": list(self.assumed), "guessing_error": self.setting.guessing_error}
        fields["decisions"] = list(self.setting.decisions)
        if found:
            recount = {"bound": found.bound, "mistakes": found.mistakes, "metrics": self._listed(found.statements)}
            return fields | {"verified": True, "recomputed": recount | found.proof.summary()}
        held = [
            {"network": each.network, "mistakes": each.mistakes, "examples": each.examples, "bound": each.bound}
            | {"error": None if each.mistakes is None else each.error, "metrics": self._listed(each.metrics)}
            for each in self.hold_outs
        ]
        fields |= self._matrix("original_", original.confusion if original else {})
        return fields | {"original_training_error": original and original.error, "hold_out": held}

    def document(self) -> list[Block]:
        counted, setting = self.recount or self.claim, self.setting
        rows = [*self.counts(), *self.workings(), *setting.facts()]
        if self.recount:
            rows += [] if counted.metrics else [("Bound", percent_up(counted.bound))]
            rows += [("Fingerprints that match", ", ".join(counted.fingerprints)), ("Guards", "all passed")]
        blocks = [*self.opening(), *[Heading("Recomputed")] * bool(self.recount), *self.metrics_table(), Table(rows)]
        blocks += [*self.confusions(), *self.tested()]
        blocks += [Heading("Decided while reading"), Bullets(setting.decisions)] if setting.decisions else []
        blocks += [Heading("Assumed, on the author's word" if self.recount else "Assumed"), Bullets(self.assumed)]
        if not (self.recount or self.hold_outs or counted.proof.pin or counted.proof.trains):
            blocks.append(Paragraph("A fresh test set usually gives a tighter bound; --test shows it."))
        return blocks

    def sentences(self) -> list[str]:
        """The claim: one sentence, or an opening and then a line for each statement."""
        claim, subject = self.claim, self.words.subject
        confidence = f"{(100 * (1 - Decimal(repr(claim.delta)))).normalize():f}"
        opening = f"With {confidence if claim.delta >= 1e-9 else 'over 99.9999999'}% confidence, "
        said = predicates(claim.statements, self.setting.classes, claim.reading.group, message_of(claim)[0].positive)
        if len(said) == 1:
            return [f"{opening}{subject} {said[0]}."]
        return [f"{opening}all of these hold for {subject}.", *(f"It {each}." for each in said)]

    def opening(self) -> list[Block]:
        """The claim, and what a reader must know before quoting it."""
        (first, *others), (stated, *more) = self.sentences(), self.claim.statements
        comparable = stated.name in ("error", "mae", "hamming") and not more
        useless = ", so this bound says nothing useful" * (comparable and stated.bound >= self.setting.guessing_error)
        beside = f"{self.setting.guessing()}{useless}. {self.words.about}"
        return [
            Paragraph("Verified. " * bool(self.recount) + first, prominent=True),
            *[Bullets(others)] * bool(others),
            *(Paragraph(text) for text in (beside, self.beside_the_original(), self.threshold_in_words()) if text),
        ]

    def beside_the_original(self) -> str:
        """What it costs to deploy the decoded network. Only a test set can say that fairly."""
        if self.claim.covers != "decoded" or not (original := self.original_error):
            return ""
        ours, theirs, task = self.answered.error, original.error, self.setting.task
        where, caveat = "training data", " Training data favours the original; --test compares them on new data."
        if len(tested := {held.network: held.error for held in self.hold_outs}) == 2 and task == "classification":
            ours, theirs, where, caveat = tested["decoded"], tested["original"], "test set", ""
        verdict = "no worse" if ours <= theirs else f"{ours / theirs:,.2f} times as high" if theirs else "worse"
        error = {"classification": "error", "regression": "mean absolute error", "multilabel": "Hamming loss"}[task]
        ours_said, theirs_said = map(self.setting.error_in_words, (ours, theirs))
        return (
            f"On the {where}, the decoded network's {error} is {ours_said} against the original's {theirs_said}: "
            f"{verdict}.{caveat * (not self.hold_outs)}"
        )

    def threshold_in_words(self) -> str:
        if (threshold := self._threshold()) is None:
            return ""
        if self.is_carried:
            return f"A threshold was set for {self.words.counted}. The claim is about {self.words.subject} as it is."
        if not self.claim.proof.opaque:
            return f"A threshold is built into the last layer of {self.words.subject}."
        chance = 1 / (1 + math.exp(min(700, -threshold)))
        return (
            f"The claim is about the model with a threshold, which adlcert's predict command applies: it answers "
            f"{self.setting.classes[1]!r} where that class's probability is above {chance:.6g}, or its logit is above "
            f"{threshold:.6g}."
        )

    def errors(self) -> dict[str, tuple[float, str]]:
        """Each error that was measured on the sample, as a number and in words."""
        counted, found = self.recount or self.claim, {}
        if self.setting.task == "classification":
            found[self.words.error] = self.answered.error, share(counted.mistakes or 0, counted.examples)
        if original := self.original_error:
            found.setdefault("Training error, original", (original.error, original.words(self.setting)))
        return found

    def counts(self) -> list[tuple[str, str]]:
        return [*((name, text) for name, (_, text) in self.errors().items()), *self.words.rows]

    def workings(self) -> list[tuple[str, str]]:
        return [("Message", _message(self.claim)), *self.words.detail(message_of(self.claim)[1])]

    def metrics_table(self, most: int = MOST_CLASSES_SHOWN) -> list[Block]:
        counted, words = self.recount or self.claim, self.words
        if not counted.metrics:
            return []
        header = ["metric", "observed", "certified"]
        if self.is_carried:
            header[1:] = f"observed for {words.counted}", f"certified for {words.subject}"
        rows = [self._row(each) for each in weakest(counted.metrics, most)]
        cut = Paragraph(f"These are the {most} weakest classes. A report's appendix and --json list them all.")
        return [Table(rows, header), *[cut] * (len(rows) < len(counted.metrics))]

    def confusions(self, most: int = MOST_CLASSES_SHOWN) -> list[Block]:
        words, answered, classes = self.words, self.answered, self.setting.classes
        whose = f"Answers of {words.counted}{f' (not {words.subject})' * self.is_carried} on {words.where}"
        shown, exclusive = {whose: answered.confusion}, self.setting.task == "classification"
        if (original := self.original_error) and self.claim.proof.base.covers == "decoded":
            part = f"{original.examples:,} examples of " * (original.examples < answered.examples)
            shown[f"Answers of the original network on {part}the training data"] = original.confusion
        tables = [confusion_blocks(c, classes, name, most, exclusive=exclusive) for name, c in shown.items() if c]
        wrong = sum(count for (label, answer), count in answered.confusion.items() if label != answer)
        if exclusive and (doubted := ((self.recount or self.claim).mistakes or 0) - wrong) > 0:
            why = " or repeats of training inputs" * self.claim.proof.base.trains
            tables[0].append(Paragraph(f"Near ties{why} count as mistakes too, which adds {doubted:,}."))
        return [block for table in tables for block in table]

    def tested(self) -> list[Block]:
        if not self.hold_outs:
            return []
        rows = [
            self._row(each, f", {held.network}" * (self.claim.proof.base.covers == "decoded"))
            for held in self.hold_outs
            for each in weakest(held.metrics, MOST_CLASSES_SHOWN)
        ]
        note = "These are not certified. Each network's hold-out bounds hold if the test set influenced no choice."
        covered = (held for held in self.hold_outs if held.network == self.claim.covers and not self.claim.metrics)
        if any(held.error > self.claim.bound for held in covered):
            note += " The test error is above the certificate's bound, by no more than chance allows on this test set."
        return [Heading("On the test set"), Table(rows, ["metric", "observed", "hold-out bound"]), Paragraph(note)]

    def _row(self, statement: Statement, whose: str = "") -> list[str]:
        return [title(statement, self.setting.classes) + whose, observed_in_words(statement), bound_in_words(statement)]

    def _listed(self, statements: Sequence[Statement]) -> list[dict[str, Any]]:
        classes = self.setting.classes
        return [
            each.model_dump() | {"label": None if each.label is None else classes[each.label]} for each in statements
        ]

    def _matrix(self, prefix: str, confusion: Confusion) -> dict[str, Any]:
        classes = self.setting.classes
        fits = confusion and self.setting.task == "classification" and len(classes) <= MOST_CLASSES_IN_JSON
        whole = as_matrix(confusion, len(classes)) if fits else None
        each = {classes[label]: recall for label, recall in recalls(confusion).items()}
        return {f"{prefix}confusion": whole, f"{prefix}recalls": each or None}

    def _threshold(self) -> float | None:
        """On the last class's score less the first's, before it was built in."""
        shift = message_of(self.claim)[0].shift
        return None if shift is None else 0.0 - shift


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
