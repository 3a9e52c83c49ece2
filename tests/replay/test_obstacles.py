"""What another machine could not repeat is refused by name, and the rest is not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.obstacles import obstacles
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.reference import builtin_reference
from tests.replay.cases import CASES, as_sample, floats, whole_numbers


class Between(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.function, self.last = nn.Linear(6, 8), function, nn.Linear(8, 3)

    def forward(self, x):
        return self.last(self.function(self, self.first(x)))


def found(module, seen=None):
    return " ".join(obstacles(Recipe(), Job(Network(module), builtin_reference(module), seen or floats(6))))


@pytest.mark.parametrize("name", CASES)
def test_ordinary_networks_pass_even_in_a_long_run(name):
    recipe, architecture, seen = CASES[name]
    recipe = replace(recipe, epochs=1000, fineness=None)
    assert obstacles(recipe, Job(architecture, builtin_reference(architecture.module), seen)) == []


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda _, x: F.dropout(x, 0.1), "bernoulli"),
        (lambda _, x: x + torch.randn_like(x), "randn_like"),
        (lambda _, x: x + torch.tensor(np.random.rand(8)), "outside torch"),
        (lambda _, x: x.type("torch.FloatTensor"), "less than float64"),
        (lambda _, x: x * (x.exp().log() > x), "equal in theory"),
        (lambda _, x: x / 0, "not finite"),
        (lambda self, x: F.dropout(x, 0.1, self.training) + (torch.randn_like(x) if self.training else 0), ""),
        (lambda _, x: x.half().float().amax(1, keepdim=True) + x, ""),
        (lambda self, x: F.rrelu(x, training=self.training), ""),
        (lambda _, x: F.rrelu(x, training=True), "rrelu"),
    ],
)
def test_operations(function, named):
    text = found(Between(function))
    assert named in text and bool(text) == bool(named)


def test_weights_that_change_in_a_prediction():
    module = nn.Sequential(nn.EmbeddingBag(9, 8, max_norm=1), nn.Linear(8, 3))
    assert "changes 0.weight" in found(module, as_sample(whole_numbers(9, 96, 4), whole_numbers(3, 96)))


def test_nothing_to_train():
    assert "Nothing can be trained" in found(nn.Linear(6, 3).requires_grad_(False))


def test_batch_norm_needs_two_examples():
    module = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
    assert "BatchNorm" in found(module, floats(6).subset(torch.arange(1)))
