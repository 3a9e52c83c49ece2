"""When only the last layers move, run the body once and search on its features."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.network import Inputs, Network, full_precision
from adlcert.certificate.state import State
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.decoded.task import Progress, Task

MOST_FEATURE_BYTES = 2**30


@dataclass(frozen=True)
class Cut:
    path: str  # of the submodule that holds every moving tensor
    skipped: int  # if that is a Sequential, how many of its first layers are frozen too

    def ending(self, module: nn.Module) -> nn.Module:
        inner: Any = module.get_submodule(self.path)
        return inner[self.skipped :] if self.skipped else inner

    def features(self, task: Task, progress: Progress) -> Tensor:
        """Of the whole sample, each process computing its share."""
        network, share = task.architecture.with_weights(task.reference, task.device), task.processes.shard(task.sample)
        pieces, done = [], 0
        for inputs, labels in share.batches():
            pieces.append(self._run(network, inputs)[0])
            progress("Running the frozen layers", (done := done + len(labels)) / len(share), None)
        features = pieces[0].new_empty(len(task.sample), *pieces[0].shape[1:])
        for rank, rows in enumerate(task.processes.gather(torch.cat(pieces))):
            features[rank :: task.processes.count] = rows
        return features

    def task_on(self, task: Task, features: Tensor) -> Task:
        sample = replace(task.sample, take=lambda rows: features.index_select(0, rows))
        return replace(task, sample=sample, ending=self.ending)

    def holds(self, task: Task, state: State) -> bool:
        """Are the scores a function of one tensor at the cut, and does that tensor fit in memory?"""
        network = task.architecture.with_weights(state, task.device)
        try:
            features, scores = self._run(network, task.sample.take(torch.arange(min(4, len(task.sample)))))
            with full_precision():
                again = Network(self.ending(network.module), device=task.device).scores(features)
            same = torch.allclose(scores.softmax(1), again.softmax(1), atol=1e-5)
        except (RuntimeError, TypeError, ValueError):
            return False
        return same and features[0].nbytes * len(task.sample) <= MOST_FEATURE_BYTES

    def _run(self, network: Network, inputs: Inputs) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []

        def keep(_: nn.Module, given: tuple[Any, ...]) -> None:
            seen.extend(value.to("cpu", copy=True) for value in given if isinstance(value, Tensor))

        ending = self.ending(network.module)
        entry = ending[0] if type(ending) is nn.Sequential else ending
        with entry.register_forward_pre_hook(keep), full_precision():
            scores = network.scores(inputs)
        (features,) = seen
        return features, scores


def cut(task: Task, plans: list[Plan]) -> Cut | None:
    """The latest place before everything that any of the plans moves, if the search can start there."""
    moving = [name.split(".") for plan in plans for name in plan.parts]
    module: Any = task.architecture.module
    depth = 0
    while len(heads := {name[depth] for name in moving}) == 1 and min(heads) in module._modules:
        if type(module) is nn.Sequential and module._modules[min(heads)] is not module[-1]:
            break
        module, depth = module._modules[min(heads)], depth + 1
    chain = list(module._modules) if type(module) is nn.Sequential else []
    found = Cut(".".join(moving[0][:depth]), min(map(chain.index, heads)) if heads <= set(chain) else 0)
    # Tried with a plan's first guess, since a head of zeros would agree with anything.
    guess = {name: tensor for name, tensor in plans[0].start.items() if name in plans[0].parts}
    return found if (found.path or found.skipped) and found.holds(task, task.reference | guess) else None
