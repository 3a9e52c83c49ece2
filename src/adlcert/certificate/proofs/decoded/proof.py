"""Occam's bound for the network that the message decodes to."""

from typing import Literal

from adlcert.certificate.bits import Bits
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.base import Findings, Proof, require_cap, with_threshold
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.state import State


class DecodedProof(Proof):
    kind: Literal["decoded"] = "decoded"
    covers = "decoded"
    code = "1"  # its messages start with 0, 10 or 110

    def recount(self, message: Bits, evidence: Evidence) -> Findings:
        goal = require_cap(evidence.goal)
        network = evidence.network(with_threshold(decode(message, evidence.reference), goal.shift))
        return Findings(self, evidence.count(network, evidence.sample, goal), {"decoded": network}, goal)

    def decode(self, message: Bits, reference: State) -> State:
        return decode(message, reference)
