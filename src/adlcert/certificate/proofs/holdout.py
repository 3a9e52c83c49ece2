"""A bound for any model, from a test set. That the test set influenced nothing is the author's word."""

from collections.abc import Iterator
from typing import Any, Literal

from adlcert.certificate.bits import Bits, Reader
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.given import Given, Pin
from adlcert.certificate.proofs.base import Findings, NoProof, Proof, require_cap
from adlcert.certificate.proofs.opaque import count_given, shifted
from adlcert.certificate.state import State


class HoldOutProof(Proof):
    kind: Literal["holdout"] = "holdout"
    model: Pin | None = None
    covers = "original"
    code = ""  # hold-out claims have a code, and a δ, of their own
    opaque = True
    assumptions = (
        "The test set is fresh: it influenced neither the model nor its preparation, and no other model was tried on "
        "it. Nobody can check that. `adlcert train` proves it instead.",
    )

    @property
    def pin(self) -> Pin | None:
        return self.model

    def recount(self, message: Bits, evidence: Evidence) -> Findings:
        assert evidence.given is not None
        Reader(message).finish()
        given, goal = evidence.given, require_cap(evidence.goal)
        counts = count_given(shifted(given, goal.shift), goal, evidence.sample, evidence)
        pin = Pin.of(given, counts.rows.answers, goal.unit(given.sample))
        return Findings(HoldOutProof(model=pin), counts, {}, goal)

    def on_unlabeled(self, findings: Findings, evidence: Evidence) -> Given:
        if evidence.given_on_unlabeled is None:
            raise NoProof("A list of predictions says nothing about other inputs, so its bound cannot be carried over.")
        return shifted(evidence.given_on_unlabeled, evidence.goal.shift)

    def decode(self, message: Bits, reference: State) -> State:
        raise NoProof("It covers your own model as it is. Deploy that.")

    def objections(self, found: Any) -> Iterator[str]:
        if self.model is None or not self.model.matches(found.model):
            what = "predictions are" if found.model.form == "predictions" else "model is"
            yield f"The {what} not the certificate's: the fingerprints differ."

    def summary(self) -> dict[str, Any]:
        return {"model_form": self.model and self.model.form}
