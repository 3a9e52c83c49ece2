"""The search of `certify` aims at what is asked."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import nn

import adlcert
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.top_k import TopK
from adlcert.certificate.network import Network
from adlcert.certificate.sample import Sample
from adlcert.methods.decoded import hyperparameters, subnetworks
from adlcert.methods.decoded.objective import objective_of
from adlcert.methods.problem import Problem
from tests.common import trained
from tests.metrics.common import prices, screening, tags, visits

INPUTS = list("abc")
MAE = {"metrics": "mae", "cap": 100_000}


@pytest.fixture(autouse=True)
def one_attempt(monkeypatch):
    monkeypatch.setattr(hyperparameters, "RATE_SCALES", (1,))


def certified(*given, **options):
    return adlcert.certify(*given, effort="quick", **options)


def linear(outputs=1):
    return nn.Linear(3, outputs)


def mlp(outputs=1, width=16):
    return nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, outputs))


def inputs_of(table):
    return torch.tensor(table[INPUTS].to_numpy(np.float32))


def test_asking_for_sensitivity_finds_as_many_positives_as_a_weighted_model():
    table = screening(share=0.05)
    weighted = LogisticRegression(class_weight="balanced").fit(table[INPUTS], table.result)
    found = (weighted.predict(table[INPUTS]) == "ill")[table.result == "ill"].mean()
    recalls = certified(table, metrics="sensitivity", positive="ill").recalls
    assert recalls["ill"] > found - 0.06 > certified(table).recalls["ill"]
    assert recalls["well"] > 0.75


def test_a_wanted_sensitivity_is_certified():
    table, fresh = screening(4000, share=0.3), screening(20_000, 1)
    made = certified(mlp, table, min_sensitivity=0.85, positive="ill")
    called = adlcert.predict(made, fresh, model=mlp) == "ill"
    assert 0.85 <= made.metrics[0]["bound"] < called[fresh.result == "ill"].mean()
    assert made.metrics[1]["bound"] > 0.35
    assert adlcert.verify(made, mlp, table).verified


def test_few_groups_buy_few_bits():
    table = visits(40, 30)
    made = certified(lambda: nn.Linear(12, 1), table, group="patient_id")
    assert made.bits < 45
    assert made.bound < 0.9


def test_a_large_group_weighs_no_more_than_a_small_one():
    table = screening(1600, share=0.5).assign(site=np.arange(1600).clip(max=600))
    table.loc[600:, "a"] *= -1
    assert certified(linear, table, group="site").metrics[0]["observed"] < 0.2


@pytest.mark.parametrize("model", [None, mlp])
def test_regression_from_a_fresh_start(model, tmp_path):
    table, fresh = (
        rows.assign(a=1500 + 200 * rows.a, b=rows.b + 9) if model is None else rows
        for rows in (prices(), prices(3000, 1))
    )
    assert adlcert.check(model, table, **MAE)
    made = certified(model, table, **MAE)
    errors = np.abs(adlcert.predict(made, fresh, model=model) - fresh.price)
    assert errors.mean() < made.bound < (26_000 if model is None else 16_000)
    assert adlcert.verify(made, model, table).verified
    made.report(tmp_path / "report.html")
    assert "mean absolute error" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("shift", "scale", "options", "most"),
    [(1940, 2e-4, {"metrics": "rmse", "cap": 10}, 3.2), (0, -1e-9, {"metrics": "beyond-15e-6"}, 0.12)],
)
def test_labels_may_have_any_level_and_scale(shift, scale, options, most):
    table = prices().assign(price=lambda rows: shift + scale * rows.price)
    assert certified(linear, table, **options).bound < most


def test_a_regression_carries_over_to_the_given_weights():
    class Scaled(nn.Linear):
        def __init__(self):
            super().__init__(3, 1)

        def forward(self, x):
            return 300_000 + 50_000 * super().forward(x)

    model, table, unlabeled = Scaled(), prices(), prices(2000, 1)[INPUTS]
    model.load_state_dict({"weight": torch.tensor([[1, -0.4, 0]]), "bias": torch.zeros(1)})
    made = certified(Scaled, table, weights=model, unlabeled=unlabeled, **MAE)
    assert 4000 < made.bound < 15_000
    assert adlcert.verify(made, Scaled, table, weights=model, unlabeled=unlabeled).verified


def test_a_large_network_is_cut_for_a_regression(monkeypatch, tmp_path):
    monkeypatch.setattr(subnetworks, "LEAST_WEIGHTS", 100)
    monkeypatch.setattr(subnetworks, "MOST_WEIGHTS", 100)
    made = certified(lambda: mlp(width=64), prices(), **MAE)
    adlcert.export(made, lambda: mlp(width=64), out=tmp_path / "w.safetensors")
    (model := mlp(width=64)).load_state_dict(load_file(tmp_path / "w.safetensors"))
    errors = np.abs(model(inputs_of(prices())).detach().numpy()[:, 0] - prices().price)
    assert errors.clip(upper=100_000).mean() == pytest.approx(made.metrics[0]["observed"], rel=1e-3)
    assert made.bound < 18_000


def test_several_labels():
    table, unlabeled, options = tags().drop(columns="old"), tags(2000, 1), {"metrics": "hamming", "label": "red,big"}
    truth = torch.tensor(np.c_[table.red, table.big]).float()
    made = certified(table, **options)
    assert (adlcert.predict(made, unlabeled[INPUTS]) != np.c_[unlabeled.red, unlabeled.big]).mean() < made.bound < 0.14
    model = trained(adlcert.initialise(mlp(2)), inputs_of(table), truth, loss=nn.BCEWithLogitsLoss())
    given = {"weights": model, "unlabeled": unlabeled[INPUTS]}
    made = certified(lambda: mlp(2), table, **given, **options)
    assert made.bound < 0.25
    assert adlcert.verify(made, lambda: mlp(2), table, **given).verified


def test_log_loss_gets_probabilities_that_are_not_sharpened():
    table = screening(2000, share=0.4)
    best = LogisticRegression().fit(table[INPUTS], table.result).predict_log_proba(table[INPUTS])
    least = -best[np.arange(2000), (table.result == "well").astype(int)].mean()
    assert certified(linear, table, metrics="log-loss").metrics[0]["observed"] < least + 0.03


def test_the_top_k_loss_ignores_the_best_rivals():
    labels, scores = torch.tensor([1, 2, 3]), torch.tensor([[30.0, 20, 10, 0]] * 3)
    sample = Sample(scores.__getitem__, labels, tuple("abcd"))
    objective = objective_of(
        Problem(architecture=Network(nn.Identity()), reference={}, sample=sample, goal=Goal((TopK(2),)))
    )
    losses = objective.losses(scores, objective.targets, 0.25, torch.tensor(1.0))[0]
    assert losses[0] < 0.01 < 3 < losses[1]
    assert objective.errors(scores, objective.targets)[:, 0].tolist() == [False, True, True]
