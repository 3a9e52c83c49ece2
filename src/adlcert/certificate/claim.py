"""From a message and the evidence to a claim, and from a claim back to a verdict."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from adlcert.certificate import fingerprints
from adlcert.certificate.bits import Bits, MessageError, from_hex, to_hex
from adlcert.certificate.file import Claim, Estimator, Fingerprints, Terms, Unlabeled, exact
from adlcert.certificate.mistakes import TOLERANCE, Tally, count_disagreements, count_mistakes
from adlcert.certificate.network import Batch, Inputs, Network
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.estimator.bound import estimator_bound, with_room
from adlcert.certificate.proofs.estimator.header import read_header
from adlcert.certificate.proofs.estimator.measure import LOSS_UNIT, Sampling, measure
from adlcert.certificate.proofs.estimator.symbols import FormError
from adlcert.certificate.state import State
from adlcert.certificate.tails import binomial_bound, least

AUTHORS_TOLERANCE = 2 * TOLERANCE  # twice the verifier's, so that rounding elsewhere cannot undo a claim


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that a claim is checked against. Of `architecture`, only the code is used, never the tensors."""

    architecture: Network
    reference: State
    examples: Iterable[Batch]
    weights: State | None = None
    unlabeled: Iterable[Inputs] | None = None
    device: str = "cpu"
    trial_inputs: Inputs | None = None  # on which to try the quicker memory layout
    total: Callable[[Tally], Tally] = lambda tally: tally  # adds up the tallies of processes that share the data

    def network(self, state: State) -> Network:
        network = self.architecture.with_weights(state, self.device)
        if self.trial_inputs is not None:
            network.keep_channels_last(self.trial_inputs)
        return network


@dataclass(frozen=True)
class Verdict:
    objections: list[str]  # empty when the claim holds
    recomputed: Claim | None = None  # by the verifier's own counts, if it came as far as counting


def proved_bound(
    mistakes: int, examples: int, bits: int, delta: float, terms: Terms, unlabeled: Unlabeled | None = None
) -> Fraction:
    share, paid = _price(bits, delta, terms)
    if unlabeled is None:
        return binomial_bound(mistakes, examples, share, paid)
    disagreement = binomial_bound(unlabeled.disagreements, unlabeled.examples, share / 2)
    return min(Fraction(1), binomial_bound(mistakes, examples, share / 2, paid) + disagreement)


def issue(
    message: Bits,
    evidence: Evidence,
    delta: float,
    terms: Terms,
    assumptions: Sequence[str],
    sampling: Sampling | None = None,
) -> Claim:
    """`sampling` goes with an estimator's message, and only with that."""
    return _measure(message, evidence, delta, terms, assumptions, AUTHORS_TOLERANCE, sampling)


def audit(claim: Claim, evidence: Evidence) -> Verdict:
    try:
        message = from_hex(claim.message, claim.bits)
        if objections := list(_objections_on_sight(claim, message, evidence)):
            return Verdict(objections)
        sampling = Sampling(claim.estimator.draws) if claim.estimator else None
        found = _measure(message, evidence, claim.delta, claim.terms, claim.assumptions, TOLERANCE, sampling)
    except MessageError as error:
        return Verdict([f"The message does not decode: {error}."])
    except FormError as error:
        return Verdict([f"The estimator does not cover this network: {error}."])
    return Verdict(list(_objections_on_recount(claim, found, message, evidence.reference)), found)


def foreign_reference(claim: Claim, reference: State) -> str | None:
    if claim.fingerprints.architecture != fingerprints.of_architecture(reference):
        return "The architecture is not the certificate's: its tensors have other names or shapes."
    if claim.fingerprints.reference != fingerprints.of_tensors(reference):
        made_with = {"zeros": "no reference", "builtin": "`--reference builtin`", "given": "`--reference` weights"}
        return f"The reference is not the certificate's, which was made with {made_with[claim.terms.reference]}."
    return None


def _price(bits: int, delta: float, terms: Terms) -> tuple[Fraction, int]:
    """This run's share of δ, and all the bits that it pays for."""
    return exact(delta) / terms.tried, bits + terms.extra_bits + (terms.unsaved is not None)


def bound_from(claim: Claim, message: Bits, reference: State) -> Fraction:
    """What a claim's numbers prove, whatever its `bound` says."""
    if claim.estimator is None:
        return proved_bound(claim.mistakes, claim.examples, claim.bits, claim.delta, claim.terms, claim.unlabeled)
    price = _price(claim.bits, claim.delta, claim.terms)
    return estimator_bound(read_header(message, reference), claim.estimator, claim.examples, *price)


def _estimate(message: Bits, evidence: Evidence, sampling: Sampling, tolerance: float) -> tuple[Tally, Estimator]:
    header, weights = read_header(message, evidence.reference), evidence.weights
    if weights is None:
        raise FormError("its weights were not given")
    states = weights, evidence.reference
    found = measure(header, evidence.network(weights), states, evidence.examples, sampling, tolerance)
    sample = evidence.total(found.mistakes)
    draws = sample.examples * sampling.draws
    mean = Fraction(evidence.total(Tally(0, found.loss, 0)).failures, LOSS_UNIT * draws)
    loss = with_room(mean, draws) if tolerance == AUTHORS_TOLERANCE else least(lambda ceiling: ceiling >= mean)
    return sample, Estimator(nats=found.nats, loss=float(loss), draws=sampling.draws)


def _measure(
    message: Bits,
    evidence: Evidence,
    delta: float,
    terms: Terms,
    assumptions: Sequence[str],
    tolerance: float,
    sampling: Sampling | None,
) -> Claim:
    unlabeled, estimator, about_original = None, None, {}
    if sampling is not None:
        sample, estimator = _estimate(message, evidence, sampling, tolerance)
    else:
        decoded = evidence.network(decode(message, evidence.reference))
        sample = evidence.total(count_mistakes(decoded, evidence.examples, tolerance))
        if evidence.weights is not None and evidence.unlabeled is not None:
            fresh = evidence.total(
                count_disagreements(decoded, evidence.network(evidence.weights), evidence.unlabeled, tolerance)
            )
            unlabeled = Unlabeled(examples=fresh.examples, disagreements=fresh.failures)
            about_original["unlabeled"] = fingerprints.of_examples(fresh.digest_sum)
    if evidence.weights is not None and (unlabeled or estimator):
        about_original["weights"] = fingerprints.of_tensors(evidence.weights)
    counted = Claim(
        covers="original" if about_original else "decoded",
        bound=1.0,
        delta=delta,
        examples=sample.examples,
        mistakes=sample.failures,
        bits=len(message),
        message=to_hex(message),
        unlabeled=unlabeled,
        estimator=estimator,
        terms=terms,
        assumptions=list(assumptions),
        fingerprints=Fingerprints(
            message=fingerprints.of_message(message),
            architecture=fingerprints.of_architecture(evidence.reference),
            reference=fingerprints.of_tensors(evidence.reference),
            examples=fingerprints.of_examples(sample.digest_sum),
            **about_original,
        ),
    )
    return counted.model_copy(update={"bound": float(bound_from(counted, message, evidence.reference))})


def _objections_on_sight(claim: Claim, message: Bits, evidence: Evidence) -> Iterator[str]:
    if claim.fingerprints.message != fingerprints.of_message(message):
        yield "The message was altered: it does not match its fingerprint."
    if foreign := foreign_reference(claim, evidence.reference):
        yield foreign


def _objections_on_recount(claim: Claim, found: Claim, message: Bits, reference: State) -> Iterator[str]:
    if claim.covers != found.covers or (claim.unlabeled is None) != (found.unlabeled is None):
        yield f"The certificate says that it covers the {claim.covers} network, and its contents say otherwise."
        return
    for field, what in [("examples", "data is"), ("weights", "weights are"), ("unlabeled", "unlabeled data is")]:
        if getattr(claim.fingerprints, field) != getattr(found.fingerprints, field):
            yield f"The {what} not the certificate's: the fingerprints differ."
    if claim.examples != found.examples:
        yield f"The certificate claims {claim.examples:,} examples; the data holds {found.examples:,}."
    if claim.mistakes < found.mistakes:
        yield f"The certificate claims {claim.mistakes:,} mistakes; the recount is {found.mistakes:,}."
    if (stated := claim.unlabeled) and (counted := found.unlabeled):
        if stated.examples != counted.examples:
            yield f"The certificate claims {stated.examples:,} unlabeled inputs; there are {counted.examples:,}."
        if stated.disagreements < counted.disagreements:
            yield f"It claims {stated.disagreements:,} disagreements; the recount is {counted.disagreements:,}."
    if (ceilings := claim.estimator) and (drawn := found.estimator):
        if ceilings.nats < drawn.nats:
            yield f"It claims {ceilings.nats} nats of information; the weights hold {drawn.nats}."
        if ceilings.loss < drawn.loss:
            yield f"It claims a mean loss of at most {ceilings.loss}; fresh draws give {drawn.loss}."
    # The file's own numbers must prove its bound, and so must the verifier's.
    own = bound_from(claim, message, reference) if claim.examples == found.examples else 0
    if exact(claim.bound) < (proved := max(own, exact(found.bound))):
        yield f"The certificate claims a bound of {claim.bound}; its counts and bits prove only {float(proved)}."
