"""A bound carried over to the user's own weights, by how often they disagree with the network that has it."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, Literal, Self

from pydantic import model_validator
from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Count, Size
from adlcert.certificate.metrics.base import Metric, Tally
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.mistakes import margins
from adlcert.certificate.network import Inputs
from adlcert.certificate.predictor import Predictor
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.state import State


class DisagreementProof(Proof):
    kind: Literal["disagreement"] = "disagreement"
    inner: DecodedProof = DecodedProof()
    examples: Size = 1  # unlabeled inputs
    disagreements: Count = 0
    covers = "original"
    code = DecodedProof.code  # the message is the inner proof's
    needs = ("weights", "unlabeled")
    assumptions = ("The unlabeled inputs are fresh draws from the same distribution, and influenced no choice.",)

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.disagreements > self.examples:
            raise ValueError("a count exceeds its number of examples")
        return self

    def recount(self, message: Bits, evidence: Evidence, metrics: Sequence[Metric]) -> Findings:
        assert evidence.weights is not None and evidence.unlabeled is not None
        if list(metrics) != [ERROR]:
            raise NoProof("Disagreement carries over the error alone.")
        inner = self.inner.recount(message, evidence, metrics)
        sibling, original = inner.networks[self.inner.covers], evidence.network(evidence.weights)
        found = evidence.measure(
            evidence.unlabeled,
            lambda x, _: disagree(sibling, original, x, evidence.tolerance),
            "Counting disagreements",
        )
        counted = self.model_copy(
            update={"inner": inner.proof, "examples": len(found), "disagreements": int(found.sum())}
        )
        return Findings(counted, inner.tallies, {**inner.networks, "original": original})

    def decode(self, message: Bits, reference: State) -> State:
        return self.inner.decode(message, reference)

    def bound(self, message: Bits, shapes: State, metric: Metric, tally: Tally, budget: Budget) -> Fraction:
        half = budget.split(2)
        # Neither network depends on the unlabeled inputs, so that count pays for no bits.
        carried = ERROR.bound(Tally(self.examples, self.disagreements), Budget(half.delta))
        return min(Fraction(1), self.inner.bound(message, shapes, metric, tally, half) + carried)

    def objections(self, found: Any) -> Iterator[str]:
        if self.examples != found.examples:
            yield f"The certificate claims {self.examples:,} unlabeled inputs; there are {found.examples:,}."
        if self.disagreements < found.disagreements:
            yield f"It claims {self.disagreements:,} disagreements; the recount is {found.disagreements:,}."

    def summary(self) -> dict[str, Any]:
        return {"unlabeled": {"examples": self.examples, "disagreements": self.disagreements}}


def disagree(first: Predictor, second: Predictor, inputs: Inputs, tolerance: float) -> Tensor:
    """True unless both are sure of the same class."""
    ours, theirs = first.scores(inputs), second.scores(inputs)
    chosen = ours.argmax(1)
    return margins(ours, chosen).minimum(margins(theirs, chosen)) <= tolerance
