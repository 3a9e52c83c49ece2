import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import betaincinv, gammaln, logsumexp

from adlcert.certificate.tails import GRID, binomial_bound

STEP = Fraction(1, GRID)
DELTA = Fraction(1, 20)


def exact_tail(count, trials, p):
    return sum(math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(count + 1))


@given(st.integers(1, 150), st.data(), st.fractions(Fraction(1, 1000), Fraction(999, 1000)), st.integers(0, 1500))
def test_the_bound_is_the_exact_one_rounded_up(trials, data, delta, bits):
    count = data.draw(st.integers(0, trials))
    bound, allowed = binomial_bound(count, trials, delta, bits), delta / 2**bits
    assert bound == 1 or exact_tail(count, trials, bound) <= allowed
    assert bound == STEP or exact_tail(count, trials, bound - STEP) >= allowed


def test_all_mistakes_prove_nothing():
    assert binomial_bound(50, 50, DELTA) == 1


@pytest.mark.parametrize(("count", "trials"), [(0, 10_000), (100, 10_000), (5 * 10**7, 10**9)])
def test_with_no_bits_it_is_clopper_and_pearsons_bound(count, trials):
    assert 0 <= binomial_bound(count, trials, DELTA) - betaincinv(count + 1, trials - count, 0.95) <= 1e-6


def test_a_million_bits_do_not_underflow():
    count, trials, bits = 20_000, 10**7, 10**6

    def log_tail_excess(p):
        terms = [
            gammaln(trials + 1)
            - gammaln(k + 1)
            - gammaln(trials - k + 1)
            + k * math.log(p)
            + (trials - k) * math.log1p(-p)
            for k in range(count - 50, count + 1)
        ]
        return logsumexp(terms) - math.log(0.05) + bits * math.log(2)

    assert 0 <= binomial_bound(count, trials, DELTA, bits) - brentq(log_tail_excess, 0.01, 0.5) <= 1e-6


@pytest.mark.parametrize("arguments", [(5, 4, DELTA, 0), (-1, 4, DELTA, 0), (1, 4, Fraction(1), 0), (1, 4, DELTA, -1)])
def test_nonsense_gets_no_bound(arguments):
    with pytest.raises(ValueError, match="no tail bound"):
        binomial_bound(*arguments)
