"""Format 1, which is read for ever. Its messages have no prefix, and its only metric is the error."""

from typing import Any

from adlcert.certificate import fingerprints
from adlcert.certificate.bits import Bits, MessageError
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.goal import PLAIN, Goal
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.decoded.message import ESTIMATOR
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

KINDS = {"unlabeled": "disagreement", "estimator": "estimator"}  # by the key that holds their numbers
LATER_KEYS = {
    "proof",
    "metrics",
    "groups",
    "reading",
    "versions",
    "constants",
    "instance_bits",
    "kind",
    "inner",
    "other",
    "network",
}


def read(fields: dict[str, Any]) -> Claim:
    if later := LATER_KEYS & {key for part in (fields, *fields.values()) if isinstance(part, dict) for key in part}:
        raise ValueError(f"format 1 has no key {min(later)}")
    fields, proof = _without_nulls(fields), {"kind": "decoded"}
    for key, kind in KINDS.items():
        if isinstance(fields.get(key), dict) and proof["kind"] == "decoded":
            proof = fields.pop(key) | {"kind": kind} | ({"inner": proof} if key == "unlabeled" else {})
    if isinstance(fields.get("fingerprints"), dict):
        fields["fingerprints"] = _without_nulls(fields["fingerprints"])
    claim = Claim.model_validate(fields | {"proof": proof})
    pretrained = claim.terms.pretrained and claim.terms.reference == "given"  # format 1 recorded the bare option
    return claim.model_copy(update={"terms": claim.terms.model_copy(update={"pretrained": pretrained})})


def read_message(message: Bits, proof: Proof) -> tuple[Goal, Bits]:
    if message.startswith(ESTIMATOR) and not isinstance(proof, EstimatorProof):  # as a narrow network's does
        raise MessageError("it describes an estimator, not a network")
    return PLAIN, message


def states_choices(message: Bits, proof: Proof, choices: Bits) -> bool:
    """The file records no reading options: the verifier gives their own."""
    return True


def examples_fingerprint(sample: Sample, labelled: bool) -> str:
    """Of the inputs as the network gets them. Digests are added as numbers, so their order does not matter."""
    batches = (fingerprints.example_digests(x, y if labelled else None) for x, y in sample.batches())
    return format(sum(int.from_bytes(digest) for batch in batches for digest in batch) % 2**256, "064x")


def reference_fingerprint(reference: State, terms: Terms) -> str:
    return fingerprints.of_tensors(reference)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
