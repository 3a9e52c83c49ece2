"""All that a replay is given. No held example gets in here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from adlcert.certificate.goal import PLAIN, Goal
from adlcert.certificate.metrics.log_loss import LogLoss
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.settings import Settings, settle
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State


@dataclass(frozen=True)
class Job:
    architecture: Network
    start: State
    seen: Sample
    pretrained: bool = False
    goal: Goal = PLAIN
    deployed: Callable[[State], Network] | None = None  # where that is not the architecture with the trained tensors

    def settings(self, recipe: Recipe) -> Settings:
        if recipe.smoothing is None and any(isinstance(metric, LogLoss) for metric in self.goal.asked):
            recipe = replace(recipe, smoothing=0.01)  # smoothing blurs the probabilities
        return settle(recipe, self.architecture.module, len(self.seen), self.pretrained)

    def finished(self, state: State) -> Network:
        return (self.deployed or self.architecture.with_weights)(state)
