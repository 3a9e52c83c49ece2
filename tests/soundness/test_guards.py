"""Each slip is refused before the search, with its cause; its honest twin is not."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn
from torch.utils.data import Dataset

import adlcert
from adlcert.methods.decoded import search
from tests.common import blobs, digits, mlp, quickly, trained, trained_mlp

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


class Jittered(Dataset):
    def __init__(self, chance):
        self.chance = chance

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row] + 0.1 * (np.random.rand() < self.chance), Y[row]


def test_random_augmentation_is_refused():
    assert "evaluate with" in obstacles(mlp, Jittered(0.5))
    assert not obstacles(mlp, Jittered(0))


def test_data_that_starts_to_change_during_the_search_is_refused(monkeypatch):
    data = Jittered(0)

    def search_while_the_data_changes(*_):
        data.chance = 0.01
        return []

    monkeypatch.setattr(search, "plan_groups", search_while_the_data_changes)
    np.random.seed(0)
    with pytest.raises(adlcert.InputError, match="differs between two passes"):
        quickly(mlp, data)


def test_oversampling_needs_the_users_word_which_is_recorded():
    rows = torch.cat([torch.arange(400), (Y == 0).nonzero()[:, 0]])
    assert "oversampling" in obstacles(mlp, (X[rows], Y[rows]))
    assert "by nature" in " ".join(quickly(mlp, (X[rows], Y[rows]), repeats=True).claim.assumptions)


@pytest.mark.parametrize("augment", [lambda x: x.flip(-1), lambda x: x + 0.01 * torch.randn_like(x)])
def test_augmented_copies_are_refused(augment):
    images, labels = digits()
    assert "copy" in obstacles(linear(64, 10), (torch.cat([images, augment(images)]), labels.repeat(2)))


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
@pytest.mark.parametrize("fitted", [StandardScaler(), MinMaxScaler(), PCA(3)], ids=str)
def test_a_step_fitted_to_the_sample_is_refused(load, fitted):
    inputs, labels = load(return_X_y=True)
    assert not obstacles(linear(inputs.shape[1], labels.max() + 1), (inputs, labels))
    inputs = fitted.fit_transform(inputs)
    assert "unpaid" in obstacles(linear(inputs.shape[1], labels.max() + 1), (inputs, labels))


def test_target_encoding_of_coin_flips_is_refused():
    generator = np.random.default_rng(0)
    flips, category = generator.integers(2, size=600), generator.integers(400, size=600)
    encoded = (np.bincount(category, flips) / np.bincount(category).clip(1))[category]
    assert "target encoding" in obstacles(linear(2, 2), (np.c_[generator.normal(size=600), encoded], flips))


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


def test_fresh_data_must_be_fresh():
    fresh, labels = blobs(seed=1)
    assert not obstacles(trained_mlp(), (X, Y), unlabeled=fresh, test=(fresh, labels))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), unlabeled=torch.cat([fresh, X[:1]]))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), test=(X[:50], Y[:50]))
    assert "repeats" in obstacles(trained_mlp(), (X, Y), unlabeled=fresh.repeat(3, 1))


def test_all_obstacles_come_at_once():
    model = trained_mlp()
    with pytest.raises(adlcert.InputError, match=r"(?s)3 things.*already fits.*repeats.*also in"):
        quickly(model, (torch.cat([X, X[:20]]), torch.cat([Y, Y[:20]])), reference=model, test=(X, Y))
