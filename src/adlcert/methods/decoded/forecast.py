"""What a search would move, and how long it would take here, from a few of its own steps."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.processes import Processes
from adlcert.certificate.state import State
from adlcert.inputs.data.cache import cached
from adlcert.methods.decoded import frozen
from adlcert.methods.decoded.fit import Fit, StepSettings
from adlcert.methods.decoded.hyperparameters import attempts_for
from adlcert.methods.decoded.plans import Moving, Plan, plan_groups
from adlcert.methods.decoded.subnetworks import Subnetworks
from adlcert.methods.problem import Effort, Problem

PASSES = 2  # over the sample: to choose a message, and to count its mistakes
RACE = 1.2  # the time with the race among small networks, over that without it
CODEWORD_SHARE = 0.1  # the time that choosing codewords adds to the steps


def forecast(
    problem: Problem, weights: State | None, moving: Moving, effort: Effort, *, timed: bool = True
) -> tuple[set[str], float | None]:
    """The names of the tensors that may move, and the expected seconds if `timed`."""
    groups = plan_groups(problem, weights, moving, effort)
    moved = {name for plans in groups for plan in plans for name in plan.parts}
    if not timed:
        return moved, None
    # The race's winner is not known yet, so take a typical one.
    if moving == "all" and (subnetworks := Subnetworks.of(problem, weights)):
        entry = subnetworks.at(subnetworks.first_units, 1)
        return moved, _seconds_to_count(problem) + RACE * _seconds_to_search(entry.problem, [entry.plans], effort)
    return moved, PASSES * _seconds_to_count(problem) + _seconds_to_search(problem, groups, effort)


@torch.no_grad()
def _seconds_to_count(problem: Problem) -> float:
    few = problem.sample.few(128)
    for_few = _seconds(partial(plain_error, problem.build(problem.reference)[1], few))
    return for_few * len(problem.sample) / len(few) / problem.processes.count


@torch.no_grad()
def _seconds_to_search(problem: Problem, groups: list[list[Plan]], effort: Effort) -> float:
    few, total = replace(problem, sample=problem.sample.few(128), processes=Processes()), 0.0
    for plans in groups:
        cut = frozen.cut(problem, plans)
        quick = (
            cut.problem_on(few, cut.features(few, lambda *_: None)) if cut else replace(few, sample=cached(few.sample))
        )
        attempts = attempts_for(quick, effort, len(problem.sample))
        fit = Fit(quick, plans[-1], attempts[0], window=1)
        steps = sum(hyper.steps(len(plans)) for hyper in attempts)
        total += (1 + CODEWORD_SHARE) * steps * _seconds(partial(fit.run, 2, StepSettings(1, 0))) / 2
    return total


def _seconds(work: Callable[[], object]) -> float:
    """The quickest of a few runs, since the first ones also warm caches."""
    times: list[float] = []
    while len(times) < 20 and (len(times) < 2 or sum(times) < 0.5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
