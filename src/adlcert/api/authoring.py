"""The path from the evidence to a certificate, whatever the method."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from adlcert.api.goals import with_positive
from adlcert.api.recording import Read
from adlcert.api.request import Request
from adlcert.api.results import Certificate
from adlcert.api.resuming import resumable
from adlcert.api.versions import versions
from adlcert.certificate.budget import Budget, budget_of
from adlcert.certificate.claim import issue
from adlcert.certificate.counting import Counts, shares
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import exact
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.guards.all import input_obstacles, network_obstacles
from adlcert.certificate.guards.instance import bits_to_pay, learned_values
from adlcert.certificate.proofs.base import Covered, Findings, NoProof
from adlcert.certificate.proofs.replay.preparation import parts_of
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.statements import flatters, statement_of
from adlcert.errors import InputError
from adlcert.methods.base import Method
from adlcert.methods.replay.method import ReplayMethod
from adlcert.methods.threshold import choose_shift, positives_obstacles
from adlcert.report.claims import HoldOut, Measured
from adlcert.report.progress import with_progress
from adlcert.report.statements import bound_in_words, observed_in_words, title

REFUTING_CHANCE = Fraction(1, 2000)  # that a test set refutes a true claim
COARSE = "The model's scores round too coarsely to hold a threshold. Use `holdout`, which applies one."
ANY_MODEL = "To certify this model as it is, give it a test set with `holdout`, or unlabeled inputs with `extend`."


def as_author(read: Read, request: Request, seed: int = 0) -> Read:
    """With a goal and a seed, and with the Python values of an instance paid for."""
    terms = read.evidence.terms.model_copy(update={"instance_bits": bits_to_pay(read.evidence)})
    goal = with_positive(request.goal(), request.positive, read.evidence.sample)
    return read._replace(evidence=replace(read.evidence, terms=terms, seed=int(seed), goal=goal))


def obstacles(method: Method, read: Read, request: Request) -> list[str]:
    """All that can be found before the work starts."""
    evidence = read.evidence
    if found := evidence.goal.obstacles(evidence.sample):
        return found
    role = method.proof.covers if evidence.unlabeled is None else "original"
    # Untrained code is tried with random weights, since a network of zeros passes every test.
    tried = builtin_reference(evidence.architecture.module) | {n: t for n, t in evidence.reference.items() if t.any()}
    if evidence.weights is not None:
        tried, role = evidence.weights, role if read.test is None else "original"
    elif role == "original":
        role = "decoded"  # the method objects to the missing weights
    networks = {} if evidence.builtin else {role: evidence.architecture.with_weights(tried, evidence.device)}
    if (of_the_model := [*learned_values(evidence), *network_obstacles(evidence, networks)]) and evidence.weights:
        of_the_model[-1] += f" {ANY_MODEL}"
    found = [*method.obstacles(evidence), *of_the_model]
    if request.min_sensitivity is not None:
        counted = parts_of(Recipe(**method.dials), evidence)[1] if isinstance(method, ReplayMethod) else evidence.sample
        budget = budget_of(request.delta, evidence.terms)
        found += positives_obstacles(counted, evidence.goal, budget, request.min_sensitivity)
    others = input_obstacles(evidence, method.proof, read.test)
    return found + [text for text in others if not any(earlier.startswith(text) for earlier in of_the_model)]


def certificate_by(
    method: Method,
    read: Read,
    request: Request,
    original_error: Measured | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Certificate:
    delta, evidence, wanted = float(request.delta), read.evidence, request.min_sensitivity
    budget = budget_of(delta, evidence.terms)
    with (
        with_progress(evidence, request.progress) as shown,
        resumable(shown, (method, delta, evidence.goal), request.resume, request.files()) as working,
    ):
        recorded = {"reading": read.options, "versions": versions(evidence.architecture.module)}
        try:
            proof, message = method.propose(working, budget)
            if wanted is not None:
                shift = choose_shift(proof, message, working, budget, float(wanted))
                working = replace(working, goal=replace(working.goal, shift=shift))
            claim, findings = issue(proof, message, working, delta, **recorded)
        except NoProof as error:
            raise InputError(str(error)) from None
        tested = {} if read.test is None else dict(_on_test(working, findings, read.test))
        if wanted is not None and any(each.name == "sensitivity" and each.bound < wanted for each in claim.statements):
            raise InputError(COARSE)
        if claim.covers in tested:
            _require_unrefuted(claim, tested[claim.covers])
    held = [_hold_out(role, counts, budget) for role, counts in tested.items()]
    return Certificate.of(
        claim, read, findings, arguments or vars(request), original_error=original_error, hold_outs=held
    )


def _on_test(evidence: Evidence, findings: Findings, test: Sample) -> Iterator[tuple[Covered, Counts]]:
    networks = dict(findings.networks)
    if evidence.weights is not None and "decoded" in networks:
        networks["original"] = networks.get("original") or evidence.network(evidence.weights)
    return ((role, evidence.count(network, test, findings.goal)) for role, network in networks.items())


def _hold_out(role: Covered, counts: Counts, budget: Budget) -> HoldOut:
    """Nothing was chosen by looking at the test set, so it pays for no bits."""
    pairs = zip(counts.statements, shares(counts.statements, Budget(budget.delta)), strict=True)
    statements = [statement_of(each, each.metric.value(each.tally.upper(share))) for each, share in pairs]
    return HoldOut(role, counts.mistakes, len(counts.sample), statements)


def _require_unrefuted(claim: Claim, test: Counts) -> None:
    claimed, classes = {(each.name, each.label): each for each in claim.statements}, test.sample.classes
    for found, budget in zip(test.statements, shares(test.statements, Budget(REFUTING_CHANCE)), strict=True):
        stated = claimed.get((found.metric.name, found.label))
        if stated and flatters(found, exact(stated.bound), at_best := found.metric.value(found.tally.lower(budget))):
            raise InputError(
                f"The test set refutes the claim, so no certificate is issued: the {claim.covers} network's "
                f"{title(stated, classes)} on it is {observed_in_words(statement_of(found, at_best))}, and the bound "
                f"would be {bound_in_words(stated)}. Either the training examples are not independent draws, as when "
                "several share a patient or a writer (see --group), or something was fitted to them unpaid, or the "
                "test set comes from another distribution."
            )
