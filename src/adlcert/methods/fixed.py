"""The method for a proof that leaves nothing to search for."""

from dataclasses import dataclass

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.base import Proof


@dataclass(frozen=True)
class FixedMethod:
    draft: Proof
    message: Bits

    @property
    def proof(self) -> type[Proof]:
        return type(self.draft.base)

    def obstacles(self, evidence: Evidence) -> list[str]:
        return []

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        return self.draft, self.message
