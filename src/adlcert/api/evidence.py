"""What `certify` and `verify` both hand to the trusted core, and the guards that both run on its networks."""

from collections.abc import Iterator

from adlcert.api.subject import Subject
from adlcert.certificate.bits import from_hex
from adlcert.certificate.claim import Evidence
from adlcert.certificate.file import Claim
from adlcert.certificate.guards.model import impure, unowned_state
from adlcert.certificate.network import Batch
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.sample import Progress, Sample


def evidence_for(
    subject: Subject,
    unlabeled: Sample | None,
    device: str,
    processes: Processes,
    progress: Progress,
    estimating: bool = False,
) -> Evidence:
    def batches(sample: Sample, doing: str) -> Iterator[Batch]:
        share, done = processes.shard(sample), 0
        for inputs, labels in share.batches():
            yield inputs, labels
            progress(doing, (done := done + len(labels)) / len(share), None)

    return Evidence(
        architecture=subject.architecture,
        reference=subject.reference.state,
        examples=batches(subject.sample, "Sampling the estimator" if estimating else "Counting mistakes"),
        weights=subject.weights if estimating or unlabeled is not None else None,
        unlabeled=None if unlabeled is None else (x for x, _ in batches(unlabeled, "Counting disagreements")),
        device=device,
        trial_inputs=None if estimating else next(subject.sample.batches(2))[0],
        total=processes.total,
    )


def impurities(claim: Claim, evidence: Evidence, sample: Sample) -> list[str]:
    """Each network that a claim speaks of must be a function of one input and of its own tensors."""
    found = []
    decoded = None if claim.estimator else decode(from_hex(claim.message, claim.bits), evidence.reference)
    for state in (decoded, evidence.weights):
        if state is not None:
            network = evidence.network(state)
            found += [*unowned_state(network, sample, trusted_code=True), *impure(network, sample)]
    return list(dict.fromkeys(found))
