"""Each slip is refused before the search, with its cause; its honest twin is not."""

import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, digits, quickly, trained, trained_mlp

X, Y = blobs()


def obstacles(model, data, **options):
    return " ".join(adlcert.check(model, data, effort="quick", **options).obstacles)


def linear(inputs, classes):
    return lambda: nn.Sequential(nn.Flatten(), nn.Linear(inputs, classes))


def test_a_reference_that_fits_the_sample_needs_the_users_word():
    model = trained_mlp()
    with pytest.raises(adlcert.InputError, match="already fits"):
        quickly(model, (X, Y), reference=adlcert.snapshot(model))
    assert not obstacles(model, (X, Y), reference=adlcert.snapshot(model), pretrained=True)


def test_a_half_trained_reference_is_caught_and_untrained_ones_pass():
    images, labels = digits()
    torch.manual_seed(0)
    assert not any(obstacles(linear(64, 10), digits(), reference=linear(64, 10)()) for _ in range(3))
    early = trained(linear(64, 10)(), images, labels, steps=4, rate=0.01)
    assert "already fits" in obstacles(linear(64, 10), digits(), reference=early)


def test_a_reference_with_batch_statistics_has_seen_data():
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
    model(X)
    assert "has seen data" in obstacles(model, (X, Y), reference=adlcert.snapshot(model))


class Wrapped(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.layer, self.change = nn.Linear(6, 3), change
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return self.change(self, self.layer(x))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _, h: h - h.mean(0), "rest of the batch"),
        (lambda _, h: h.cumsum(0), "rest of the batch"),
        (lambda _, h: nn.functional.batch_norm(h, None, None, training=True), "rest of the batch"),
        (lambda _, h: nn.functional.dropout(h), "chance"),
        (lambda _, h: h + 0.1 * torch.randn_like(h), "chance"),
        (lambda model, h: h + 0 * model.calls.add_(1), "changes its own tensor"),
    ],
)
def test_a_network_must_be_a_function_of_one_input(change, cause):
    assert cause in obstacles(lambda: Wrapped(change), (X, Y))


def test_the_verifier_also_refuses_a_network_that_reads_the_batch():
    certificate = quickly(lambda: Wrapped(lambda _, h: h), (X, Y))
    sharpened = Wrapped(lambda _, h: h * len(h))  # the same predictions, so only the guard can object
    with pytest.raises(adlcert.ClaimRejected, match="rest of the batch"):
        adlcert.verify(certificate, sharpened, (X, Y))


def test_a_model_no_better_than_chance_stops_unless_allowed():
    assert "--preprocess" in obstacles(trained_mlp(), (X, (Y + 1) % 3))
    assert not obstacles(trained_mlp(), (X, (Y + 1) % 3), allow_chance=True)


def test_all_obstacles_come_at_once():
    model = trained_mlp()
    with pytest.raises(adlcert.InputError, match=r"(?s)3 things.*already fits.*repeats.*also in"):
        quickly(model, (torch.cat([X, X[:20]]), torch.cat([Y, Y[:20]])), reference=model, test=(X, Y))
