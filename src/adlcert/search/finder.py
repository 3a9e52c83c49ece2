"""The search from end to end: race the plans, shape the winner, code it, and keep the best message."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from adlcert.certificate.bits import Bits
from adlcert.certificate.decoder import decode
from adlcert.certificate.message import UNCHANGED, Description, write
from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import full_precision
from adlcert.certificate.state import State
from adlcert.certificate.tails import binomial_bound
from adlcert.search import frozen
from adlcert.search.effort import Budget, Effort, budget
from adlcert.search.journal import Journal
from adlcert.search.phases import Coding, Phase, Shaping, pruned
from adlcert.search.plans import Plan, Planner
from adlcert.search.prior import rounded_parts
from adlcert.search.structure import flops_per_example, inspect
from adlcert.search.task import Progress, Task

Moving = Literal["all", "head"]


def contests(task: Task, weights: State | None, moving: Moving, effort: Effort) -> list[list[Plan]]:
    """Each contest yields one message, from the plan that wins it."""
    inputs = task.sample.take(torch.arange(min(2, len(task.sample))))
    network = task.architecture.holding(task.reference)
    planner = Planner(task.architecture, task.reference, weights, inspect(network, inputs))
    if moving == "head" and (head := planner.head()):
        return [head, planner.head_and_vectors()] if effort == "thorough" else [head]
    plans = [plan for plan in planner.whole(inputs) if any(part.spread for part in plan.parts.values())]
    return [plans] if plans else []


def budget_for(task: Task, effort: Effort, examples: int) -> Budget:
    return budget(effort, examples, flops_per_example(task.build(task.reference)[1], task.sample), task.device.type)


@dataclass(frozen=True)
class Search:
    effort: Effort
    journal: Journal
    progress: Progress

    def best_message(self, task: Task, all_contests: list[list[Plan]]) -> Bits:
        """All messages belong to one code, so choosing among them is already paid for."""
        scored = []
        for number, plans in enumerate(all_contests):
            view = self._on_features(task, plans, f"{number} features")
            message = self._message(view, plans, str(number))
            scored.append((_score(view, message), message))
            if number == 0:
                scored.append((_score(view, UNCHANGED, to_beat=scored[0][0]), UNCHANGED))
        return task.processes.gather(min(scored)[1] if scored else UNCHANGED)[0]

    def _on_features(self, task: Task, plans: list[Plan], key: str) -> Task:
        cut = frozen.cut(task, plans)
        if cut is None:
            return task
        saved = self.journal.once(key, lambda: {"features": cut.features(task, self.progress)})
        return cut.task_on(task, saved["features"])

    def _message(self, task: Task, plans: list[Plan], key: str) -> Bits:
        allowed = budget_for(task, self.effort, len(task.sample))
        trials = plans if len(plans) > 1 else []
        total, spent = allowed.steps(len(plans)), 0

        def run(name: str, steps: int, begin: Callable[[], Phase]) -> dict[str, Any]:
            nonlocal spent

            def advanced(phase: Phase) -> None:
                self.progress("Searching", (spent + phase.progress["step"]) / total, phase.estimate())

            result = self.journal.finish(f"{key} {name}", begin, advanced)
            spent += steps
            return result

        def shaped(name: str, plan: Plan, steps: int) -> tuple[dict[str, Any], Plan]:
            result = run(name, steps, lambda: Shaping(task, plan, steps, allowed.batch))
            return result, replace(plan, parts=rounded_parts(plan, result["header"]), posterior=result["posterior"])

        raced = (shaped(plan.name, plan, allowed.trial) for plan in trials)
        _, winner = min(raced, key=lambda outcome: outcome[0]["estimate"], default=(None, plans[0]))
        result, winner = shaped("shaping", winner, allowed.shaping)
        final, path = pruned(winner, result["bits"], task), []
        if any(part.spread for part in final.parts.values()):
            coded = run(
                "coding", allowed.coding, lambda: Coding(task, final, allowed.coding, allowed.batch, result["price"])
            )
            path = coded["path"]
        return write(Description(final.parts, tuple(path)), task.reference)


def _score(task: Task, message: Bits, to_beat: float = 2) -> float:
    """The bound that a message would get, give or take the disagreement's tail. Stops once it cannot win."""
    _, network = task.build(decode(message, task.reference))
    examples, mistakes, disagreements = len(task.sample), 0, 0
    with full_precision():
        for rows in task.processes.positions(examples).split(256):
            scores = network.scores(task.sample.take(rows))
            mistakes += int((margins(scores, task.sample.labels[rows]) <= 2 * TOLERANCE).sum())
            if task.imitated is not None:
                disagreements += int((margins(scores, task.imitated[rows]) <= 2 * TOLERANCE).sum())
            if mistakes > to_beat * examples:
                break
    mistakes, disagreements = map(sum, zip(*task.processes.gather((mistakes, disagreements)), strict=True))
    bound = binomial_bound(mistakes, examples, task.delta, len(message) + task.extra_bits)
    return float(bound) + disagreements / examples
