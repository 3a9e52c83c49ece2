"""What a search is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction

import torch
from torch import Tensor, nn

from adlcert.certificate.network import Network
from adlcert.certificate.processes import Processes
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

Progress = Callable[[str, float, float | None], None]  # what is being done, the fraction of it done, the estimate


@dataclass(frozen=True, kw_only=True)
class Task:
    architecture: Network
    reference: State
    sample: Sample
    imitated: Tensor | None = None  # the user's network's classes for the sample, when disagreement counts too
    delta: Fraction = Fraction(1, 20)  # the share of δ that is left for the sample
    extra_bits: int = 0
    seed: int = 0
    boldness: float = 1
    power: float = 0.25  # the loss is (1 − p^power) / power: the cross-entropy near 0, and more like the error above
    cancelling: float = 1  # how far refitting can be trusted to make up for noise, from 0 to 1
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    processes: Processes = field(default_factory=Processes)
    # When the sample holds a frozen body's features, this gives the part of a module that reads them.
    ending: Callable[[nn.Module], nn.Module] | None = None

    def trusting(self, none: float, full: float) -> float:
        """A setting between the one for a search that cancels no noise and the one for a search that cancels much."""
        return full + (1 - self.cancelling) * (none - full)

    def build(self, state: State) -> tuple[nn.Module, Network]:
        """A whole module that holds `state`, and as much of it as the sample must pass through."""
        whole = self.architecture.with_weights(state, self.device)
        return whole.module, Network(self.ending(whole.module), device=self.device) if self.ending else whole
