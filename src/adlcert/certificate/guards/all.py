"""Every guard, assembled once for authors and verifiers alike."""

from collections.abc import Iterator, Mapping

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.guards.data import overlap_obstacles, sample_obstacles
from adlcert.certificate.guards.deployed import has_unchecked_predict, not_deployed
from adlcert.certificate.guards.instance import learned_values
from adlcert.certificate.guards.model import impure, unowned_state
from adlcert.certificate.guards.reference import reference_obstacles
from adlcert.certificate.network import Network
from adlcert.certificate.processes import require_alike
from adlcert.certificate.proofs.base import Covered, Proof
from adlcert.certificate.sample import Sample


def input_obstacles(evidence: Evidence, proof: Proof | type[Proof], test: Sample | None = None) -> Iterator[str]:
    """Those that can be found before anything is counted. `proof` is the one that the message belongs to."""
    sample, repeats = evidence.sample, evidence.terms.repeats
    require_alike(evidence.processes, sample)
    yield from evidence.goal.obstacles(sample)
    yield from learned_values(evidence)
    yield from reference_obstacles(evidence, evidence.weights if proof.uses_initial_weights else None)
    yield from sample_obstacles(sample, "data", repeats=repeats)
    for what, other in [("unlabeled data", evidence.unlabeled), ("test data", test)]:
        if other is not None:
            yield from sample_obstacles(other, what, repeats=repeats, labelled=other is test)
            yield from overlap_obstacles(sample, other, what, repeats=repeats)
    for given in evidence.given, evidence.other:
        if given is not None and (network := given.network) is not None:
            # It may hold anything that was learned, but must be a function of one input, and what the user runs.
            own = Evidence(architecture=network, reference={}, sample=given.sample, origin=given.origin, weights={})
            unit = evidence.goal.unit(sample)
            faults = list(impure(network, given.sample, network.module, unit))
            yield from faults or not_deployed(network, own, "original", unit)
            evidence.results["predict", given is evidence.other] = not has_unchecked_predict(own, "original")


def network_obstacles(evidence: Evidence, networks: Mapping[Covered, Network]) -> list[str]:
    """Each must be a function of one input and of its own tensors, and be what the user would run."""
    found: list[str] = []
    # An array that an auditor's instance reaches is in its code, or else among the values that `learned_values` reads.
    trusted_code = evidence.origin.instance is None or not evidence.by_author
    unit = evidence.goal.unit(evidence.sample)
    for role, network in networks.items():
        faults = [
            *unowned_state(network, evidence.sample, trusted_code=trusted_code),
            *impure(network, evidence.sample, evidence.architecture.module, unit),
        ]
        found += faults or not_deployed(network, evidence, role, unit)
    return list(dict.fromkeys(found))
