"""The price of a claim: how much of δ is left for it."""

from dataclasses import dataclass
from fractions import Fraction

from adlcert.certificate.bits import natural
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
    paid = terms.extra_bits + terms.instance_bits + source_bits(terms) + network_bits(terms)
    return Budget(exact(delta)).split(terms.tried).pay(paid)


def source_bits(terms: Terms) -> int:
    return len(terms.constants) + int(terms.unsaved is not None)


def network_bits(terms: Terms) -> int:
    return 0 if terms.network is None else 1 + len(natural(terms.network.outputs - 1, 1))
