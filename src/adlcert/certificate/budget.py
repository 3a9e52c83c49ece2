"""The price of a claim: how much of δ is left for it."""

from dataclasses import dataclass
from fractions import Fraction

from adlcert.certificate.fields import Terms, exact


@dataclass(frozen=True)
class Budget:
    """A statement may fail with probability delta / 2**bits."""

    delta: Fraction
    bits: int = 0

    def split(self, ways: int) -> "Budget":
        return Budget(self.delta / ways, self.bits)

    def pay(self, bits: int) -> "Budget":
        return Budget(self.delta, self.bits + bits)


def budget_of(delta: float, terms: Terms) -> Budget:
    """What is left after the author's choices, and before the message."""
    sources = len(terms.constants) + int(terms.unsaved is not None)
    return Budget(exact(delta)).split(terms.tried).pay(terms.extra_bits + terms.instance_bits + sources)
