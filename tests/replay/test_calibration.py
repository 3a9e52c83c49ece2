"""On random labels every network's true error is one half, so a lower bound is a failure."""

from fractions import Fraction

import torch
from torch import nn

from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.reference import builtin_reference
from adlcert.methods.replay.choice import error_bound
from benchmarks.replay_nets import as_sample, dealer

TRIALS = 60


def failures(peek):
    architecture, generator, count = Network(nn.Linear(100, 2)), torch.Generator().manual_seed(0), 0
    for _ in range(TRIALS):
        sample = as_sample(torch.randn(60, 100, generator=generator), torch.randint(2, (60,), generator=generator))
        seen, held = map(sample.subset, dealer(sample)(Fraction(1, 2)))
        state = replay(Recipe(epochs=8), architecture, builtin_reference(architecture.module), sample if peek else seen)
        count += error_bound(architecture.with_weights(state), held, 0) < 0.5
    return count


def test_the_bound_fails_no_more_often_than_delta_allows():
    assert failures(peek=False) <= 7  # more has a chance of 1% at δ = 0.05


def test_a_replay_that_saw_the_held_part_would_be_caught():
    assert failures(peek=True) > TRIALS / 2
