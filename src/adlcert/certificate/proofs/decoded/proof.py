"""Occam's bound for the network that the message decodes to."""

from collections.abc import Sequence
from typing import Literal

from adlcert.certificate.bits import Bits
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.proofs.base import Findings, Proof
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.state import State


class DecodedProof(Proof):
    kind: Literal["decoded"] = "decoded"
    covers = "decoded"
    code = "1"  # its messages start with 0 or 10

    def recount(self, message: Bits, evidence: Evidence, metrics: Sequence[Metric]) -> Findings:
        network = evidence.network(decode(message, evidence.reference))
        return Findings(self, evidence.tallies(network, evidence.sample, metrics), {"decoded": network})

    def decode(self, message: Bits, reference: State) -> State:
        return decode(message, reference)
