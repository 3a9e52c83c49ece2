"""A recipe for an effort: the longest usual run that fits, then trials of its neighbours while work is left."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.batches import is_image
from adlcert.certificate.proofs.replay.cost import cost
from adlcert.certificate.proofs.replay.obstacles import MOST_CHANCE, parting_chance
from adlcert.certificate.proofs.replay.recipe import LENGTHS, Recipe, write_recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import Settings, held_share, settle
from adlcert.certificate.proofs.replay.training import ALONE, Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State
from adlcert.certificate.tails import binomial_bound
from adlcert.methods.replay.effort import ALLOWANCES
from adlcert.methods.replay.symmetry import augmentation

Deal = Callable[[Fraction], tuple[Tensor, Tensor]]  # a held share, to the positions of the seen and the held examples
Judge = Callable[[Network, Sample, int], float]  # a network, the held part and the message's bits; lower is better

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
    progress: Callable[[str, float, None], None] | None = None,
    judge: Judge = error_bound,
    draws: int | None = None,
) -> Recipe:
    """`dials` are the fields of a recipe that the user has fixed. `draws` counts the groups, if there are any."""
    recipe, allowance = Recipe(**dials), ALLOWANCES[effort]
    seen, held = map(sample.subset, deal(held_share(recipe, draws or len(sample))))
    fixed = {*dials, "length"} if "epochs" in dials else set(dials)

    def settings(recipe: Recipe) -> Settings:
        return settle(recipe, architecture.module, len(seen), pretrained)

    def start(recipe: Recipe) -> Run:
        return Run(settings(recipe), architecture, reference, seen, pretrained, device)

    def trained(recipe: Recipe, doing: str) -> Network | None:
        nonlocal left
        left -= work(recipe)
        shown = progress and (lambda _, fraction, estimate: progress(doing, fraction, estimate))
        options: dict[str, Any] = {"pretrained": pretrained, "device": device, "processes": processes}
        try:
            return architecture.with_weights(
                replay(recipe, architecture, reference, seen, progress=shown, **options), device
            )
        except Diverged:
            return None

    def work(recipe: Recipe) -> float:
        return prices.of(settings(recipe))

    def score(recipe: Recipe) -> float:
        network = trained(recipe, f"Trying recipe {len(scores) + 1}")
        return processes.gather(judge(network, held, len(write_recipe(recipe))) if network else math.inf)[0]

    if not settings(recipe).steps:
        return recipe
    # Counted on the CPU, whose kernels differ from a GPU's.
    prices, left = cost(Run(settings(recipe), architecture, reference, seen, pretrained)), allowance.operations
    if "part" not in fixed and prices.numbers * settings(recipe).batch / settings(recipe).parts > PART_NUMBERS:
        recipe = replace(recipe, part=2 ** max(2, math.floor(math.log2(PART_NUMBERS / prices.numbers))))
    if "length" not in fixed:
        usual = [replace(recipe, length=length) for length in sorted(LENGTHS) if 0 < length <= 1]
        shortest = next((each for each in usual if settings(each).steps >= allowance.least_steps), usual[-1])
        affordable = [each for each in usual if work(each) * (1 + PILOT_SHARE) <= left]
        recipe = max([shortest, *affordable], key=lambda each: each.length)

    images = any(map(is_image, tree_leaves(seen.take(torch.arange(1)))))
    if images and not {"shift", "mirror"} <= fixed:
        steps, per_epoch = settings(recipe).steps, len(seen) // settings(recipe).batch
        pilot_steps = min(steps, max(PILOT_STEPS, PILOT_SHARE * steps))
        if pilot := trained(
            replace(recipe, epochs=pilot_steps / per_epoch, shift=False, mirror=False), "Studying the images"
        ):
            found = processes.gather(augmentation(pilot, held, steps / per_epoch))[0]
            recipe = replace(recipe, **{name: found[name] for name in found.keys() - fixed})

    scores: dict[Recipe, float] = {}
    for direction in _directions(settings(recipe), images, allowance.thorough):
        for change in direction(recipe):
            other = replace(recipe, **change)
            needed = work(other) + max(work(other), work(recipe)) + (0 if recipe in scores else work(recipe))
            if change.keys() & fixed or needed > left:
                break
            for each in recipe, other:
                if each not in scores:
                    scores[each] = score(each)
            if scores[other] >= scores[recipe]:
                break
            recipe = other

    if "fineness" not in fixed:
        chance = processes.gather(parting_chance(start(recipe), start(recipe))[0])[0]
        if MOST_CHANCE < chance < 8 * MOST_CHANCE:  # each coarser grid halves it
            recipe = replace(recipe, fineness=settings(recipe).fineness - math.ceil(math.log2(chance / MOST_CHANCE)))
    return recipe


def _directions(start: Settings, images: bool, thorough: bool) -> Iterator[Callable[[Recipe], list[dict[str, Any]]]]:
    """Each gives changes that go further and further one way, and is followed for as long as the bound improves."""

    def lengths(*factors: float) -> Callable[[Recipe], list[dict[str, Any]]]:
        return lambda recipe: [{"length": recipe.length * f} for f in factors if recipe.length * f in LENGTHS]

    def rates(*factors: float) -> Callable[[Recipe], list[dict[str, Any]]]:
        return lambda _: [{"rate": float(f"{min(10, start.rate * factor):.0e}")} for factor in factors]

    yield lengths(1 / 4, 1 / 8, 1 / 16)
    if images:
        yield lambda recipe: [{"shift": not recipe.shift}]
    yield lengths(2, 4, 8) if thorough else lambda _: []
    yield rates(0.3, 0.1)
    if thorough:
        yield rates(3)
        if images:
            yield lambda recipe: [{"mirror": not recipe.mirror}]
        yield lambda _: [{"optimiser": "adam" if start.optimiser == "muon" else "muon"}]
        yield lambda _: [{"decay": 0.3}]
