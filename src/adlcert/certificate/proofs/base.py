"""What every proof provides."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Strict, Terms
from adlcert.certificate.metrics.base import Metric, Tally
from adlcert.certificate.network import Network
from adlcert.certificate.state import State

Covered = Literal["decoded", "original", "trained"]


class NoProof(ValueError):
    """The proof does not go through on this evidence. The text says why, as a sentence."""


@dataclass(frozen=True)
class Findings:
    proof: "Proof"  # with the numbers that were counted
    tallies: list[Tally]  # one for each metric
    networks: dict[Covered, Network]  # all that the claim rests on, the counted one first


class Proof(Strict):
    """The numbers that a kind of proof states in the file. Its message comes beside it, without the format's prefix."""

    covers: ClassVar[Covered]
    code: ClassVar[Bits]  # comes before its message, which no other proof's code and message can begin with
    needs: ClassVar[tuple[str, ...]] = ()  # of the evidence's `weights` and `unlabeled`
    assumptions: ClassVar[tuple[str, ...]] = ()  # beyond those of every claim
    uses_initial_weights: ClassVar[bool] = False  # and so may rest on a given reference that is not pretrained
    trains: ClassVar[bool] = False  # and so needs inputs whose last bits are the same on every machine

    @property
    def builds(self) -> bool:
        """Its architecture is a built-in one, so the verifier names none."""
        return False

    @abstractmethod
    def recount(self, message: Bits, evidence: Evidence, metrics: Sequence[Metric]) -> Findings: ...

    @abstractmethod
    def decode(self, message: Bits, reference: State) -> State:
        """The weights that the message names without any data, for `export`."""

    def names(self, weights: State, terms: Terms, reference: State) -> bool:
        """Does it pin these very weights itself?"""
        return False

    def bound(self, message: Bits, shapes: State, metric: Metric, tally: Tally, budget: Budget) -> Fraction:
        return metric.bound(tally, budget)

    def objections(self, found: Any) -> Iterator[str]:
        """Where these numbers claim more than `found`, the verifier's."""
        yield from ()

    def summary(self) -> dict[str, Any]:
        """Its keys in `--json`."""
        return {}
