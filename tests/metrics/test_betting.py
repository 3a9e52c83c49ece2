"""The betting tail, against exact arithmetic and against enumeration."""

from fractions import Fraction
from itertools import product
from math import prod

import numpy as np
import pytest
import torch

from adlcert.certificate.betting import STAKES, UNIT, betting_bound, in_units
from adlcert.certificate.tails import binomial_bound

DELTA = Fraction(1, 20)


def wealth(losses, mean):
    return sum(prod(1 - c + c * (1 - x) / (1 - mean) for x in losses) for c in STAKES) / len(STAKES)


@pytest.mark.parametrize("seed", range(6))
def test_the_exact_wealth_reaches_its_goal_at_the_bound_and_not_much_sooner(seed):
    rng = np.random.default_rng(seed)
    losses = rng.beta(*rng.uniform(0.2, 5, 2), size=60).round(3) * (rng.random(60) < 0.8)
    bound, exact = betting_bound(in_units(torch.tensor(losses)), DELTA, seed), list(map(Fraction, losses))
    assert wealth(exact, bound - Fraction(1, 2000)) < 2**seed / DELTA <= wealth(exact, bound)


def test_it_fails_no_more_often_than_delta_over_all_samples_of_a_small_world():
    values, delta = [0.0, 0.3, 1.0], Fraction(1, 4)
    samples = list(product(range(3), repeat=7))
    bounds = {
        key: betting_bound(in_units(torch.tensor(values)[list(key)]), delta)
        for key in {*map(tuple, map(sorted, samples))}
    }
    failures = []
    for chances in np.random.default_rng(0).dirichlet([0.7] * 3, 40):
        failures.append(sum(chances[list(s)].prod() for s in samples if bounds[tuple(sorted(s))] < chances @ values))
    assert 0.02 < max(failures) <= delta


def test_it_uses_the_variance():
    for seed in range(5):
        losses = np.random.default_rng(seed).beta(30, 70, 2000)
        assert 0.002 < betting_bound(in_units(torch.tensor(losses)), DELTA) - losses.mean() <= 0.004


@pytest.mark.parametrize(("wrong", "count", "bits"), [(0, 100, 0), (30, 1000, 0), (2000, 60_000, 3000), (9, 10, 0)])
def test_on_mistakes_it_is_a_little_above_the_binomial_bound(wrong, count, bits):
    exact = binomial_bound(wrong, count, DELTA, bits)
    bound = betting_bound((torch.arange(count) < wrong) * UNIT, DELTA, bits)
    assert exact <= bound <= exact + (exact - Fraction(wrong, count))


def test_nothing_is_proved_from_nothing_or_from_the_worst():
    assert betting_bound(torch.zeros(0, dtype=torch.int64), DELTA) == 1
    assert betting_bound(in_units(torch.tensor([1, torch.nan, torch.inf, 7])), DELTA) == 1


def test_units_round_up():
    losses = torch.rand(200, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) ** 8
    assert all(
        0 < Fraction(n, UNIT) - Fraction(x) < 2e-9
        for n, x in zip(in_units(losses).tolist(), losses.tolist(), strict=True)
    )
