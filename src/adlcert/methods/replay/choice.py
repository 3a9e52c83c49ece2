"""A recipe for an effort: the longest usual run that fits, then trials of its neighbours while work is left."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from adlcert.certificate.evidence import Checkpoint
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.cost import Cost, cost
from adlcert.certificate.proofs.replay.images import is_image
from adlcert.certificate.proofs.replay.obstacles import obstacles
from adlcert.certificate.proofs.replay.recipe import LENGTHS, Recipe, write_recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import Settings, held_share, settle
from adlcert.certificate.proofs.replay.training import ALONE, Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State
from adlcert.certificate.tails import binomial_bound
from adlcert.errors import InputError
from adlcert.methods.replay.effort import ALLOWANCES, Allowance
from adlcert.methods.replay.symmetry import augmentation

Deal = Callable[[Fraction], tuple[Tensor, Tensor]]  # a held share, to the positions of the seen and the held examples
T = TypeVar("T")

PILOT_SHARE = 0.06  # of the final run's steps
PILOT_STEPS = 32  # at least
PART_NUMBERS = 2**30  # written in one pass; about a quarter of them are in memory at once


def error_bound(network: Network, held: Sample, bits: int) -> float:
    mistakes = round(plain_error(network, held) * len(held))
    return float(binomial_bound(mistakes, len(held), Fraction(1, 20), bits))


def choose_recipe(
    architecture: Network,
    reference: State,
    sample: Sample,
    deal: Deal,
    effort: str,
    dials: Mapping[str, Any],
    *,
    pretrained: bool = False,
    device: torch.device | str = "cpu",
    processes: Processes = ALONE,
    progress: Callable[[str, float, None], None] = lambda *_: None,
    checkpoint: Checkpoint | None = None,
) -> Recipe:
    """A recipe that has no obstacles. `dials` are the fields that the user has fixed."""
    recipe = Recipe(**dials)
    if not recipe.trains:
        return recipe
    seen, held = map(sample.subset, deal(held_share(recipe, len(sample))))
    fixed = {*dials, "length"} if "epochs" in dials else set(dials)
    job = architecture, reference, seen
    allowance = ALLOWANCES[effort]
    chooser = _Chooser(recipe, fixed, allowance, job, held, pretrained, device, processes, progress, checkpoint)
    first = chooser.repeatable(chooser.affordable())
    best = chooser.improved(chooser.augmented(first))
    return chooser.shortest(chooser.repeatable(best) if best.length > first.length else best)


@dataclass
class _Chooser:
    start: Recipe
    fixed: set[str]
    allowance: Allowance
    job: tuple[Network, State, Sample]  # the architecture, the reference and the seen part
    held: Sample
    pretrained: bool
    device: torch.device | str
    processes: Processes  # all follow the first one's findings
    progress: Callable[[str, float, None], None]
    checkpoint: Checkpoint | None
    spent: float = 0
    scores: dict[Recipe, float] = field(default_factory=dict)

    def affordable(self) -> Recipe:
        recipe, settings = self.start, self._settings(self.start)
        if not settings.steps:
            return recipe
        if "part" not in self.fixed and self._cost.numbers * settings.batch / settings.parts > PART_NUMBERS:
            recipe = replace(recipe, part=2 ** max(2, math.floor(math.log2(PART_NUMBERS / self._cost.numbers))))
        if "length" in self.fixed:
            return recipe
        usual = [replace(recipe, length=length) for length in sorted(LENGTHS) if 0 < length <= 1]
        shortest = next((each for each in usual if self._settings(each).steps >= self.allowance.least_steps), usual[-1])
        fitting = [each for each in usual if self._work(each) * (1 + PILOT_SHARE) <= self.allowance.operations]
        return max([shortest, *fitting], key=lambda each: each.length)

    def repeatable(self, recipe: Recipe) -> Recipe:
        """Each coarser grid halves the chance that two machines part."""
        coarser = [] if "fineness" in self.fixed else range(self._settings(recipe).fineness - 1, 0, -1)
        for each in recipe, *(replace(recipe, fineness=fineness) for fineness in coarser):
            found = obstacles(each, *self.job, pretrained=self.pretrained, device=self.device)
            if not (found := self.processes.gather(found)[0]):
                return each
        raise InputError(" ".join(found))

    def augmented(self, recipe: Recipe) -> Recipe:
        if not self._has_images or {"move", "mirror"} <= self.fixed:
            return recipe
        settings = self._settings(recipe)
        epochs = settings.steps / (len(self.job[2]) // settings.batch)
        share = min(1, max(PILOT_SHARE, PILOT_STEPS / settings.steps))
        pilot = replace(recipe, epochs=share * epochs, move="none", mirror=False)
        found = self._trial(pilot, "Studying the images", partial(augmentation, held=self.held, epochs=epochs)) or {}
        return replace(recipe, **{name: found[name] for name in found.keys() - self.fixed})

    def improved(self, recipe: Recipe) -> Recipe:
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
        same = [other for other in others if self._settings(other) == self._settings(recipe)]
        return min([recipe, *same], key=lambda each: len(write_recipe(each)))

    def _directions(self, recipe: Recipe) -> list[tuple[str, list[Any]]]:
        """A dial and its values, which are tried in turn for as long as the bound improves."""
        settings = self._settings(recipe)

        def lengths(*factors: float) -> tuple[str, list[float]]:
            return "length", [recipe.length * factor for factor in factors if recipe.length * factor in LENGTHS]

        def rates(*factors: float) -> tuple[str, list[float]]:
            return "rate", [float(f"{settings.rate * factor:.0e}") for factor in factors if "rate" not in self.fixed]

        moves = [("move", [move]) for move in ("shift", "none", "warp") if self._has_images and move != recipe.move]
        if not self.allowance.thorough:
            return [lengths(1 / 4, 1 / 8, 1 / 16), *moves, rates(0.3, 0.1)]
        mirror = "mirror", [not recipe.mirror] if self._has_images else []
        optimiser = "optimiser", ["adam" if settings.optimiser == "muon" else "muon"]
        others: list[tuple[str, list[Any]]] = [mirror, rates(0.3, 0.1), rates(3), optimiser, ("decay", [0.5])]
        return [lengths(2, 4, 8), lengths(1 / 4, 1 / 8, 1 / 16), *moves, *others]

    def _score(self, recipe: Recipe) -> float:
        if recipe not in self.scores:
            judge = partial(error_bound, held=self.held, bits=len(write_recipe(recipe)))
            self.scores[recipe] = self._trial(recipe, f"Trying recipe {len(self.scores) + 1}", judge) or math.inf
        return self.scores[recipe]

    def _trial(self, recipe: Recipe, doing: str, judge: Callable[[Network], T]) -> T | None:
        """None if the run diverges. A finished trial's verdict takes the place of its saved state."""
        self.spent += self._work(recipe)
        checkpoint = self.checkpoint and self.checkpoint.part(f"{doing}: {recipe}")
        if checkpoint and "verdict" in (saved := checkpoint.load() or {}):
            return saved["verdict"]
        try:
            state = replay(
                recipe,
                *self.job,
                pretrained=self.pretrained,
                device=self.device,
                processes=self.processes,
                progress=lambda _, fraction, estimate: self.progress(doing, fraction, estimate),
                checkpoint=checkpoint,
            )
            verdict = self.processes.gather(judge(self.job[0].with_weights(state, self.device)))[0]
        except Diverged:
            verdict = None
        if checkpoint:
            checkpoint.offer({"verdict": verdict})
        return verdict

    def _settings(self, recipe: Recipe) -> Settings:
        return settle(recipe, self.job[0].module, len(self.job[2]), self.pretrained)

    def _work(self, recipe: Recipe) -> float:
        return self._cost.of(self._settings(recipe))

    @cached_property
    def _cost(self) -> Cost:
        """Counted on the CPU, so that the choice is the same with a GPU."""
        return cost(Run(self._settings(self.start), *self.job, self.pretrained))

    @cached_property
    def _has_images(self) -> bool:
        return any(map(is_image, tree_leaves(self.job[2].take(torch.arange(1)))))
