"""docs/format.md, "Tails". The binomial one is exact. The others use floats, which decide all but a near tie."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from fractions import Fraction
from functools import cache

import numpy as np
from scipy.special import logsumexp, rel_entr

MILLION = 10**6
KNOTS = [Fraction(k, 128) ** 2 for k in range(129)]
STAKES = np.array([1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 448, 496, 512])[:, None] / 512


def least(passes):
    return Fraction(1 + bisect_left(range(1, MILLION), True, key=lambda n: passes(Fraction(n, MILLION))), MILLION)


def ln(fraction):
    return math.log(fraction.numerator) - math.log(fraction.denominator)


@cache
def binomial(k, m, epsilon):
    def passes(p):
        wrong, right, ways = p.numerator, p.denominator - p.numerator, 0
        for i in range(k + 1):
            ways = ways * right + math.comb(m, i) * wrong**i
        return ways * right ** (m - k) <= epsilon * p.denominator**m

    return least(passes)


def inverse_kl(q, c):
    return least(lambda p: p > q and rel_entr(float(q), float(p)) + rel_entr(float(1 - q), float(1 - p)) >= c)


def betting(losses, epsilon):
    weights = defaultdict(int)
    for loss in losses:
        k = min(bisect_right(KNOTS, loss), 128)
        upper = (loss - KNOTS[k - 1]) / (KNOTS[k] - KNOTS[k - 1])
        weights[k - 1] += 1 - upper
        weights[k] += upper
    x, w = np.array([(KNOTS[k], weight) for k, weight in weights.items() if weight], float).reshape(-1, 2).T

    def passes(p):
        with np.errstate(divide="ignore"):
            logs = (w * np.log(1 - STAKES + STAKES * (1 - x) / float(1 - p))).sum(1)
        return logsumexp(logs) - math.log(len(STAKES)) >= -ln(epsilon)

    return least(passes)
