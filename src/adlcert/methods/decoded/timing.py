"""How long a search will take here, from a few of its own steps."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.processes import Processes
from adlcert.methods.decoded import frozen
from adlcert.methods.decoded.effort import Effort
from adlcert.methods.decoded.finder import budget_for
from adlcert.methods.decoded.fit import Fit, Pace
from adlcert.methods.decoded.holding import fits_in_memory, held_if_slow
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.decoded.task import Task

PASSES = 2  # over the sample: to choose a message, and to count its mistakes
CODEWORD_SHARE = 0.1


@torch.no_grad()
def expected_seconds(task: Task, contests: list[list[Plan]], effort: Effort) -> float:
    few = replace(task, sample=task.sample.few(128), processes=Processes())
    one_pass = (
        _seconds(partial(plain_error, few.build(task.reference)[1], few.sample)) * len(task.sample) / len(few.sample)
    )
    total = PASSES * one_pass / task.processes.count
    for plans in contests:
        cut = frozen.cut(task, plans)
        view = cut.task_on(few, cut.features(few, lambda *_: None)) if cut else few
        if not cut and fits_in_memory(task.sample):
            view = replace(few, sample=held_if_slow(few.sample))
        allowed = budget_for(view, effort, len(task.sample))
        fit = Fit(view, plans[-1], allowed.batch, memory=1)
        total += (1 + CODEWORD_SHARE) * allowed.steps(len(plans)) * _seconds(partial(fit.run, 2, Pace(1, 0))) / 2
    return total


def _seconds(work: Callable[[], object]) -> float:
    """The quickest of a few runs, since the first ones also warm caches."""
    times: list[float] = []
    while len(times) < 20 and (len(times) < 2 or sum(times) < 0.5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
