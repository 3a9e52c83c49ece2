"""The search from end to end: try each plan, shape the best, code it, and keep the best message."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from adlcert.certificate.bits import Bits
from adlcert.certificate.network import full_precision
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import UNCHANGED, Description, write
from adlcert.certificate.sample import Progress
from adlcert.certificate.state import State
from adlcert.errors import InputError, refuse
from adlcert.inputs.data.cache import cached
from adlcert.methods.decoded import frozen
from adlcert.methods.decoded.beam import beam_messages
from adlcert.methods.decoded.centring import centred
from adlcert.methods.decoded.coding import Coding, aligned
from adlcert.methods.decoded.hyperparameters import Hyperparameters, attempts_for
from adlcert.methods.decoded.journal import Journal
from adlcert.methods.decoded.layers import EMBEDDINGS
from adlcert.methods.decoded.objective import objective_of
from adlcert.methods.decoded.phase import Phase
from adlcert.methods.decoded.plans import Moving, Plan, plan_groups
from adlcert.methods.decoded.prior import rounded_parts
from adlcert.methods.decoded.shaping import Shaping, pruned
from adlcert.methods.decoded.subnetworks import Entry, Subnetworks, is_large
from adlcert.methods.problem import Effort, Problem

Shaped = tuple[dict[str, Any], Plan]  # a fit's result, and its plan as the fit leaves it


def find_message(
    problem: Problem, weights: State | None, moving: Moving, effort: Effort, journal: Journal, progress: Progress
) -> Bits:
    """The message with the least bound. All messages belong to one code, so choosing among them is already paid for."""
    refuse(search_obstacles(problem.architecture.module))
    if moving == "all" and is_large(problem):
        problem = replace(problem, sample=cached(problem.sample))
    if moving == "all" and (subnetworks := Subnetworks.of(problem, weights)):
        groups = [_Race(effort, journal, progress).winner(subnetworks, problem, weights)]
    else:
        groups = [
            Entry(str(n), problem, plans) for n, plans in enumerate(plan_groups(problem, weights, moving, effort))
        ]
    scored = []
    for entry in groups:
        quick = _with_cached_inputs(entry.problem, entry.plans, journal, progress)
        attempts = attempts_for(quick, effort, len(quick.sample))
        runner = _Runner(journal, progress, sum(hyper.steps(len(entry.plans)) for hyper in attempts))
        normalised, plans, restored = centred(quick, entry.plans)
        for attempt, hyper in enumerate(attempts):
            reseeded = replace(normalised, seed=problem.seed + 1000 * attempt)
            message = restored(runner.message(reseeded, plans, hyper, f"{entry.name}.{attempt}"))
            scored.append((_approximate_bound(quick, message), entry.widened(message)))
        if normalised is not quick:
            for message in map(restored, beam_messages(normalised, max(plans[0].parts), effort)):
                scored.append((_approximate_bound(quick, message), entry.widened(message)))
        if entry is groups[0]:
            whole = quick if entry.problem is problem else problem
            scored.append((_approximate_bound(whole, UNCHANGED, to_beat=min(scored)[0]), UNCHANGED))
    bound, message = problem.processes.gather(min(scored, default=(1, UNCHANGED)))[0]
    if bound == 1:
        _require_finite_scores(problem, message)
    return message


def search_obstacles(module: nn.Module) -> list[str]:
    return [
        f"The embedding {name} has a `max_norm`, so it changes its own weights while it predicts. Set that to None."
        for name, layer in module.named_modules()
        if isinstance(layer, EMBEDDINGS) and layer.max_norm is not None
    ]


def _require_finite_scores(problem: Problem, message: Bits) -> None:
    _, network = problem.build(decode(message, problem.reference))
    with full_precision():
        if not network.scores(next(problem.sample.few(32).batches())[0]).isfinite().all(1).any():
            raise InputError(
                "Every network that the search tried gives NaN or infinite scores. Look in `forward` for a division, "
                "a root or a logarithm that needs particular values in a tensor, and pass trained weights."
            )


def _with_cached_inputs(problem: Problem, plans: list[Plan], journal: Journal, progress: Progress) -> Problem:
    cut = frozen.cut(problem, plans)
    if cut is None:
        return replace(problem, sample=cached(problem.sample))
    saved = journal.once(repr(cut), lambda: {"features": cut.features(problem, progress)})
    return cut.problem_on(problem, saved["features"])


@dataclass
class _Race:
    """Short trials of a large network's small ones, and of the whole if that is affordable."""

    effort: Effort
    journal: Journal
    progress: Progress
    ranks: dict[str, list[float]] = field(default_factory=dict)

    def winner(self, subnetworks: Subnetworks, problem: Problem, weights: State | None) -> Entry:
        entries = [subnetworks.best(self._rank)]
        if subnetworks.whole_is_affordable:
            entries += [Entry("0", problem, plans) for plans in plan_groups(problem, weights, "all", self.effort)]
        return min(entries, key=self._rank)

    def _rank(self, entry: Entry) -> list[float]:
        def progress(_: str, done: float, estimate: float | None) -> None:
            self.progress("Choosing a small network", 1 - 0.75 ** (len(self.ranks) + done), estimate)

        if entry.name not in self.ranks:
            quick = _with_cached_inputs(entry.problem, entry.plans, self.journal, self.progress)
            hyper = attempts_for(quick, self.effort, len(quick.sample))[0]
            runner = _Runner(self.journal, progress, len(entry.plans) * hyper.trial_steps)
            self.ranks[entry.name] = runner.trials(quick, entry.plans, hyper, f"{entry.name}.0")[0]["rank"]
        return self.ranks[entry.name]


@dataclass
class _Runner:
    """Runs the phases for one group of plans, through the journal, and reports their progress."""

    journal: Journal
    progress: Progress
    total_steps: int
    steps_done: int = 0

    def message(self, problem: Problem, plans: list[Plan], hyper: Hyperparameters, key: str) -> Bits:
        winner = self.trials(problem, plans, hyper, key)[1] if len(plans) > 1 else plans[0]
        result, winner = self._shaped(problem, winner, hyper, f"{key} shaping", hyper.shaping_steps)
        final, path = pruned(winner, result["idle"], problem), []
        if any(part.spread for part in final.parts.values()):
            final = final if problem.is_plain else aligned(final)
            coding = partial(Coding, problem, final, hyper, result["price"])
            path = self._run(f"{key} coding", hyper.coding_steps, coding)["path"]
        return write(Description(final.parts, tuple(path)), problem.reference)

    def trials(self, problem: Problem, plans: list[Plan], hyper: Hyperparameters, key: str) -> Shaped:
        """The best plan after a short fit of each."""
        tried = (self._shaped(problem, plan, hyper, f"{key} {plan.name}", hyper.trial_steps) for plan in plans)
        return min(tried, key=lambda outcome: outcome[0]["rank"])

    def _shaped(self, problem: Problem, plan: Plan, hyper: Hyperparameters, key: str, steps: int) -> Shaped:
        result = self._run(key, steps, partial(Shaping, problem, plan, hyper, steps))
        parts = rounded_parts(plan, result["header"])
        return result, replace(plan, parts=parts, posterior=result["posterior"], hardness=result["hardness"])

    def _run(self, key: str, steps: int, begin: Callable[[], Phase]) -> dict[str, Any]:
        def advanced(phase: Phase) -> None:
            self.progress("Searching", (self.steps_done + phase.progress["step"]) / self.total_steps, phase.estimate())

        result = self.journal.finish(key, begin, advanced)
        self.steps_done += steps
        return result


def _approximate_bound(problem: Problem, message: Bits, to_beat: float = 2) -> float:
    _, network = problem.build(decode(message, problem.reference))
    return objective_of(problem).bound(network, len(message), to_beat)
