"""Which bounds hold for which network, and what is read from them."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from adlcert.norms.classical.margin_bounds import STEP, UnionBound
from adlcert.norms.description import GRID, smallest_class
from adlcert.norms.measured import Norms
from adlcert.norms.survey import BOUNDS
from adlcert.theory.layers import FixedMap, Residual
from tests.norms.helpers import Forward, filled, jacobian, measured, randn, surveyed, top

PAPER = {"daniely_granot_literal", "daniely_granot_tuned"}
DIRECT, FROM_ZERO = {"daniely_granot_direct"}, {"direct_from_zero"}
PEELING = {"neyshabur_2015_frobenius", "neyshabur_2015_path", "golowich_2018_frobenius", "golowich_2018_path"}
COUNT, BFT, GRAF = {"parameter_count"}, {"bartlett_foster_telgarsky"}, {"graf_2022"}
PAC_BAYES, UNIT_WISE = {"neyshabur_2018_pac_bayes"}, {"neyshabur_2019_unit_wise"}
IMAGES = randn(40, 1, 4, 4)


def dense(activation, bias=True):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 5, bias), activation, nn.Linear(5, 3, bias))


def convolutional(activation, pool, bias=True, mode="zeros"):
    first = nn.Conv2d(1, 2, 3, padding=1, bias=bias, padding_mode=mode)
    return nn.Sequential(first, activation, pool, nn.Flatten(), nn.Linear(8, 3, bias))


def residual(activation):
    def forward(m, x):
        x = m.a(x)
        return m.head(activation(m.b(activation(m.c(x))) + m.shortcut(x)).mean((2, 3)))

    parts = {"a": nn.Conv2d(1, 2, 3, padding=1), "b": nn.Conv2d(3, 3, 1), "c": nn.Conv2d(2, 3, 3, 2, 1)}
    return Forward(forward, **parts, shortcut=nn.Conv2d(2, 3, 1, 2), head=nn.Linear(3, 3))


def crossing(m, x):
    first = m.a(x.flatten(1)).tanh()
    second = m.b(first)
    return (first + second).tanh() + second


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (dense(nn.ReLU(), bias=False), set(BOUNDS)),
        (dense(nn.ReLU()), set(BOUNDS) - GRAF),
        (dense(nn.LeakyReLU()), PAPER | DIRECT | FROM_ZERO | COUNT | BFT | PEELING | PAC_BAYES),
        (dense(nn.LeakyReLU(2.0)), PAPER | DIRECT | COUNT | BFT),
        (dense(nn.ReLU6()), PAPER | DIRECT | COUNT | BFT),
        (dense(nn.Sigmoid()), PAPER | DIRECT | BFT),
        (dense(nn.GELU()), PAPER | DIRECT | BFT),
        (dense(nn.GELU("tanh")), PAPER | DIRECT | BFT),
        (dense(nn.Softplus(beta=2)), PAPER | DIRECT | BFT),
        (nn.Sequential(dense(nn.ReLU()), nn.ReLU()), COUNT | BFT | PAC_BAYES),
        (convolutional(nn.ReLU(), nn.MaxPool2d(2)), COUNT | BFT),
        (convolutional(nn.ReLU(), nn.AvgPool2d(2), bias=False), COUNT | BFT | PEELING | GRAF),
        (convolutional(nn.ReLU(), nn.AvgPool2d(2), bias=False, mode="reflect"), COUNT | BFT | PEELING),
        (convolutional(nn.SiLU(), nn.AvgPool2d(2)), PAPER | BFT),
        (convolutional(nn.Tanh(), nn.MaxPool2d(2)), BFT),
        (residual(torch.relu), COUNT),
        (residual(torch.tanh), PAPER),
        (Forward(crossing, a=nn.Linear(16, 3), b=nn.Linear(3, 3)), set()),
    ],
)
def test_a_network_gets_exactly_the_bounds_that_hold_for_it(model, expected):
    found = surveyed(filled(model), IMAGES, torch.arange(40) % 3, input_norm=10)
    assert {name for name, bound in found.items() if bound.value is not None} == expected
    assert all(bound.reason.startswith("layer '") for bound in found.values() if bound.value is None)


def test_without_an_input_norm_only_the_bounds_that_need_one_are_missing():
    for activation, needy in (nn.Tanh(), PAPER), (nn.ReLU(), PAPER | PAC_BAYES):
        found = surveyed(filled(dense(activation)), IMAGES)
        assert {name for name, bound in found.items() if "--input-norm" in (bound.reason or "")} == needy


def test_the_class_of_a_residual_network_holds_it():
    model, start = filled(residual(torch.tanh)), filled(residual(torch.tanh), seed=1)
    _, block, _, pool, _ = smallest_class(measured(model, IMAGES, start), 10).layers
    assert isinstance(block, Residual) and [len(block.branch), len(block.shortcut)] == [3, 1]
    assert isinstance(pool, FixedMap) and pool.norm == pytest.approx(1 / 2)
    strided = block.branch[0]
    assert (strided.inputs, strided.outputs, strided.weights, strided.biases) == (32, 12, 54, 3)
    assert (strided.reads, strided.positions) == (4, 4)
    radii, initial = strided.radii, jacobian(start.c, (2, 4, 4))
    assert {radii.spectral, radii.frobenius, radii.bias} <= set(GRID)
    assert radii.spectral >= top(jacobian(model.c, (2, 4, 4)) - initial) and radii.reference >= top(initial)
    assert 1 <= radii.frobenius / (model.c.weight - start.c.weight).norm() <= 2**0.25
    assert 1 <= radii.bias / (model.c.bias - start.c.bias).norm() <= 2**0.25
    assert radii.reference_bias >= start.c.bias.double().norm()


def test_the_union_spends_no_more_than_delta_and_rounds_up():
    spent = 0.0
    for power in range(-1000, 3000):
        union, value = UnionBound(), STEP ** (power - 0.5)
        assert value < union.round_up(value) < value * STEP
        spent += math.exp(-union.nats)
    assert 0.99 < spent < 1


def test_each_operator_norm_is_computed_once(monkeypatch):
    calls, original = [], Norms._operator_norm
    monkeypatch.setattr(Norms, "_operator_norm", lambda *arguments: calls.append(1) or original(*arguments))
    for activation, each in (nn.ReLU(), 1), (nn.Sigmoid(), 3):
        calls.clear()
        model, start = (filled(nn.Sequential(dense(activation, False), activation), seed) for seed in (0, 1))
        surveyed(model, IMAGES, reference=start, input_norm=10)
        assert len(calls) == 2 * each


def threshold(x):
    """Classifies by the sign of the first coordinate."""
    model = nn.Sequential(nn.Linear(x.shape[1], 2, bias=False))
    model[0].weight.data = torch.eye(x.shape[1])[:1] * torch.tensor([[-1.0], [1.0]])
    return model


def noisy_signs(count):
    """One label in ten is flipped, so the true error of `threshold` is 0.1."""
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.choice([-1.0, 1.0], (count, 2)), dtype=torch.float32)
    return x, ((x[:, 0] > 0) ^ torch.tensor(rng.random(count) < 0.1)).long()


def test_bounds_that_say_something_stay_above_the_true_error():
    x, y = noisy_signs(50_000)
    values = [bound.value for bound in surveyed(threshold(x), x, y, input_norm=1.5).values() if bound.value]
    assert len(values) == len(BOUNDS) - 3 and min(values) > 0.1
    assert sum(value < 0.3 for value in values) >= 5


def test_the_direct_bounds_beat_guessing_and_stay_above_the_true_error():
    x, y = noisy_signs(50_000)
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False))
    model[0].weight.data, model[2].weight.data = torch.tensor([[1.0, 0], [-1, 0]]), torch.tensor([[1.0, -1]])
    found = surveyed(model, x, y)
    assert 0.1 < found["direct_from_zero"].value < found["daniely_granot_direct"].value < 0.35


def test_the_forecast_is_the_size_at_which_a_like_sample_beats_guessing():
    x, y = noisy_signs(20)
    guessing = 1 - float(y.bincount().max()) / 20
    forecasts = surveyed(threshold(x), x, y, input_norm=1.5)
    for name in "parameter_count", "golowich_2018_path", "neyshabur_2018_pac_bayes":
        copies = forecasts[name].examples_needed / 20
        more, fewer = (
            surveyed(threshold(x), x.repeat(k, 1), y.repeat(k), input_norm=1.5)[name].value
            for k in (math.ceil(copies), math.floor(copies / 1.01))
        )
        assert more < guessing <= fewer


def test_a_network_no_better_than_guessing_never_beats_it():
    x, y = noisy_signs(20)
    found = surveyed(threshold(x), x, 1 - y, input_norm=1.5)
    assert all(bound.examples_needed is None for bound in found.values())
    assert found["graf_2022"].value > 1


def test_extreme_weights_give_reasons():
    huge = filled(nn.Sequential(nn.Flatten(), *(nn.Linear(16, 16) for _ in range(12))), scale=1e-3)
    for layer in huge[1:]:
        layer.weight.data[0, 1:], layer.weight.data[:, 0] = 1e30, 0  # a huge row that the next layer ignores
    huge[-1].weight.data[0] = 0
    found = surveyed(huge, IMAGES, input_norm=10)
    assert "trivial bound" in found["daniely_granot_tuned"].reason
    assert all("too large" in found[name].reason for name in BFT | PAC_BAYES | {"golowich_2018_frobenius"})
    assert found["parameter_count"].value > 1
