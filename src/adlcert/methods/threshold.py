"""The threshold with the best certified specificity among those whose sensitivity is certified."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import torch

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.claim import message_for
from adlcert.certificate.counting import Counts
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import exact
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.recall import Sensitivity, Specificity
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import Tally
from adlcert.errors import InputError

FINEST = 20  # halvings of the range of the scores
FEW_BITS = 9  # the least that a threshold and its metrics cost


def choose_shift(proof: Proof, own: Bits, evidence: Evidence, budget: Budget, wanted: float) -> float:
    """The counted examples choose it, so a finer one costs more bits."""
    goal, unmoved = evidence.goal, _counts(proof, own, evidence, 0)
    gaps, sample, towards = unmoved.rows.gaps, unmoved.sample, 2 * goal.positive - 1
    if not proof.opaque:
        _require_shift_to_work(gaps, _counts(proof, own, evidence, 1).rows.gaps)
    # Building the shift into a bias rounds a little.
    tolerance = 0 if evidence.given and evidence.given.form == "predictions" else 1.05 * evidence.tolerance

    def bound(metric: Sensitivity, shift: float) -> Fraction:
        bits = len(message_for(proof, own, replace(evidence, goal=replace(goal, shift=shift))))
        wrong = ~((gaps + shift) * (2 * sample.labels - 1) > tolerance)
        (tally,) = metric.tallies(wrong, sample).values()
        return 1 - tally.upper(budget.pay(bits).split(len(goal.asked)))

    def candidates() -> Iterator[float]:
        top = math.frexp(float(gaps.nan_to_num(0).abs().max()) + 4 * tolerance)[1]
        for halvings in range(FINEST):
            step = towards * math.ldexp(1, max(-80, min(80, top - halvings)))
            counts = range(-(2**halvings), 2**halvings + 1)
            at = bisect_left(counts, True, key=lambda n: bound(Sensitivity(goal.positive), n * step) >= exact(wanted))
            yield from (n * step + 0.0 for n in counts[at : at + 1])

    shifts = [
        shift for shift in dict.fromkeys(candidates()) if bound(Sensitivity(goal.positive), shift) >= exact(wanted)
    ]
    if not shifts:
        share = budget.pay(len(message_for(proof, own, evidence))).split(len(goal.asked))
        raise InputError(_too_few(sample, goal.positive, wanted, share))
    return max(shifts, key=lambda shift: bound(Specificity(goal.positive), shift))


def positives_obstacles(sample: Sample, goal: Goal, budget: Budget, wanted: float) -> list[str]:
    """Before any work: would even a perfect count on these examples fall short?"""
    positive, share = goal.positive, budget.pay(FEW_BITS).split(len(goal.asked))
    draws = _positives(sample, positive)
    return [_too_few(sample, positive, wanted, share)] if 1 - Tally(draws, 0).upper(share) < exact(wanted) else []


def _counts(proof: Proof, own: Bits, evidence: Evidence, shift: float) -> Counts:
    return proof.recount(own, replace(evidence, goal=replace(evidence.goal, shift=shift))).counts


def _require_shift_to_work(before: torch.Tensor, after: torch.Tensor) -> None:
    if not abs(float((after - before).nanmedian()) - 1) < 1e-3:
        raise InputError(
            "A threshold is built into the bias of the model's last layer, but here that bias does not simply add to "
            "the scores. End the model in a dense layer, or use `holdout`, which applies a threshold itself."
        )


def _positives(sample: Sample, positive: int) -> int:
    rows = sample.subset((sample.labels == positive).nonzero()[:, 0])
    return rows.group_count or len(rows)


def _too_few(sample: Sample, positive: int, wanted: float, budget: Budget) -> str:
    needed = math.ceil((math.log(budget.delta) - budget.bits * math.log(2)) / math.log(wanted))
    what = "examples" if sample.groups is None else "groups with examples"
    return (
        f"The positives are too few to certify a sensitivity of {100 * wanted:g}%: {_positives(sample, positive):,} "
        f"{what} of {sample.classes[positive]!r} count. It takes about {needed:,} even if none is missed, and several "
        "times as many for a useful specificity."
    )
