"""The search from end to end: race the plans, shape the winner, code it, and keep the best message."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch

from adlcert.certificate.bits import Bits
from adlcert.certificate.claim import AUTHORS_TOLERANCE
from adlcert.certificate.mistakes import margins
from adlcert.certificate.network import full_precision
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import UNCHANGED, Description, write
from adlcert.certificate.sample import BATCH
from adlcert.certificate.state import State
from adlcert.certificate.tails import binomial_bound
from adlcert.methods.decoded import frozen
from adlcert.methods.decoded.centring import centred
from adlcert.methods.decoded.coding import Coding
from adlcert.methods.decoded.effort import Budget, Effort, budget
from adlcert.methods.decoded.holding import held_if_slow
from adlcert.methods.decoded.phase import Phase
from adlcert.methods.decoded.plans import Plan, Planner
from adlcert.methods.decoded.prior import rounded_parts
from adlcert.methods.decoded.shaping import Shaping, pruned
from adlcert.methods.decoded.task import Progress, Task
from adlcert.methods.journal import Journal
from adlcert.methods.structure import flops_per_example, inspect

Moving = Literal["all", "head"]


def contests(task: Task, weights: State | None, moving: Moving, effort: Effort) -> list[list[Plan]]:
    """Each contest yields one message, from the plan that wins it."""
    inputs = task.sample.take(torch.arange(min(2, len(task.sample))))
    network = task.architecture.with_weights(task.reference)
    planner = Planner(task.architecture, task.reference, weights, inspect(network, inputs))
    if moving == "head" and (head := planner.head()):
        return [head, planner.head_and_vectors()] if effort == "thorough" else [head]
    plans = [plan for plan in planner.whole(inputs) if any(part.spread for part in plan.parts.values())]
    return [plans] if plans else []


def budget_for(task: Task, effort: Effort, examples: int) -> Budget:
    _, network = task.build(task.reference)
    weights = sum(tensor.numel() for tensor in network.module.parameters())
    return budget(effort, examples, flops_per_example(network, task.sample), weights, task.device.type)


@dataclass
class Search:
    effort: Effort
    journal: Journal
    progress: Progress
    _spent: int = 0
    _total: int = 0  # steps, in the present contest

    def best_message(self, task: Task, all_contests: list[list[Plan]]) -> Bits:
        """All messages belong to one code, so choosing among them is already paid for."""
        scored = []
        for number, plans in enumerate(all_contests):
            view = self._quickest_view(task, plans, f"{number} features")
            allowed = budget_for(view, self.effort, len(view.sample))
            self._spent, self._total = 0, allowed.steps(len(plans))
            easier, restored = centred(view, plans)
            easier = replace(easier, power=allowed.power, cancelling=allowed.cancelling)
            for attempt, boldness in enumerate(allowed.boldness):
                varied = replace(easier, boldness=boldness, seed=view.seed + 1000 * attempt)
                message = restored(self._message(varied, plans, allowed, f"{number}.{attempt}"))
                scored.append((_score(view, message), message))
            if number == 0:
                scored.append((_score(view, UNCHANGED, to_beat=min(scored)[0]), UNCHANGED))
        return task.processes.gather(min(scored)[1] if scored else UNCHANGED)[0]

    def _quickest_view(self, task: Task, plans: list[Plan], key: str) -> Task:
        cut = frozen.cut(task, plans)
        if cut is None:
            return replace(task, sample=held_if_slow(task.sample))
        saved = self.journal.once(key, lambda: {"features": cut.features(task, self.progress)})
        return cut.task_on(task, saved["features"])

    def _message(self, task: Task, plans: list[Plan], allowed: Budget, key: str) -> Bits:
        def shaped(name: str, plan: Plan, steps: int) -> tuple[dict[str, Any], Plan]:
            result = self._run(f"{key} {name}", steps, partial(Shaping, task, plan, steps, allowed.batch))
            parts = rounded_parts(plan, result["header"])
            return result, replace(plan, parts=parts, posterior=result["posterior"], hardness=result["hardness"])

        raced = (shaped(plan.name, plan, allowed.trial) for plan in plans if len(plans) > 1)
        _, winner = min(raced, key=lambda outcome: outcome[0]["rank"], default=(None, plans[0]))
        result, winner = shaped("shaping", winner, allowed.shaping)
        final, path = pruned(winner, result["idle"], task), []
        if any(part.spread for part in final.parts.values()):
            coding = partial(Coding, task, final, allowed.coding, allowed.batch, result["price"])
            path = self._run(f"{key} coding", allowed.coding, coding)["path"]
        return write(Description(final.parts, tuple(path)), task.reference)

    def _run(self, key: str, steps: int, begin: Callable[[], Phase]) -> dict[str, Any]:
        def advanced(phase: Phase) -> None:
            self.progress("Searching", (self._spent + phase.progress["step"]) / self._total, phase.estimate())

        result = self.journal.finish(key, begin, advanced)
        self._spent += steps
        return result


def _score(task: Task, message: Bits, to_beat: float = 2) -> float:
    """The bound that a message would get, give or take the disagreement's tail. Stops once it cannot win."""
    _, network = task.build(decode(message, task.reference))
    examples, mistakes, disagreements = len(task.sample), 0, 0
    with full_precision():
        for rows in task.processes.positions(examples).split(BATCH):
            scores = network.scores(task.sample.take(rows))
            mistakes += int((margins(scores, task.sample.labels[rows]) <= AUTHORS_TOLERANCE).sum())
            if task.imitated is not None:
                disagreements += int((margins(scores, task.imitated[rows]) <= AUTHORS_TOLERANCE).sum())
            if mistakes > to_beat * examples:
                break
    mistakes, disagreements = map(sum, zip(*task.processes.gather((mistakes, disagreements)), strict=True))
    bound = binomial_bound(mistakes, examples, task.delta, len(message) + task.extra_bits)
    return float(bound) + disagreements / examples
