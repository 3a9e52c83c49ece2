"""What a search is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, Self

import torch
from torch import Tensor, nn

from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.goal import PLAIN, Goal
from adlcert.certificate.network import Network
from adlcert.certificate.processes import Processes
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

Effort = Literal["quick", "normal", "thorough"]


@dataclass(frozen=True, kw_only=True)
class Problem:
    architecture: Network
    reference: State
    sample: Sample
    goal: Goal = PLAIN
    pretrained: bool = False  # the reference is worth keeping
    imitated: Tensor | None = None  # the user's network's answers for the sample, when disagreement counts too
    delta: Fraction = Fraction(1, 20)  # the share of δ that is left for the sample
    extra_bits: int = 0
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    processes: Processes = field(default_factory=Processes)
    # When the sample holds a frozen body's features, this gives the part of a module that reads them.
    unfrozen: Callable[[nn.Module], nn.Module] | None = None

    @classmethod
    def of(cls, evidence: Evidence, budget: Budget) -> Self:
        return cls(
            architecture=evidence.architecture,
            reference=evidence.reference,
            sample=evidence.sample,
            goal=evidence.goal,
            pretrained=evidence.terms.pretrained,
            delta=budget.delta,
            extra_bits=budget.bits,
            seed=evidence.seed or 0,
            device=torch.device(evidence.device),
            processes=evidence.processes,
        )

    @property
    def is_plain(self) -> bool:
        """The error over single examples."""
        return self.goal == PLAIN and self.sample.groups is None

    def build(self, state: State) -> tuple[nn.Module, Network]:
        """A whole module that holds `state`, and as much of it as the sample must pass through."""
        whole = self.architecture.with_weights(state, self.device)
        if self.unfrozen is None:
            return whole.module, whole
        return whole.module, replace(whole, module=self.unfrozen(whole.module), probabilities=False)
