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
from adlcert.certificate.counting import Counted, shares
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats import v2
from adlcert.certificate.formats.files import FORMATS
from adlcert.certificate.formats.v2 import Claim, ReadingOptions
from adlcert.certificate.goal import Goal
from adlcert.certificate.guards.all import input_obstacles, network_obstacles
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.state import State
from adlcert.certificate.statements import as_stated, miscounts, overclaims, statement_of
from adlcert.errors import ClaimRejected, refuse


def issue(proof: Proof, own: Bits, evidence: Evidence, delta: float, **recorded: Any) -> tuple[Claim, Findings]:
    """`own` is the proof's message; its numbers are counted here. The caller has run `input_obstacles` already."""
    evidence = replace(evidence, seed=evidence.seed or 0)
    message = message_for(proof, own, evidence)
    stated = {"delta": delta, "bits": len(message), "message": to_hex(message), "terms": evidence.terms, **recorded}
    draft = Claim.model_construct(None, covers=proof.covers, proof=proof, **stated)
    counted, findings = _recount(draft, evidence, [metric.name for metric in evidence.goal.asked])
    refuse(network_obstacles(replace(evidence, goal=findings.goal), findings.networks))
    digests = _network_fingerprints(draft, evidence.reference) | _data_fingerprints(draft, evidence)
    assumed = assumptions(evidence, proof.base, draft.reading)
    return Claim.model_validate(dict(counted) | {"fingerprints": digests, "assumptions": assumed}), findings


def audit(claim: Claim, evidence: Evidence, reading: ReadingOptions | None = None) -> tuple[Claim, Findings]:
    """The claim by the verifier's own counts, or `ClaimRejected`. The cheap objections come first."""
    try:
        evidence = replace(evidence, terms=claim.terms, seed=None, goal=message_of(claim)[0])
        _reject(_objections_on_sight(claim, evidence))
        _reject(_misstated(claim.reading, reading, evidence) if reading and claim.format > 1 else ())
        _reject(input_obstacles(evidence, claim.proof.base))
        counted, findings = _recount(claim, evidence, [stated.name for stated in claim.statements])
        _reject(_objections_on_recount(claim, counted, findings.counts.statements, evidence.reference))
    except MessageError as error:
        raise ClaimRejected([f"The message does not decode: {error}."]) from None
    except NoProof as error:
        raise ClaimRejected([str(error)]) from None
    _reject(network_obstacles(replace(evidence, goal=findings.goal), findings.networks))
    return counted, findings


def message_for(proof: Proof, own: Bits, evidence: Evidence) -> Bits:
    return v2.write_message(evidence.goal, proof, own, _choices(proof.base, evidence))


def message_of(claim: Claim) -> tuple[Goal, Bits]:
    """The goal, and the proof's own message."""
    return FORMATS[claim.format].read_message(from_hex(claim.message, claim.bits), claim.proof)


def proved_bounds(claim: Claim, statements: Sequence[Counted], shapes: State) -> list[Fraction]:
    """What these counts and the numbers of the claim's proof prove, whatever its `bound` says."""
    own, budgets = message_of(claim)[1], shares(statements, budget_of(claim.delta, claim.terms).pay(claim.bits))
    return [claim.proof.bound(own, shapes, *pair) for pair in zip(statements, budgets, strict=True)]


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


def foreign_data(claim: Claim, evidence: Evidence) -> list[str]:
    is_same = claim.fingerprints.get("examples") == FORMATS[claim.format].examples_fingerprint(evidence.sample, True)
    return [] if is_same else ["The data is not the certificate's: the fingerprints differ."]


def covers_weights(claim: Claim, weights: State, built: State) -> bool:
    """For a claim whose message does not spell them out. `built` holds the tensors as the code builds them."""
    if not claim.proof.base.builds and claim.fingerprints.get("architecture") != fingerprints.of_architecture(weights):
        return False
    if "weights" in claim.proof.needed():
        return claim.fingerprints.get("weights") == fingerprints.of_tensors(weights)
    return claim.proof.base.names(weights, claim.terms, built)


def _recount(claim: Claim, evidence: Evidence, order: list[str]) -> tuple[Claim, Findings]:
    """From the bits that are written, for the author as for the verifier. `order` is that of the metrics' names."""
    goal, own = message_of(claim)
    findings, places = claim.proof.recount(own, replace(evidence, goal=goal)), {n: order.index(n) for n in set(order)}
    found = sorted(findings.counts.statements, key=lambda counted: places.get(counted.metric.name, len(order)))
    findings = replace(findings, counts=(counts := replace(findings.counts, statements=found)))
    counted = claim.model_copy(update={"proof": findings.proof})
    statements = list(map(statement_of, found, proved_bounds(counted, found, evidence.reference)))
    totals = {"examples": len(counts.sample), "mistakes": counts.mistakes, "groups": counts.sample.group_count}
    is_plain = [statement.name for statement in statements] == ["error"] and counts.sample.groups is None
    listed = {"bound": statements[0].bound, "metrics": None if is_plain else statements}
    return counted.model_copy(update=totals | listed), findings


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
    is_same = (stated.outputs or "scores") == (found.outputs or "scores")  # as `export` reads an absent one
    if not is_same or {stated.day_first, found.day_first} == {False, True}:
        yield "The certificate misstates what the model returns, or how dates are written."
    if bool(stated.preprocess) != bool(found.preprocess):
        yield "The certificate misstates whether the inputs are preprocessed."


def _choices(proof: Proof, evidence: Evidence) -> Bits:
    if proof.opaque:  # they are part of the model, which was fixed beforehand
        return ""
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
    if "weights" in claim.proof.needed():
        found["weights"] = fingerprints.of_tensors(evidence.weights or {})
    if "unlabeled" in claim.proof.needed():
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
    message, choices = from_hex(claim.message, claim.bits), _choices(claim.proof.base, evidence)
    if not FORMATS[claim.format].states_choices(message, claim.proof, choices):
        yield "The message does not pay for this order of the classes, or for these dropped columns."


def _objections_on_recount(claim: Claim, counted: Claim, found: list[Counted], shapes: State) -> Iterator[str]:
    objections = list(claim.proof.objections(counted.proof))
    if claim.examples != counted.examples:
        objections.append(f"The certificate claims {claim.examples:,} examples; {counted.examples:,} count.")
    if claim.groups != counted.groups:
        objections.append(f"The certificate claims {claim.groups or 0:,} groups; {counted.groups or 0:,} count.")
    if (claim.mistakes or 0) < (counted.mistakes or 0):
        objections.append(
            f"The certificate claims {claim.mistakes or 0:,} mistakes; the recount is {counted.mistakes:,}."
        )
    yield from (objections := objections or list(miscounts(claim.statements, counted.statements, found)))
    if not objections:  # the stated numbers are now known to be true ceilings, and they must prove the bound
        stated = list(map(as_stated, found, claim.statements))
        yield from overclaims(claim.statements, found, proved_bounds(claim, stated, shapes))


def _reject(objections: Iterable[str]) -> None:
    if found := list(objections):
        raise ClaimRejected(found)
