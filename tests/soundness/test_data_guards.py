"""Each slip in the data is refused before the search, with its cause; its honest twin is not."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn
from torch.utils.data import Dataset

import adlcert
from adlcert.methods.decoded.finder import Search
from tests.common import blobs, digits, mlp, quickly, trained_mlp

X, Y = blobs()


def obstacles(model, data, **options):
    return " ".join(adlcert.check(model, data, effort="quick", **options).obstacles)


def linear(inputs, classes):
    return lambda: nn.Sequential(nn.Flatten(), nn.Linear(inputs, classes))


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
        return "0"

    monkeypatch.setattr(Search, "best_message", search_while_the_data_changes)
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


def test_fresh_data_must_be_fresh():
    fresh, labels = blobs(seed=1)
    assert not obstacles(trained_mlp(), (X, Y), unlabeled=fresh, test=(fresh, labels))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), unlabeled=torch.cat([fresh, X[:1]]))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), test=(X[:50], Y[:50]))
    assert "repeats" in obstacles(trained_mlp(), (X, Y), unlabeled=fresh.repeat(3, 1))
