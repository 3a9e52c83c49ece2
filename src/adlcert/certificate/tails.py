"""Tail bounds, proved in ball arithmetic. A comparison of balls is true only when it is certain."""

from collections.abc import Callable, Iterable
from fractions import Fraction

from flint import arb, ctx, fmpq
from scipy.special import betainccinv

GRID = 10**6  # bounds are multiples of 1/GRID
PRECISION = 192


def ball(value: Fraction | int) -> arb:
    return arb(fmpq(value.numerator, value.denominator))


def binomial_bound(count: int, trials: int, delta: Fraction, bits: int = 0) -> Fraction:
    """The least p on the grid for which P(Binomial(trials, p) ≤ count) ≤ delta / 2^bits is proved, or 1."""
    if not (0 <= count <= trials and 0 < delta < 1 and bits >= 0):
        raise ValueError(f"no tail bound for {count} of {trials} at {delta} with {bits} bits")
    with ctx.workprec(PRECISION):
        allowed = ball(delta) / arb(2) ** bits
        near = GRID * betainccinv(count + 1, trials - count, float(allowed))
        guesses = (int(near), int(near) + 1) if 0 <= near <= GRID else ()
        return least(lambda p: bool(_lower_tail(count, trials, p) <= allowed), guesses)


def kl_bound(mean: Fraction, rate: arb) -> Fraction:
    """kl⁻¹: the least p on the grid, above the mean, for which kl(mean ‖ p) ≥ rate is proved, or 1."""
    return least(lambda p: p > mean and bool(relative_entropy(mean, p) >= rate))


def relative_entropy(q: Fraction, p: Fraction) -> arb:
    """kl(q ‖ p) between two coins, for 0 < p < 1."""
    return sum((ball(ours) * ball(ours / theirs).log() for ours, theirs in [(q, p), (1 - q, 1 - p)] if ours), arb(0))


def least(proved: Callable[[Fraction], bool], guesses: Iterable[int] = ()) -> Fraction:
    """Bisection on the grid, `guesses` first. Whatever `proved` does, the answer is 1 or a point at which it held."""
    low, high, untried = 0, GRID, iter(guesses)
    while high - low > 1:
        middle = next((guess for guess in untried if low < guess < high), (low + high) // 2)
        low, high = (low, middle) if proved(Fraction(middle, GRID)) else (middle, high)
    return Fraction(high, GRID)


def _lower_tail(count: int, trials: int, p: Fraction) -> arb:
    """An upper bound on P(Binomial(trials, p) ≤ count), summed from its last term down."""
    if count > trials * p + 1 + 10 * trials**0.5:
        return arb(1)  # far above the mean: true enough, and quick
    success, failure = ball(p), ball(1 - p)
    term = arb.bin_uiui(trials, count) * success**count * failure ** (trials - count)
    total = term
    for k in range(count, 0, -1):
        ratio = failure * k / (success * (trials - k + 1))
        # The ratio falls with k, so a geometric series bounds all the terms that are left.
        if ratio < 1 and (rest := term * ratio / (1 - ratio)) < total / 2**60:
            return total + rest
        term *= ratio
        total += term
    return total
