"""From a proof and the evidence to a claim, and from a claim back to a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from adlcert.certificate import fingerprints
from adlcert.certificate.assumptions import assumptions
from adlcert.certificate.bits import Bits, MessageError, from_hex, to_hex
from adlcert.certificate.budget import budget_of
from adlcert.certificate.choices import label_key, write_choices
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import exact
from adlcert.certificate.formats import v2
from adlcert.certificate.formats.files import FORMATS
from adlcert.certificate.formats.v2 import Claim, ReadingOptions, Statement
from adlcert.certificate.guards.all import input_obstacles, network_obstacles
from adlcert.certificate.metrics.base import Metric, Tally
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.state import State
from adlcert.errors import ClaimRejected, refuse


def issue(
    proof: Proof, own: Bits, evidence: Evidence, delta: float, metrics: Sequence[Metric] = (ERROR,), **recorded: Any
) -> tuple[Claim, Findings]:
    """`own` is the proof's message; its numbers are counted here. The caller has run `input_obstacles` already."""
    evidence = replace(evidence, seed=evidence.seed or 0)
    message = v2.write_message(metrics, proof, own, _choices(proof, evidence))
    stated = {"delta": delta, "bits": len(message), "message": to_hex(message), "terms": evidence.terms, **recorded}
    draft = Claim.model_construct(None, covers=proof.covers, proof=proof, **stated)
    counted, findings = _recount(draft, evidence)
    refuse(network_obstacles(evidence, findings.networks))
    digests = _network_fingerprints(draft, evidence.reference) | _data_fingerprints(draft, evidence)
    assumed = assumptions(evidence, proof, draft.reading)
    return Claim.model_validate(dict(counted) | {"fingerprints": digests, "assumptions": assumed}), findings


def audit(claim: Claim, evidence: Evidence, reading: ReadingOptions | None = None) -> tuple[Claim, Findings]:
    """The claim by the verifier's own counts, or `ClaimRejected`. The cheap objections come first."""
    evidence = replace(evidence, terms=claim.terms, seed=None)
    try:
        _reject(_objections_on_sight(claim, evidence))
        _reject(_misstated(claim.reading, reading, evidence) if reading and claim.format > 1 else ())
        _reject(input_obstacles(evidence, claim.proof))
        counted, findings = _recount(claim, evidence)
        _reject(_objections_on_recount(claim, counted, evidence.reference))
    except MessageError as error:
        raise ClaimRejected([f"The message does not decode: {error}."]) from None
    except NoProof as error:
        raise ClaimRejected([str(error)]) from None
    _reject(network_obstacles(evidence, findings.networks))
    return counted, findings


def message_of(claim: Claim) -> tuple[list[Metric], Bits]:
    """The metrics, and the proof's own message."""
    return FORMATS[claim.format].read_message(from_hex(claim.message, claim.bits), claim.proof)


def proved_bounds(claim: Claim, tallies: Sequence[Tally], shapes: State) -> list[Fraction]:
    """What these counts and the numbers of the claim's proof prove, whatever its `bound` says."""
    metrics, own = message_of(claim)
    budget = budget_of(claim.delta, claim.terms).pay(claim.bits).split(len(metrics))
    return [claim.proof.bound(own, shapes, *pair, budget) for pair in zip(metrics, tallies, strict=True)]


def foreign_network(claim: Claim, reference: State) -> list[str]:
    """Why the message would not name the author's network here."""
    found = _network_fingerprints(claim, reference)
    if claim.fingerprints.get("message") != found["message"]:
        return ["The message was altered: it does not match its fingerprint."]
    if claim.fingerprints.get("architecture") != found["architecture"]:
        return ["The architecture is not the certificate's: its tensors have other names or shapes."]
    if claim.fingerprints.get("reference") != found["reference"]:
        made_with = {"zeros": "no reference", "builtin": "`--reference builtin`", "given": "`--reference` weights"}
        return [f"The reference is not the certificate's, which was made with {made_with[claim.terms.reference]}."]
    return []


def covers_weights(claim: Claim, weights: State, built: State) -> bool:
    """For a claim whose message does not spell them out. `built` holds the tensors as the code builds them."""
    if not claim.proof.builds and claim.fingerprints.get("architecture") != fingerprints.of_architecture(weights):
        return False
    if "weights" in claim.proof.needs:
        return claim.fingerprints.get("weights") == fingerprints.of_tensors(weights)
    return claim.proof.names(weights, claim.terms, built)


def _recount(claim: Claim, evidence: Evidence) -> tuple[Claim, Findings]:
    """From the bits that are written, for the author as for the verifier."""
    metrics, own = message_of(claim)
    findings = claim.proof.recount(own, evidence, metrics)
    counted = claim.model_copy(update={"proof": findings.proof})
    bounds = proved_bounds(counted, findings.tallies, evidence.reference)
    first, *further = (Statement(bound=float(b), **t._asdict()) for b, t in zip(bounds, findings.tallies, strict=True))
    return counted.model_copy(update=dict(first) | {"further": further}), findings


def _misstated(stated: ReadingOptions, found: ReadingOptions, evidence: Evidence) -> Iterator[str]:
    """`predict` goes by the file. An auditor may have other names for things, but not the same ones elsewhere."""

    def moved(theirs: Sequence[str], ours: Sequence[str]) -> bool:
        places = {name: place for place, name in enumerate(ours)}
        return len(theirs) != len(ours) or any(places.get(name, place) != place for place, name in enumerate(theirs))

    classes = evidence.sample.classes
    if moved([*map(label_key, stated.classes or map(str, range(len(classes))))], [*map(label_key, classes)]):
        yield "The certificate misstates the classes."
    if stated.columns and found.columns and moved(stated.columns, found.columns):
        yield "The certificate misstates the order of the columns."
    if stated.outputs not in (None, found.outputs) or {stated.day_first, found.day_first} == {False, True}:
        yield "The certificate misstates what the model returns, or how dates are written."


def _choices(proof: Proof, evidence: Evidence) -> Bits:
    # A pretrained reference has its own order of classes. But under training, each order holds out other examples.
    return write_choices(evidence.sample, order_is_given=evidence.terms.pretrained and not proof.trains)


def _network_fingerprints(claim: Claim, reference: State) -> dict[str, str]:
    return {
        "message": fingerprints.of_message(from_hex(claim.message, claim.bits)),
        "architecture": fingerprints.of_architecture(reference),
        "reference": FORMATS[claim.format].reference_fingerprint(reference, claim.terms),
    }


def _data_fingerprints(claim: Claim, evidence: Evidence) -> dict[str, str]:
    of_examples = FORMATS[claim.format].examples_fingerprint
    found = {"examples": of_examples(evidence.sample, labelled=True)}
    if "weights" in claim.proof.needs:
        found["weights"] = fingerprints.of_tensors(evidence.weights or {})
    if "unlabeled" in claim.proof.needs:
        found["unlabeled"] = of_examples(evidence.unlabeled, labelled=False)
    return found


def _objections_on_sight(claim: Claim, evidence: Evidence) -> Iterator[str]:
    if foreign := foreign_network(claim, evidence.reference):
        yield from foreign
        return
    found = _data_fingerprints(claim, evidence)
    if claim.covers != claim.proof.covers:
        yield f"The certificate says that it covers the {claim.covers} network, and its contents say otherwise."
        return
    if claim.fingerprints.keys() != {"message", "architecture", "reference", *found}:
        yield "The certificate's fingerprints are not those that its kind of proof has."
        return
    what = {"examples": "data is", "weights": "weights are", "unlabeled": "unlabeled data is"}
    for name, digest in found.items():
        if claim.fingerprints.get(name) != digest:
            yield f"The {what[name]} not the certificate's: the fingerprints differ."
    if not FORMATS[claim.format].states_choices(from_hex(claim.message, claim.bits), _choices(claim.proof, evidence)):
        yield "The message does not pay for this order of the classes, or for these dropped columns."
    if len(claim.statements) != len(message_of(claim)[0]):
        yield "The certificate does not make one statement for each metric of its message."


def _objections_on_recount(claim: Claim, counted: Claim, shapes: State) -> Iterator[str]:
    objections = list(claim.proof.objections(counted.proof))
    for stated, found in zip(claim.statements, counted.statements, strict=True):
        if stated.examples != found.examples:
            objections.append(f"The certificate claims {stated.examples:,} examples; {found.examples:,} count.")
        if stated.mistakes < found.mistakes:
            objections.append(
                f"The certificate claims {stated.mistakes:,} mistakes; the recount is {found.mistakes:,}."
            )
    yield from objections
    if not objections:  # the stated numbers are now known to be true ceilings, and they must prove the bound
        tallies = [Tally(stated.examples, stated.mistakes) for stated in claim.statements]
        for stated, proved in zip(claim.statements, proved_bounds(claim, tallies, shapes), strict=True):
            if exact(stated.bound) < proved:
                yield f"It claims a bound of {stated.bound}; its counts and bits prove only {float(proved)}."


def _reject(objections: Iterable[str]) -> None:
    if found := list(objections):
        raise ClaimRejected(found)
