"""What every proof provides."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import Counted, Counts
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Strict, Terms
from adlcert.certificate.given import Given, Pin
from adlcert.certificate.goal import Goal
from adlcert.certificate.network import Network
from adlcert.certificate.state import State

Covered = Literal["decoded", "original", "trained"]
NO_CAP = (
    "A mean error has a bound only if each error is capped. State the cap with --cap: a round number that errors "
    "seldom exceed. Only `train` can take one from the data."
)


class NoProof(ValueError):
    """The proof does not go through on this evidence. The text says why, as a sentence."""


@dataclass(frozen=True)
class Findings:
    proof: "Proof"  # with the numbers that were counted
    counts: Counts
    networks: dict[Covered, Network]  # all that the claim rests on, the counted one first
    goal: Goal  # with its cap


class Proof(Strict):
    """The numbers that a kind of proof states in the file. Its message comes beside it, without the format's prefix."""

    covers: ClassVar[Covered]
    code: ClassVar[Bits]  # comes before its message, which no other proof's code and message can begin with
    assumptions: ClassVar[tuple[str, ...]] = ()  # beyond those of every claim
    uses_initial_weights: ClassVar[bool] = False  # and so may rest on a given reference that is not pretrained
    trains: ClassVar[bool] = False  # and so needs inputs whose last bits are the same on every machine
    opaque: ClassVar[bool] = False  # it is about a model that is given as it is

    @property
    def base(self) -> "Proof":
        """The proof that the message belongs to. A bound that is carried over wraps it."""
        return self

    @property
    def pin(self) -> Pin | None:
        """Of the model that it covers, if that is given as it is."""
        return None

    def needed(self) -> tuple[str, ...]:
        """Which of the evidence's `weights`, `other` and `unlabeled`."""
        return ()

    @property
    def builds(self) -> bool:
        """Its architecture is a built-in one, so the verifier names none."""
        return False

    @abstractmethod
    def recount(self, message: Bits, evidence: Evidence) -> Findings: ...

    def on_unlabeled(self, findings: Findings, evidence: Evidence) -> Given:
        """The model that it covers."""
        assert evidence.unlabeled is not None
        return Given.of(findings.networks[self.covers], evidence.unlabeled)

    @abstractmethod
    def decode(self, message: Bits, reference: State) -> State:
        """The weights that the message names without any data, for `export`."""

    def names(self, weights: State, terms: Terms, reference: State) -> bool:
        """Does it pin these very weights itself?"""
        return False

    def bound(self, message: Bits, shapes: State, counted: Counted, budget: Budget) -> Fraction:
        return counted.metric.value(counted.tally.upper(budget))

    def objections(self, found: Any) -> Iterator[str]:
        """Where these numbers claim more than `found`, the verifier's."""
        yield from ()

    def summary(self) -> dict[str, Any]:
        """Its keys in `--json`."""
        return {}


def require_cap(goal: Goal) -> Goal:
    if goal.lacks_cap:
        raise NoProof(NO_CAP)
    return goal


def with_threshold(state: State, shift: float | None) -> State:
    """The threshold is built into the last bias that has one or two entries, so that the plain network applies it."""
    if shift is None:
        return state
    names = [name for name, tensor in state.items() if name.endswith("bias") and tensor.shape in ((1,), (2,))]
    if not names:
        raise NoProof("A threshold needs a last layer with a bias, and with one or two outputs.")
    bias = state[name := max(names, key=_natural_order)].detach().clone()
    bias[-1] += shift
    return state | {name: bias}


def _natural_order(name: str) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in name.split(".")]
