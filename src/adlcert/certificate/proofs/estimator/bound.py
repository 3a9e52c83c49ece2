"""What the estimator's numbers prove, in ball arithmetic."""

from fractions import Fraction

from flint import arb, ctx

from adlcert.certificate.file import Estimator, exact
from adlcert.certificate.proofs.estimator.header import Header
from adlcert.certificate.tails import PRECISION, ball, kl_bound, least, relative_entropy

FOR_SAMPLING = Fraction(1, 2**10)  # of δ
FOR_ONE_VERIFICATION = Fraction(1, 2**40)  # of δ, so the share above pays for 2³⁰ attempts to pass
HONEST_BITS = 31  # an honest claim fails a verification with probability at most 2·2⁻³¹


def estimator_bound(header: Header, stated: Estimator, examples: int, delta: Fraction, bits: int) -> Fraction:
    with ctx.workprec(PRECISION):
        draws = examples * stated.draws
        expected = kl_bound(exact(stated.loss), -ball(delta * FOR_ONE_VERIFICATION).log() / draws)
        confidence = (2 * arb(examples).sqrt() / ball(delta * (1 - FOR_SAMPLING))).log()
        true = kl_bound(expected, (ball(exact(stated.nats)) + bits * arb(2).log() + confidence) / examples)
        # The least expected loss at an input that the network gets wrong: by Cantelli's argument, or Φ(t).
        t = ball(Fraction(header.threshold, 16))
        at_a_mistake = t**2 / (1 + t**2) if header.output else (-t / arb(2).sqrt()).erfc() / 2
        return least(lambda bound: bool(ball(bound) * at_a_mistake >= ball(true)))


def with_room(loss: Fraction, draws: int) -> Fraction:
    """A mean loss that as many fresh draws will almost surely stay below. No claim's truth rests on this."""
    with ctx.workprec(PRECISION):
        rate = HONEST_BITS * arb(2).log() / draws
        expected = kl_bound(loss, rate)
        return least(lambda mean: mean > expected and bool(relative_entropy(mean, expected) >= rate))
