"""A new last layer is fitted to centred features of size 1. Its scale and a listed bias then make up for both.

Pretrained features share a large mean. Noise in the weights turns it into a shift of every score, and a fit that must
keep that shift small spends its bits there, or collapses to guessing. The mean itself is never written: once the
weights are coded, the shift is one known number for each class, and takes a few bits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from adlcert.certificate.bits import Bits
from adlcert.certificate.network import as_scores
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import MOST_EXPONENT, USUAL_SCALE, Anchor, Part, Spread, read, write
from adlcert.certificate.proofs.replay.loss import centre_and_scale
from adlcert.certificate.reference import builtin_reference
from adlcert.methods.decoded.objective import objective_of
from adlcert.methods.decoded.plans import Plan, constant
from adlcert.methods.problem import Problem

LEAST_SHARE = 0.3  # of the features' energy; removing a smaller mean saves fewer bits than listing the bias costs
GAINS = range(-32, -1)  # in quarter octaves, relative to the largest shift
OFFSETS = 257  # constants to try adding to every score


def centred(problem: Problem, plans: list[Plan]) -> tuple[Problem, list[Plan], Callable[[Bits], Bits]]:
    """The problem and the plans to search on, and what turns a message for it into one for `problem`."""
    names = sorted({name for plan in plans for name in plan.parts})
    layer = problem.unfrozen(problem.architecture.module) if problem.unfrozen else None
    is_number, is_last = problem.sample.task == "regression", type(layer) is not nn.Sequential or len(layer) == 1
    layer = layer[0] if type(layer) is nn.Sequential else layer
    new = names[1:] if is_number else names  # the bias's anchor is then the labels' level
    is_new = len(names) == 2 and all(
        plan.parts[name].anchor == Anchor.ZERO for plan in plans for name in new if name in plan.parts
    )
    if type(layer) is not nn.Linear or not is_new or layer.bias is None or (is_number and not is_last):
        return problem, plans, lambda message: message
    features = problem.sample.take(torch.arange(len(problem.sample)))
    if not isinstance(features, Tensor) or features.ndim != 2 or not 0 < (energy := features.norm() ** 2) < math.inf:
        return problem, plans, lambda message: message
    objective = objective_of(problem)
    mean = features.mean(0) if objective.is_even else objective.weights @ features / len(features)
    if len(features) * mean.square().sum() <= LEAST_SHARE * energy:
        if is_number:  # its bias comes out finer when it is coded in place
            return problem, plans, lambda message: message
        mean.zero_()
    features -= mean
    # A fit starts from weights of the usual size, which suit features of size 1, and changes their scale only slowly.
    exponent = round(-4 * math.log2(float(features.norm()) / features.numel() ** 0.5 or 1))
    sample = replace(problem.sample, take=lambda rows: features.index_select(0, rows).mul_(2 ** (exponent / 4)))

    centre, size = centre_and_scale(sample.labels) if is_number else (0, 1)

    def restored(message: Bits) -> Bits:
        rescaled = _rescaled(message, problem, names[1], exponent)
        return _with_bias_shift(rescaled, problem, names, features, mean, centre)

    # A first guess for the raw features would not suit these.
    drawn = {name: size * tensor for name, tensor in builtin_reference(problem.architecture.module).items()}
    plans = [
        replace(
            plan, start=drawn, parts={name: Part(Anchor.ZERO, spread=part.spread) for name, part in plan.parts.items()}
        )
        for plan in plans
    ]
    imitated = None if problem.imitated is None else problem.imitated - centre
    return replace(problem, sample=replace(sample, labels=sample.labels - centre), imitated=imitated), plans, restored


def _rescaled(message: Bits, problem: Problem, weight: str, exponent: int) -> Bits:
    description = read(message, problem.reference)
    if (part := description.parts.get(weight)) is None or part.spread is None:
        return message
    scale = min(USUAL_SCALE + MOST_EXPONENT, max(USUAL_SCALE - MOST_EXPONENT, part.spread.scale + exponent))
    parts = description.parts | {weight: replace(part, spread=replace(part.spread, scale=scale))}
    return write(replace(description, parts=parts), problem.reference)


def _with_bias_shift(
    message: Bits, problem: Problem, names: list[str], features: Tensor, mean: Tensor, centre: float
) -> Bits:
    """The message with whichever bias gives the least bound. `features` are the centred ones."""
    bias, weight = names
    description, state = read(message, problem.reference), decode(message, problem.reference)
    shift = state[weight] @ mean
    scores = features @ state[weight].T + state[bias] + shift
    spread = description.parts.get(bias, Part(Anchor.ZERO)).spread
    objective, task, rows = objective_of(problem), problem.sample.task, torch.arange(len(scores))

    def estimate(candidate: Bits, listed: Tensor) -> float:
        moved = scores + listed
        if problem.is_plain:
            answers = moved.argmax(1) if len(shift) > 1 else moved[:, 0] > 0
            return objective.estimate(float((answers != problem.sample.labels).float().mean()), len(candidate))
        errors = objective.summed_errors(as_scores(moved, task, probabilities=False), rows)
        return objective.estimate(float(errors[0]) / len(rows), len(candidate))

    candidates = {message: torch.zeros_like(shift)}
    if task == "regression" and spread:
        found = _two_terms(float(centre - shift), float(state[bias]), spread)
    else:
        listed_biases = _listed_biases(centre - shift, relative=task == "classification" and len(shift) > 1)
        found = ((replace(part, spread=spread), listed) for part, listed in listed_biases)
    for part, listed in found:
        parts = description.parts | {bias: part}
        candidates[write(replace(description, parts=parts), problem.reference)] = listed
    return min(candidates, key=lambda candidate: estimate(candidate, candidates[candidate]))


def _two_terms(wanted: float, coded: float, spread: Spread) -> Iterator[tuple[Part, Tensor]]:
    """Ways to add `wanted` to one coded value: an anchor, and a new scale that covers what the anchor misses."""
    for octaves in torch.arange(-3, 3, 0.25).tolist() if wanted + coded else ():
        anchor = constant((wanted + coded) * 2**octaves, 1)
        level = math.copysign(2 ** (anchor.gain / 4 + len(anchor.entries) / 2), wanted + coded)
        if (rest := wanted + coded - level) * coded > 0:
            by = round(4 * math.log2(rest / coded))
            if abs(spread.scale + by - USUAL_SCALE) <= MOST_EXPONENT:
                part = replace(anchor, spread=replace(spread, scale=spread.scale + by))
                yield part, torch.tensor([level + coded * (2 ** (by / 4) - 1)])


def _listed_biases(wanted: Tensor, relative: bool) -> Iterator[tuple[Part, Tensor]]:
    """For each gain, the list nearest to `wanted` and its values. Any constant may be added to `relative` scores."""
    size = float(wanted.abs().max())
    if not 0 < size < torch.inf:
        return
    offsets = torch.linspace(-2 * size, 2 * size, OFFSETS) if relative else torch.zeros(1)
    targets = wanted + offsets[:, None]
    for gain in (round(4 * math.log2(size)) + step for step in GAINS):
        if abs(gain) <= MOST_EXPONENT:
            units = targets / 2 ** (gain / 4)
            entries = (2 * units.abs().log2()).round().clamp_min(1) * units.sign() * (units.abs() > 0.7)
            values = entries.sign() * 2 ** (entries.abs() / 2 + gain / 4)
            best = (values - wanted).var(1, correction=0).argmin()
            yield Part(Anchor.LISTED, gain, None, tuple(entries[best].long().tolist())), values[best]
