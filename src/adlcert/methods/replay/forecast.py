"""What `train` would do, and the bound to expect. Nothing here is proved, and no held example is trained on or scored.

The pilot cross-validates within the seen part. So it tells nothing of the held examples, whatever is chosen by it.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.budget import Budget
from adlcert.certificate.claim import message_for
from adlcert.certificate.counting import counts_of, rows_of, shares
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats.v2 import Statement
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.recall import Sensitivity
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.proofs.replay.cost import cost, expected_seconds
from adlcert.certificate.proofs.replay.head import last_layer
from adlcert.certificate.proofs.replay.obstacles import obstacles
from adlcert.certificate.proofs.replay.preparation import job_of, parts_of, width_of, with_cap
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.proofs.replay.recipe import Recipe, write_recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.training import Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import tensors
from adlcert.certificate.statements import statement_of
from adlcert.certificate.tallies import Average, Losses, Pairs, Tally
from adlcert.methods.replay.choice import PILOT_STEPS, outline

OPERATIONS = 1e11  # for the pilot: two or three seconds of one core
FOLDS = 4
MOST_EXAMPLES = 10_000
LEAST_EXAMPLES = 200  # if no more are affordable, there is no pilot
FORWARD = 1 / 3  # of the work of training on an example
FEW_STEPS = 128  # a run as short as this gains more from its steps than from its examples
USUAL_SHIFT = 1.25  # a threshold of the usual length in bits


@dataclass(frozen=True)
class Pilot:
    trained: int  # examples, in each fold
    scored: int  # in all folds
    shortened: bool  # or it moves less of the network than the run will
    statements: list[Statement]  # what it observed, and the bounds that the same results give on the held part


@dataclass(frozen=True)
class Forecast:
    seen: int
    held: int
    held_groups: int | None
    bits: int
    best: list[Statement]  # the bounds if no held example is wrong
    pilot: Pilot | None


class Plan(NamedTuple):
    shapes: dict[str, tuple[int, ...]]
    trained: set[str]
    obstacles: list[str]
    seconds: float | None = None
    forecast: Forecast | None = None


class Scored(NamedTuple):
    sample: Sample
    scores: Tensor
    void: Tensor


def plan(evidence: Evidence, budget: Budget, effort: str, dials: Mapping[str, Any], wanted: float | None) -> Plan:
    """`wanted` is the least sensitivity, if a threshold is to be moved."""
    recipe, trials = outline(evidence, effort, dials)
    seen, held = parts_of(recipe, evidence)
    whole = replace(recipe, moving=None)  # a head's features would take long
    job = job_of(whole, evidence, seen)
    network = job.architecture.with_weights(job.start, evidence.device)
    shapes = {name: tuple(tensor.shape) for name, tensor in job.start.items()}
    trained = {name for name, each in network.module.named_parameters() if each.requires_grad and recipe.trains}
    head = last_layer(network, job.seen) if recipe.trains and (job.pretrained or recipe.moving == "head") else None
    seconds = _seconds_to_score(network, seen if len(seen) else held) * len(held)
    if recipe.moving == "head" and recipe.trains:
        if head is None:
            return Plan(shapes, set(), ["The model does not end in a dense layer that could be trained alone."])
        trained = {name for name in trained if name.rpartition(".")[0] == head}
        seconds *= 1 + 2 * len(seen) / len(held)  # the features are computed in float64
    elif found := obstacles(replace(whole, fineness=dials.get("fineness", 1)), job, evidence.device):
        return Plan(shapes, trained, found)
    elif recipe.trains:
        seconds += (1 + trials) * expected_seconds(Run(job.settings(whole), job, evidence.device))

    goal = with_cap(evidence.goal, seen)
    written = replace(evidence, goal=evidence.goal if wanted is None else replace(evidence.goal, shift=USUAL_SHIFT))
    bits = len(message_for(ReplayProof(builtin=evidence.builtin, checksums=[]), write_recipe(recipe), written))

    def statements(scored: Scored) -> list[Statement]:
        return _statements(scored, goal, _draws(held) / _draws(scored.sample), budget.pay(bits))

    pilot = None
    if recipe.trains and (piloted := _pilot(evidence, recipe, seen, head_only=head is not None)):
        scored, size, shortened = piloted
        scored = scored if wanted is None else _with_threshold(scored, goal.positive, wanted, statements)
        pilot = Pilot(size, len(scored.sample), shortened, statements(scored))
    best = statements(_perfect(_first(seen if len(seen) else held, MOST_EXAMPLES)))
    return Plan(shapes, trained, [], seconds, Forecast(len(seen), len(held), held.group_count, bits, best, pilot))


def _pilot(evidence: Evidence, recipe: Recipe, seen: Sample, head_only: bool) -> tuple[Scored, int, bool] | None:
    """As many folds as the operations allow, or one shorter run. With the examples of a fold, and if it was cut."""
    whole = job_of(replace(recipe, moving=None), evidence, seen)
    to_score = 1 + FORWARD * cost(Run(whole.settings(recipe), whole)).example
    pool = _first(seen, min(MOST_EXAMPLES, int(OPERATIONS / to_score)))
    if len(pool) < min(LEAST_EXAMPLES, len(seen)) or _draws(pool) < 2 * FOLDS:
        return None
    shortened = len(pool) < len(seen) or (head_only and recipe.moving != "head")
    if head_only and recipe.moving != "head":
        recipe = Recipe(moving="head")
    if evidence.builtin:
        recipe = replace(recipe, width=width_of(recipe, seen))
    folds, spent, size = list[tuple[Tensor, Tensor, Tensor]](), 0.0, 0
    for training, rows in _folds(pool):
        job, scored = job_of(recipe, evidence, training), pool.subset(rows)
        settings = job.settings(recipe)
        one_step = cost(Run(settings, job)).of(replace(settings, steps=1))
        steps = max(settings.steps, min(FEW_STEPS, whole.settings(recipe).steps))
        if steps * one_step > OPERATIONS:
            if (steps := int(OPERATIONS / one_step)) < PILOT_STEPS:
                return None
            shortened = True
        run = replace(recipe, epochs=steps / (len(training) // settings.batch))
        try:
            network = job.finished(replay(run, job, device=evidence.device))
        except Diverged:
            return None
        void = torch.from_numpy(np.isin(scored.identities, training.identities) & (not evidence.terms.repeats))
        folds.append((rows, _scores(network.with_weights(tensors(network.module), evidence.device), scored), void))
        size, spent = len(training), spent + steps * one_step + to_score * len(pool if head_only else scored)
        if spent * (1 + 1 / len(folds)) > OPERATIONS:
            break
    rows, scores, void = map(torch.cat, zip(*folds, strict=True))
    return Scored(pool.subset(rows), scores, void), size, shortened


def _folds(pool: Sample) -> Iterator[tuple[Sample, Tensor]]:
    folds = _draw_numbers(pool) % FOLDS
    return ((pool.subset((folds != fold).nonzero()[:, 0]), (folds == fold).nonzero()[:, 0]) for fold in range(FOLDS))


def _first(part: Sample, most: int) -> Sample:
    """A part is in shuffled order, so its first draws are a random choice. No group is cut."""
    numbers = _draw_numbers(part)
    return part if len(part) <= most else part.subset((numbers <= numbers[max(0, most - 1)]).nonzero()[:, 0])


def _draw_numbers(part: Sample) -> Tensor:
    return torch.arange(len(part)) if part.groups is None else part.groups.unique_consecutive(return_inverse=True)[1]


def _draws(sample: Sample) -> int:
    return sample.group_count or len(sample)


def _scores(network: Network, sample: Sample) -> Tensor:
    with full_precision(), torch.no_grad():
        return torch.cat([network.scores(inputs).cpu().double() for inputs, _ in sample.batches()])


def _seconds_to_score(network: Network, sample: Sample) -> float:
    """For each example. The first pass warms caches."""
    _scores(network, sample.few(2))
    few, started = sample.few(32), time.perf_counter()
    _scores(network, few)
    return (time.perf_counter() - started) / len(few)


def _perfect(sample: Sample) -> Scored:
    labels, sure = sample.labels, 100.0
    if sample.task == "classification":
        scores = sure * torch.nn.functional.one_hot(labels, max(2, len(sample.classes))).double()
    else:
        answers = labels[:, None] if sample.task == "regression" else sure * (2 * labels.double() - 1)
        scores = torch.cat([torch.zeros(len(labels), 1), answers], 1)
    return Scored(sample, scores, torch.zeros(len(sample), dtype=torch.bool))


def _statements(scored: Scored, goal: Goal, factor: float, budget: Budget) -> list[Statement]:
    """The bounds from `factor` times as many draws with the same results."""
    sample, scores, void = scored
    found = counts_of(goal.metrics, rows_of(goal.metrics, scores, scores, sample.labels, 0, void), sample).statements
    pairs = zip(found, shares(found, budget), strict=True)
    return [statement_of(each, each.metric.value(_scaled(each.tally, factor).upper(share))) for each, share in pairs]


def _scaled(tally: Tally, factor: float) -> Tally:
    if isinstance(tally, Average):
        return replace(tally, parts=tuple(_scaled(part, factor) for part in tally.parts))
    if isinstance(tally, Pairs):
        return replace(tally, draws=round(factor * tally.draws))
    if isinstance(tally, Losses):
        count = round(factor * len(tally.draws))
        quantiles = (2 * torch.arange(count) + 1) * len(tally.draws) // max(1, 2 * count)
        return replace(tally, draws=tally.draws.sort().values[quantiles])
    return Tally(round(factor * tally.examples), round(factor * (tally.mistakes or 0)))


def _with_threshold(
    scored: Scored, positive: int, wanted: float, statements: Callable[[Scored], list[Statement]]
) -> Scored:
    """Moved no further towards the positive class than the sensitivity needs, or else all the way."""
    towards = 2 * positive - 1
    gaps = towards * (scored.scores[:, 1] - scored.scores[:, 0]).nan_to_num(0)
    steps = (1e-6 - gaps[scored.sample.labels == positive]).sort().values.tolist() or [0.0]

    def moved(step: float) -> Scored:
        return scored._replace(scores=scored.scores + torch.tensor([0, towards * step], dtype=torch.float64))

    def suffices(step: float) -> bool:
        return all(each.bound >= wanted for each in statements(moved(step)) if each.name == Sensitivity.pattern)

    return moved(steps[min(bisect_left(steps, True, key=suffices), len(steps) - 1)])
