"""A bound on the mean of independent losses in [0, 1], by betting against each candidate mean μ.

For a stake c, the product of 1 − c + c(1 − x)/(1 − μ) over the losses has mean 1 if μ is right. So has the average
over the stakes, which by Markov's inequality stays below 1/δ with probability 1 − δ. It grows with μ.
"""

from bisect import bisect_left
from fractions import Fraction

import numpy as np
import torch
from flint import arb, ctx
from torch import Tensor

from adlcert.certificate.tails import GRID, PRECISION, ball

UNIT = 2**32  # a loss of 1
STAKES = [Fraction(c, 512) for c in (512, 496, 448, 384, 256, 192, 128, 96, 64, 48, 32, 16, 8, 4, 2, 1)]
KNOTS = [k * k * UNIT // 128**2 for k in range(129)]


def in_units(losses: Tensor) -> Tensor:
    """Whole numbers, rounded up by more than float64 can have lost. A loss that is not a number is 1."""
    return (losses.double().nan_to_num(1).clamp(0, 1) * (UNIT * (1 + 2.0**-48))).ceil().long().clamp_max(UNIT)


def betting_bound(losses: Tensor, delta: Fraction, bits: int = 0) -> Fraction:
    """The least μ on the grid at which the wealth is proved to reach 2^bits / delta, or 1. `losses` are in units."""
    if not (0 < delta < 1 and bits >= 0):
        raise ValueError(f"no tail bound at {delta} with {bits} bits")
    spread = _on_knots(losses)
    with ctx.workprec(PRECISION):
        needed = len(STAKES) * arb(2) ** bits / ball(delta)
        start = max(1, _estimate(spread, float(needed.log())) - 1)
        proved = (mean for mean in range(start, GRID) if _wealth(spread, Fraction(mean, GRID)) >= needed)
        return Fraction(next(proved, GRID), GRID)


def _on_knots(losses: Tensor) -> dict[Fraction, Fraction]:
    """Each loss shared between the knots around it, keeping its mean. A factor's logarithm is concave, so it falls."""
    knots = torch.tensor(KNOTS)
    below = torch.bucketize(losses, knots[1:-1], right=True)
    counts = below.bincount(minlength=len(KNOTS) - 1).tolist()
    excess = torch.zeros(len(counts), dtype=torch.int64).index_add_(0, below, losses - knots[below]).tolist()
    weights = [Fraction(0)] * len(KNOTS)
    for k, (count, above) in enumerate(zip(counts, excess, strict=True)):
        share = Fraction(above, KNOTS[k + 1] - KNOTS[k])
        weights[k] += count - share
        weights[k + 1] += share
    return {Fraction(knot, UNIT): weight for knot, weight in zip(KNOTS, weights, strict=True) if weight}


def _wealth(spread: dict[Fraction, Fraction], mean: Fraction) -> arb:
    """Summed over the stakes."""
    terms = [(ball((1 - loss) / (1 - mean)), ball(weight)) for loss, weight in spread.items()]
    stakes = [ball(stake) for stake in STAKES if stake < 1 or 1 not in spread]  # a loss of 1 takes a whole stake
    return sum((sum((w * (1 - c + c * gain).log() for gain, w in terms), arb(0)).exp() for c in stakes), arb(0))


def _estimate(spread: dict[Fraction, Fraction], log_needed: float) -> int:
    """The same search in floats. It only says where the proof starts."""
    losses, weights, stakes = (np.array(list(values), float) for values in (spread, spread.values(), STAKES))

    def reaches(mean: int) -> bool:
        factors = 1 - stakes[:, None] + stakes[:, None] * (1 - losses) / (1 - mean / GRID)
        with np.errstate(divide="ignore"):
            return bool(np.logaddexp.reduce((np.log(factors) * weights).sum(1)) >= log_needed)

    return bisect_left(range(GRID), True, key=reaches)
