import itertools

import numpy as np
import pytest
from scipy.stats import binom

from adlcert.theory import estimators
from adlcert.theory.covers import literal_uniform, tuned_uniform
from adlcert.theory.measurement import bias, worst_variance

FIRST, SECOND = estimators.gaussian([2, -1], 0.5), estimators.gaussian([3, 0.5], 2)


@pytest.mark.parametrize(
    ("built", "target", "variance"),
    [
        (estimators.mean(FIRST, 5), [2, -1], 0.1),
        (estimators.linear_map([[3, 4], [0, 0]], FIRST), [2, 0], 12.5),
        (estimators.independent_sum(FIRST, SECOND), [5, -0.5], 2.5),
        (estimators.product(FIRST, SECOND), [6, -0.5], 4.5 * 11 - 36),
    ],
    ids=["mean", "linear map", "sum", "product"],
)
def test_each_rule_is_tight_for_gaussians(built, target, variance, rng):
    assert (list(built.target), built.variance) == (target, pytest.approx(variance))
    errors = built.draw(40_000, rng) - target
    assert bias(errors) < 4
    assert worst_variance(errors) == pytest.approx(variance, rel=0.04)


def test_the_product_rule_against_every_outcome():
    targets, deviations = np.array([0.5, -2, 1e-3]), np.array([1, 0.25, 3])
    outcomes = [np.prod(targets + deviations * signs) for signs in itertools.product((-1, 1), repeat=3)]
    assert estimators.product_variance(deviations**2, abs(targets)) == pytest.approx(np.var(outcomes))


def test_deviations_add_in_a_dependent_sum():
    coin = np.array([-1, 1])
    assert estimators.sum_variance([4, 9]) == np.var(2 * coin + 3 * coin)


@pytest.mark.parametrize("deviations", [1, 2, 8**0.5, 4])
def test_the_median_bound_against_the_binomial(deviations):
    for copies in range(1, 40):
        worst = binom.sf((copies - 1) // 2, copies, 1 / deviations**2)
        assert worst <= estimators.median_miss(deviations, copies) <= max(1, 2 / deviations) ** copies
        assert estimators.median_miss(deviations, copies) < (2 / deviations) ** copies


def test_a_median_rarely_strays(rng):
    # The worst case for Chebyshev's inequality at 3 deviations.
    jumpy = estimators.Estimator(
        np.zeros(1), 1, lambda n, rng: rng.choice([-3, 0, 3], (n, 1), p=[1 / 18, 8 / 9, 1 / 18])
    )
    assert 0 < np.mean(estimators.median(jumpy, 5)(20_000, rng) != 0) < estimators.median_miss(3, 5) < 1 / 9


@pytest.mark.parametrize("values", [1, 2, 1000, 10**30])
def test_accuracy_and_length_cannot_both_fail_surely(values):
    for cover in (literal_uniform(values), tuned_uniform(values)):
        missed = values * binom.sf((cover.groups - 1) // 2, cover.groups, 1 / cover.sharpness)
        assert missed + 1 / cover.markov < 1
