"""A recipe for an effort: the longest usual run that fits, then trials of its neighbours while work is left."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves, tree_map

from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import counts_of, rows_of, shares
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.goal import Goal
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.proofs.replay.cost import Cost, cost
from adlcert.certificate.proofs.replay.head import last_layer
from adlcert.certificate.proofs.replay.images import is_image
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.obstacles import obstacles
from adlcert.certificate.proofs.replay.preparation import job_of, parts_of, width_of, with_cap, with_fitted_head
from adlcert.certificate.proofs.replay.recipe import LENGTHS, Recipe, write_recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import Settings, usual_epochs
from adlcert.certificate.proofs.replay.training import Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import tensors
from adlcert.errors import InputError
from adlcert.methods.replay.effort import ALLOWANCES, Allowance
from adlcert.methods.replay.symmetry import augmentation

T = TypeVar("T")

PILOT_SHARE = 0.06  # of the final run's steps
PILOT_STEPS = 32  # at least
PART_NUMBERS = 2**30  # written in one pass; about a quarter of them are in memory at once


def mean_bound(network: Network, held: Sample, goal: Goal, bits: int) -> float:
    """Of the goal's statements, each as a loss in [0, 1]."""
    with full_precision():
        scored = ((network.scores(inputs), labels) for inputs, labels in held.batches())
        rows = [rows_of(goal.metrics, s, s, y, 0, torch.zeros(len(y), dtype=torch.bool)) for s, y in scored]
    found = counts_of(goal.metrics, tree_map(lambda *parts: torch.cat(parts), *rows), held).statements
    budgets = shares(found, Budget(Fraction(1, 20), bits))
    return fmean(each.tally.upper(budget) for each, budget in zip(found, budgets, strict=True))


def choose_recipe(evidence: Evidence, effort: str, dials: Mapping[str, Any]) -> Recipe:
    """A recipe that has no obstacles. `dials` are the fields that the user has fixed."""
    recipe = Recipe(**dials)
    if not recipe.trains:
        return recipe
    chooser = _Chooser(evidence, *parts_of(recipe, evidence), _fixed(dials), ALLOWANCES[effort])
    first = chooser.repeatable(chooser.head_if_need_be(recipe))
    best = chooser.improved(chooser.augmented(first))
    return chooser.shortest(chooser.repeatable(best) if best.length > first.length else best)


def outline(evidence: Evidence, effort: str, dials: Mapping[str, Any]) -> tuple[Recipe, float]:
    """The recipe to start from, and the work of the trials if none helps, in runs of it. No held example is read."""
    recipe = Recipe(**dials)
    if not recipe.trains or recipe.moving == "head":
        return recipe, 0
    seen = parts_of(recipe, evidence)[0]
    chooser = _DryChooser(evidence, seen, seen, _fixed(dials), ALLOWANCES[effort])
    if chooser.must_freeze(first := chooser.affordable(recipe)):
        return replace(recipe, moving="head"), 0
    return first, chooser.trials(first)


def _fixed(dials: Mapping[str, Any]) -> set[str]:
    return {*dials, "length"} if "epochs" in dials else set(dials)


@dataclass
class _Chooser:
    """All processes follow the first one's findings."""

    evidence: Evidence
    seen: Sample
    held: Sample
    fixed: set[str]
    allowance: Allowance
    spent: float = 0
    scores: dict[Recipe, float] = field(default_factory=dict)

    def head_if_need_be(self, recipe: Recipe) -> Recipe:
        whole = self.affordable(recipe)
        return self.affordable(replace(recipe, moving="head")) if self.must_freeze(whole) else whole

    def must_freeze(self, whole: Recipe) -> bool:
        """A pretrained body that is too slow to train for this effort stays frozen."""
        job = self._job(whole)
        if not job.pretrained or self.fixed & {"moving", "length"} or self._work(whole) <= self.allowance.operations:
            return False
        return bool(last_layer(job.architecture.with_weights(job.start), job.seen))

    def affordable(self, recipe: Recipe) -> Recipe:
        if not (settings := self._settings(recipe)).steps:
            return recipe
        numbers = self._cost(recipe).numbers
        if "part" not in self.fixed and numbers * settings.batch / settings.parts > PART_NUMBERS:
            recipe = replace(recipe, part=2 ** max(2, math.floor(math.log2(PART_NUMBERS / numbers))))
        if "length" in self.fixed:
            return recipe
        job = self._job(recipe)
        least = self.allowance.least_steps // (2 if job.pretrained else 1)
        longest = 4 if usual_epochs(job.architecture.module, len(job.seen), job.pretrained) < 8 else 1
        usual = [replace(recipe, length=length) for length in sorted(LENGTHS) if 0 < length <= longest]
        shortest = next((each for each in usual if self._settings(each).steps >= least), usual[-1])
        fitting = [each for each in usual if self._work(each) * (1 + PILOT_SHARE) <= self.allowance.operations]
        return max([shortest, *fitting], key=lambda each: each.length)

    def repeatable(self, recipe: Recipe) -> Recipe:
        """Each coarser grid halves the chance that two machines part."""
        coarser = [] if "fineness" in self.fixed else range(self._settings(recipe).fineness - 1, 0, -1)
        job = with_fitted_head(self._job(recipe), recipe, self.evidence)
        for each in recipe, *(replace(recipe, fineness=fineness) for fineness in coarser):
            found = obstacles(each, job, self.evidence.device)
            if not (found := self.evidence.processes.gather(found)[0]):
                return each
        raise InputError(" ".join(found))

    def augmented(self, recipe: Recipe) -> Recipe:
        if not self._has_images(recipe) or {"move", "mirror"} <= self.fixed:
            return recipe
        settings = self._settings(recipe)
        epochs = settings.steps / (len(self.seen) // settings.batch)
        share = min(1, max(PILOT_SHARE, PILOT_STEPS / settings.steps))
        pilot = replace(recipe, epochs=share * epochs, move="none", mirror=False)
        if self.evidence.builtin:  # a narrow one notices the same changes
            pilot = replace(pilot, width=16)
        found = self._trial(pilot, "Studying the images", partial(augmentation, held=self.held, epochs=epochs)) or {}
        return replace(recipe, **{name: found[name] for name in found.keys() - self.fixed})

    def improved(self, recipe: Recipe) -> Recipe:
        if recipe.moving == "head":  # judging each trial would take a pass through the slow body
            return recipe
        for name, values in self._directions(recipe):
            for other in (replace(recipe, **{name: value}) for value in values if name not in self.fixed):
                untried = {recipe, other} - self.scores.keys()
                needed = sum(map(self._work, untried)) + max(self._work(recipe), self._work(other))  # with the last run
                if self.spent + needed > self.allowance.with_trials or self._score(other) >= self._score(recipe):
                    break
                recipe = other
        return recipe

    def shortest(self, recipe: Recipe) -> Recipe:
        """The same run in fewer bits, if the user's epochs are one of the lengths."""
        others = (replace(recipe, epochs=None, length=length) for length in LENGTHS if length)
        same = [other for other in others if self._run(other) == self._run(recipe)]
        return min([recipe, *same], key=lambda each: len(write_recipe(each)))

    def _directions(self, recipe: Recipe) -> list[tuple[str, list[Any]]]:
        """A dial and its values, which are tried in turn for as long as the bound improves."""
        settings, images = self._settings(recipe), self._has_images(recipe)

        def lengths(*factors: float) -> tuple[str, list[float]]:
            return "length", [recipe.length * factor for factor in factors if recipe.length * factor in LENGTHS]

        def rates(*factors: float) -> tuple[str, list[float]]:
            return "rate", [float(f"{settings.rate * factor:.0e}") for factor in factors if "rate" not in self.fixed]

        moves = [("move", [move]) for move in ("shift", "none", "warp") if images and move != recipe.move]
        if not self.allowance.thorough:
            return [lengths(1 / 4, 1 / 8, 1 / 16), *moves, rates(0.3, 0.1)]
        mirror = "mirror", [not recipe.mirror] if images else []
        optimiser = "optimiser", ["adam" if settings.optimiser == "muon" else "muon"]
        others: list[tuple[str, list[Any]]] = [mirror, rates(0.3, 0.1), rates(3), optimiser, ("decay", [0.5])]
        return [lengths(2, 4, 8), lengths(1 / 4, 1 / 8, 1 / 16), *moves, *others]

    def _score(self, recipe: Recipe) -> float:
        if recipe not in self.scores:
            goal = with_cap(self.evidence.goal, self.seen)
            judge = partial(mean_bound, held=self.held, goal=goal, bits=len(write_recipe(recipe)))
            self.scores[recipe] = self._trial(recipe, f"Trying recipe {len(self.scores) + 1}", judge) or math.inf
        return self.scores[recipe]

    def _trial(self, recipe: Recipe, doing: str, judge: Callable[[Network], T]) -> T | None:
        """None if the run diverges. A finished trial's verdict takes the place of its saved state."""
        self.spent += self._work(recipe)
        evidence = self.evidence
        checkpoint = evidence.checkpoint and evidence.checkpoint.part(f"{doing}: {recipe}")
        if checkpoint and "verdict" in (saved := checkpoint.load() or {}):
            return saved["verdict"]
        job = with_fitted_head(self._job(recipe), recipe, evidence)
        try:
            state = replay(
                recipe,
                job,
                device=evidence.device,
                processes=evidence.processes,
                progress=lambda _, fraction, estimate: evidence.progress(doing, fraction, estimate),
                checkpoint=checkpoint,
            )
            network = job.finished(state)
            found = judge(network.with_weights(tensors(network.module), evidence.device))
            verdict = evidence.processes.gather(found)[0]
        except Diverged:
            verdict = None
        if checkpoint:
            checkpoint.offer({"verdict": verdict})
        return verdict

    def _job(self, recipe: Recipe) -> Job:
        return job_of(recipe, self.evidence, self.seen)

    def _settings(self, recipe: Recipe) -> Settings:
        return self._job(recipe).settings(recipe)

    def _run(self, recipe: Recipe) -> tuple[Settings, int | None]:
        """All that tells two runs apart."""
        return self._settings(recipe), self._width(recipe)

    def _width(self, recipe: Recipe) -> int | None:
        return width_of(recipe, self.seen) if self.evidence.builtin else None

    def _work(self, recipe: Recipe) -> float:
        return self._cost(recipe).of(self._settings(recipe))

    def _cost(self, recipe: Recipe) -> Cost:
        """Counted on the CPU, so that the choice is the same with a GPU."""
        key = "cost", self.seen, self._width(recipe), recipe.moving
        return self.evidence.once(key, lambda: cost(Run(self._settings(recipe), self._job(recipe))))

    def _has_images(self, recipe: Recipe) -> bool:
        return any(map(is_image, tree_leaves(self._job(recipe).seen.take(torch.arange(1)))))


class _DryChooser(_Chooser):
    """Counts the work of trials, and runs none."""

    def trials(self, recipe: Recipe) -> float:
        if not self._settings(recipe).steps:
            return 0
        self.improved(self.augmented(recipe))
        return self.spent / self._work(recipe)

    def _trial(self, recipe: Recipe, doing: str, judge: Callable[[Network], T]) -> None:
        self.spent += self._work(recipe)
