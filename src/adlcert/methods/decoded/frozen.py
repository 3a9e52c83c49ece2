"""When only the last layers move, run the body once and search on its features."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.network import Inputs, Network, full_precision
from adlcert.certificate.sample import Progress
from adlcert.certificate.state import State
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.problem import Problem

MOST_FEATURE_BYTES = 2**30


@dataclass(frozen=True)
class Cut:
    path: str  # of the submodule that holds every moving tensor
    skipped: int  # if that is a Sequential, how many of its first layers are frozen too

    def unfrozen(self, module: nn.Module) -> nn.Module:
        inner: Any = module.get_submodule(self.path)
        return inner[self.skipped :] if self.skipped else inner

    def features(self, problem: Problem, progress: Progress) -> Tensor:
        """Of the whole sample, each process computing its share."""
        network = problem.architecture.with_weights(problem.reference, problem.device)
        share = problem.processes.shard(problem.sample)
        pieces, done = [], 0
        for inputs, labels in share.batches():
            pieces.append(self._run(network, inputs)[0])
            progress("Running the frozen layers", (done := done + len(labels)) / len(share), None)
        return problem.processes.gather_rows(pieces)

    def problem_on(self, problem: Problem, features: Tensor) -> Problem:
        sample = replace(problem.sample, take=lambda rows: features.index_select(0, rows))
        return replace(problem, sample=sample, unfrozen=self.unfrozen)

    def is_usable(self, problem: Problem, state: State) -> bool:
        """Are the scores a function of one tensor at the cut, and does that tensor fit in memory?"""
        network = problem.architecture.with_weights(state, problem.device)
        try:
            features, scores = self._run(network, problem.sample.take(torch.arange(min(4, len(problem.sample)))))
            with full_precision():
                again = replace(network, module=self.unfrozen(network.module), probabilities=False).scores(features)
            if network.task == "classification":
                scores, again = scores.softmax(1), again.softmax(1)
            same = torch.allclose(scores, again, atol=1e-5 * (network.task != "regression"))
        except (RuntimeError, TypeError, ValueError):
            return False
        return same and features[0].nbytes * len(problem.sample) <= MOST_FEATURE_BYTES

    def _run(self, network: Network, inputs: Inputs) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []

        def keep(_: nn.Module, given: tuple[Any, ...]) -> None:
            seen.extend(value.to("cpu", copy=True) for value in given if isinstance(value, Tensor))

        unfrozen = self.unfrozen(network.module)
        entry = unfrozen[0] if type(unfrozen) is nn.Sequential else unfrozen
        with entry.register_forward_pre_hook(keep), full_precision():
            scores = network.scores(inputs)
        (features,) = seen
        return features, scores


def cut(problem: Problem, plans: list[Plan]) -> Cut | None:
    """The latest place before everything that any of the plans moves, if the search can start there."""
    moving = [name.split(".") for plan in plans for name in plan.parts]
    module: Any = problem.architecture.module
    depth = 0
    while len(heads := {name[depth] for name in moving}) == 1 and min(heads) in module._modules:
        if type(module) is nn.Sequential and module._modules[min(heads)] is not module[-1]:
            break
        module, depth = module._modules[min(heads)], depth + 1
    chain = list(module._modules) if type(module) is nn.Sequential else []
    found = Cut(".".join(moving[0][:depth]), min(map(chain.index, heads)) if heads <= set(chain) else 0)
    # Tried with a plan's first guess, since a head of zeros would agree with anything.
    guess = {name: tensor for name, tensor in plans[0].start.items() if name in plans[0].parts}
    return found if (found.path or found.skipped) and found.is_usable(problem, problem.reference | guess) else None
