"""What every method provides."""

from typing import Protocol

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.base import Proof


class Method(Protocol):
    """Its fields are its dials. `budget` is what the author's terms leave for the message."""

    @property
    def proof(self) -> type[Proof]:
        """The kind that its message belongs to."""

    def obstacles(self, evidence: Evidence) -> list[str]: ...

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        """A proof whose numbers the core will count, and its message."""
