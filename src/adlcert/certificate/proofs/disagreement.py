"""A bound carried over to another model, by how far the two disagree on unlabeled inputs."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from scipy.special import chdtrc
from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import Counted
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Count, Size
from adlcert.certificate.given import Given, Pin
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.mistakes import doubtful
from adlcert.certificate.predictor import answers_of
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.holdout import HoldOutProof
from adlcert.certificate.proofs.opaque import answers_given, count_given
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State
from adlcert.certificate.tallies import Tally


class DisagreementProof(Proof):
    kind: Literal["disagreement"] = "disagreement"
    inner: Annotated[DecodedProof | EstimatorProof | ReplayProof | HoldOutProof, Field(discriminator="kind")]
    other: Pin | None = None  # None for the user's own weights in the inner proof's architecture
    examples: Size = 1  # unlabeled inputs
    disagreements: Count = 0
    covers = "original"

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.disagreements > self.examples:
            raise ValueError("a count exceeds its number of examples")
        if self.other is None and not isinstance(self.inner, DecodedProof):
            raise ValueError("the other model is not pinned")
        return self

    @property
    def base(self) -> Proof:
        return self.inner

    @property
    def pin(self) -> Pin | None:
        return self.other

    def needed(self) -> tuple[str, ...]:
        return *self.inner.needed(), "weights" if self.other is None else "other", "unlabeled"

    def recount(self, message: Bits, evidence: Evidence) -> Findings:
        assert evidence.unlabeled is not None
        if found := carrying_obstacles(evidence.goal, evidence.sample):
            raise NoProof(found[0])
        if _input_names(evidence.sample) != _input_names(evidence.unlabeled):  # the first model would be two functions
            raise NoProof("The unlabeled data must give the model the same inputs as the data does, no more or fewer.")
        inner = self.inner.recount(message, evidence)
        networks, other = dict(inner.networks), evidence.other
        if self.other is None:
            networks["original"] = evidence.network(evidence.weights or {})
            other = Given.of(networks["original"], evidence.unlabeled)
        assert other is not None
        goal = Goal(tuple(metric for metric in inner.goal.metrics if metric.is_distance))
        unit = goal.unit(evidence.sample)
        # The first model's answers serve as labels. Where it is in doubt, the two count as disagreeing.
        scores = answers_given(self.inner.on_unlabeled(inner, evidence), unit, evidence)
        labels, void = answers_of(scores, goal.task), doubtful(scores, goal.task, evidence.tolerance)
        if goal.task == "classification":  # two answers that are none of the classes may differ
            void |= labels >= len(evidence.sample.classes)
            _require_same_answers(inner.counts.rows.answers, labels)
            labels = labels.masked_fill(void, 0)
        labelled = replace(evidence.unlabeled, labels=labels, groups=None)
        apart = count_given(other, goal, labelled, evidence, void, doubts=2 if goal.task == "regression" else 1)
        tallies = {statement.metric: statement.tally for statement in apart.statements}
        statements = [
            s._replace(disagreement=tallies[s.metric]) for s in inner.counts.statements if s.metric in tallies
        ]
        found_here: dict[str, Any] = {
            "inner": inner.proof,
            "examples": len(labelled),
            "disagreements": apart.mistakes or 0,
        }
        if self.other is not None:
            found_here["other"] = Pin.of(other, apart.rows.answers, unit)
        counted = self.model_copy(update=found_here)
        return Findings(counted, replace(inner.counts, statements=statements), networks, inner.goal)

    def decode(self, message: Bits, reference: State) -> State:
        if self.other is not None:
            raise NoProof("It covers the other model as it is. Deploy that.")
        return self.inner.decode(message, reference)

    def bound(self, message: Bits, shapes: State, counted: Counted, budget: Budget) -> Fraction:
        """By the triangle inequality, which capped distances obey too."""
        half, metric = budget.split(2), counted.metric
        apart = Tally(self.examples, self.disagreements) if metric == ERROR else counted.disagreement
        assert apart is not None
        # Neither model depends on the unlabeled inputs, so that count pays for no bits.
        carried = metric.value(apart.upper(Budget(half.delta)))
        return min(metric.value(Fraction(1)), self.inner.bound(message, shapes, counted, half) + carried)

    def objections(self, found: Any) -> Iterator[str]:
        yield from self.inner.objections(found.inner)
        if self.other is not None and not self.other.matches(found.other):
            yield "The other model is not the certificate's: the fingerprints differ."
        if self.examples != found.examples:
            yield f"The certificate claims {self.examples:,} unlabeled inputs; there are {found.examples:,}."
        if self.disagreements < found.disagreements:
            yield f"It claims {self.disagreements:,} disagreements; the recount is {found.disagreements:,}."

    def summary(self) -> dict[str, Any]:
        return self.inner.summary() | {"unlabeled": {"examples": self.examples, "disagreements": self.disagreements}}


def _input_names(sample: Sample) -> set[str]:
    inputs = sample.take(torch.arange(1))
    return set(inputs) if isinstance(inputs, dict) else set()


def _require_same_answers(counted: Tensor, unlabeled: Tensor) -> None:
    """On draws from one distribution, a model gives each answer about as often."""
    both = torch.cat([counted, unlabeled]).unique(return_inverse=True)[1]
    table = torch.stack([part.bincount(minlength=int(both.max()) + 1) for part in both.tensor_split([len(counted)])])
    apart = float((table[0] / len(counted) - table[1] / len(unlabeled)).abs().sum()) / 2
    expected = table.sum(1, keepdim=True) * table.sum(0) / len(both)
    if apart > 0.1 and chdtrc(table.shape[1] - 1, float(((table - expected) ** 2 / expected).sum())) < 1e-8:
        raise NoProof(
            f"The certified model's answers on the unlabeled inputs differ from those on the data by {apart:.0%} of "
            "their shares, so the two are not from one distribution. Check the columns, their order and their units."
        )


def carrying_obstacles(goal: Goal, sample: Sample) -> list[str]:
    way_out = "Certify the model itself on a test set, with `holdout`."
    if sample.groups is not None:
        return [f"Disagreement on single inputs says nothing about an average over groups. {way_out}"]
    if not any(metric.is_distance for metric in goal.metrics):
        return [f"Disagreement carries over error, mae, rmse and hamming, and none of them is certified. {way_out}"]
    return []
