"""What the estimator's numbers prove, in ball arithmetic."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, Any, Literal

from flint import arb, ctx
from pydantic import Field

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import Counted
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Share, exact
from adlcert.certificate.goal import PLAIN
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.proofs.estimator.header import read_header
from adlcert.certificate.proofs.estimator.measure import measure
from adlcert.certificate.proofs.estimator.symbols import FormError
from adlcert.certificate.state import State
from adlcert.certificate.tails import PRECISION, ball, kl_bound, least, relative_entropy

FOR_SAMPLING = Fraction(1, 2**10)  # of δ
FOR_ONE_VERIFICATION = Fraction(1, 2**40)  # of δ, so the share above pays for 2³⁰ attempts to pass
HONEST_BITS = 31  # an honest claim fails a verification with probability at most 2·2⁻³¹
ERROR_ALONE = "The estimator bounds the plain error alone, without groups. `holdout` serves every metric."


class EstimatorProof(Proof):
    """Ceilings on what a verifier will find."""

    kind: Literal["estimator"] = "estimator"
    nats: Annotated[float, Field(ge=0)]
    loss: Share
    draws: Annotated[int, Field(ge=1, le=2**12)]  # for each example
    covers = "original"
    code = "11"  # its messages start with 11
    uses_initial_weights = True

    def needed(self) -> tuple[str, ...]:
        return ("weights",)

    def recount(self, message: Bits, evidence: Evidence) -> Findings:
        assert evidence.weights is not None
        if evidence.goal != PLAIN or evidence.sample.groups is not None:
            raise NoProof(ERROR_ALONE)
        network = evidence.architecture.with_weights(evidence.weights, evidence.device)
        try:
            found = measure(read_header(message, evidence.reference), network, evidence, self.draws)
        except FormError as error:
            raise NoProof(f"The estimator does not cover this network: {error}.") from None
        draws = len(evidence.sample) * self.draws
        loss = with_room(found.loss, draws) if evidence.by_author else least(lambda ceiling: ceiling >= found.loss)
        counted = EstimatorProof(nats=found.nats, loss=float(loss), draws=self.draws)
        return Findings(counted, evidence.count(network, evidence.sample, PLAIN), {"original": network}, PLAIN)

    def decode(self, message: Bits, reference: State) -> State:
        raise NoProof("It was made with --method estimator, and covers your own weights as they are. Deploy those.")

    def bound(self, message: Bits, shapes: State, counted: Counted, budget: Budget) -> Fraction:
        header, examples = read_header(message, shapes), counted.tally.examples
        with ctx.workprec(PRECISION):
            rate = -ball(budget.delta * FOR_ONE_VERIFICATION).log() / (examples * self.draws)
            confidence = (2 * arb(examples).sqrt() / ball(budget.delta * (1 - FOR_SAMPLING))).log()
            information = ball(exact(self.nats)) + budget.bits * arb(2).log() + confidence
            true = kl_bound(kl_bound(exact(self.loss), rate), information / examples)
            # The least expected loss at an input that the network gets wrong: by Cantelli's argument, or Φ(t).
            t = ball(Fraction(header.threshold, 16))
            at_a_mistake = t**2 / (1 + t**2) if header.output else (-t / arb(2).sqrt()).erfc() / 2
            return least(lambda bound: bool(ball(bound) * at_a_mistake >= ball(true)))

    def objections(self, found: Any) -> Iterator[str]:
        if self.nats < found.nats:
            yield f"It claims {self.nats} nats of information; the weights hold {found.nats}."
        if self.loss < found.loss:
            yield f"It claims a mean loss of at most {self.loss}; fresh draws give {found.loss}."

    def summary(self) -> dict[str, Any]:
        return {"estimator": self.model_dump(exclude={"kind"})}


def with_room(loss: Fraction, draws: int) -> Fraction:
    """A mean loss that as many fresh draws will almost surely stay below. No claim's truth rests on this."""
    with ctx.workprec(PRECISION):
        rate = HONEST_BITS * arb(2).log() / draws
        expected = kl_bound(loss, rate)
        return least(lambda mean: mean > expected and bool(relative_entropy(mean, expected) >= rate))
