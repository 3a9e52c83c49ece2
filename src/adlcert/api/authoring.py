"""The path from the evidence to a certificate, whatever the method."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from scipy.special import bdtrc

from adlcert.api.reading import Read
from adlcert.api.request import Request
from adlcert.api.results import Certificate
from adlcert.api.resuming import resumable
from adlcert.api.versions import versions
from adlcert.certificate.budget import Budget, budget_of
from adlcert.certificate.claim import issue
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.guards.all import input_obstacles, network_obstacles
from adlcert.certificate.guards.instance import bits_to_pay
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.base import Covered, NoProof
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError
from adlcert.methods.base import Method
from adlcert.report.claims import HoldOut, Measured
from adlcert.report.document import percent_up
from adlcert.report.progress import with_progress

REFUTING_CHANCE = 5e-4  # that a test set refutes a true claim


def as_author(read: Read, seed: int) -> Read:
    """With a seed, and with the Python values of an instance paid for."""
    terms = read.evidence.terms.model_copy(update={"instance_bits": bits_to_pay(read.evidence)})
    return read._replace(evidence=replace(read.evidence, terms=terms, seed=int(seed)))


def obstacles(method: Method, read: Read) -> list[str]:
    """All that can be found before the work starts."""
    evidence, role = read.evidence, method.proof.covers
    # Untrained code is tried with random weights, since a network of zeros passes every test.
    tried = builtin_reference(evidence.architecture.module) | {n: t for n, t in evidence.reference.items() if t.any()}
    if evidence.weights is not None:
        tried, role = evidence.weights, role if read.test is None else "original"
    elif role == "original":
        role = "decoded"  # the method objects to the missing weights
    networks = {} if evidence.builtin else {role: evidence.architecture.with_weights(tried, evidence.device)}
    return [
        *method.obstacles(evidence),
        *network_obstacles(evidence, networks),
        *input_obstacles(evidence, method.proof, read.test),
    ]


def certificate_by(method: Method, read: Read, request: Request, original_error: Measured | None = None) -> Certificate:
    delta, evidence = float(request.delta), read.evidence
    budget = budget_of(delta, evidence.terms)
    with (
        with_progress(evidence, request.progress) as shown,
        resumable(shown, (method, delta), request.resume, request.files()) as working,
    ):
        recorded = {"reading": read.options, "versions": versions(evidence.architecture.module)}
        try:
            proof, message = method.propose(working, budget)
            claim, findings = issue(proof, message, working, delta, [ERROR], **recorded)
        except NoProof as error:
            raise InputError(str(error)) from None
        held = [] if read.test is None else list(_hold_outs(working, findings.networks, read.test, budget))
    for found in held:
        _require_unrefuted(claim, found)
    return Certificate.of(claim, read, findings, vars(request), original_error=original_error, hold_outs=held)


def _hold_outs(
    evidence: Evidence, networks: Mapping[Covered, Network], test: Sample, budget: Budget
) -> Iterator[HoldOut]:
    networks = dict(networks)
    if evidence.weights is not None and "decoded" in networks:
        networks["original"] = networks.get("original") or evidence.network(evidence.weights)
    for role, network in networks.items():
        (tally,) = evidence.tallies(network, test, [ERROR])
        # Nothing was chosen by looking at the test set, so it pays for no bits.
        yield HoldOut(role, tally.mistakes, tally.examples, float(ERROR.bound(tally, Budget(budget.delta))))


def _require_unrefuted(claim: Claim, test: HoldOut) -> None:
    if test.network == claim.covers and bdtrc(test.mistakes - 1, test.examples, claim.bound) < REFUTING_CHANCE:
        raise InputError(
            f"The test set refutes the claim, so no certificate is issued: the {test.network} network is wrong on "
            f"{test.mistakes / test.examples:.2%} of it, and the bound would be {percent_up(claim.bound)}. Either the "
            "training examples are not independent draws, as when several share a patient or a writer, or something "
            "was fitted to them unpaid, or the test set comes from another distribution."
        )
