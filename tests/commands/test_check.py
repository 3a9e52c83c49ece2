"""`check`, where it checks `train`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import adlcert
from adlcert.methods.replay import choice, forecast
from tests.common import blobs, mlp, trained_mlp

pytestmark = pytest.mark.usefixtures("brief")
X, Y = blobs()
NOISY = torch.where(torch.arange(len(Y)) % 8 == 0, (Y + 1) % 3, Y)
BRIEF = {"epochs": 4, "rate": 0.03}


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ("--epochs 1 --out c.json --save w.safetensors", "train"),
        ("--seed 0", "certify"),
        ("--model nets.py:mlp", "certify"),
        ("--model nets.py:mlp --epochs 0", "train"),
    ],
)
def test_the_options_say_which_command_is_checked_and_nothing_is_written(run, options, command):
    before = set(Path().iterdir())
    status, out, _ = run(f"check --data train.npz {options} --json")
    found = json.loads(out)
    assert (status, found["command"], found["forecast"] is None) == (0, command, command == "certify")
    assert set(Path().iterdir()) - {Path("__pycache__")} == before


def test_the_other_command_is_offered_and_a_mixture_refused(run):
    assert "--command train" in repr(adlcert.check(mlp, (X, Y))).replace("\n", " ")
    status, _, errors = run("check --data train.npz --model nets.py:mlp --command train --weights weights.safetensors")
    assert status == 2 and "--weights for `certify`" in errors


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, NOISY), {"held": 0.25}),
        ((X, NOISY), {"metrics": "balanced-error,log-loss", "cap": 1, "group": torch.arange(len(Y)) // 2}),
        ((X, (Y == 1).long()), {"metrics": "auc", "min_sensitivity": 0.4}),
        ((X, X[:, :2].sum(1).double() + NOISY), {"metrics": "mae", "cap": 1}),
        ((X, (X[:, :2] > 0).long()), {"metrics": "hamming"}),
    ],
)
def test_the_forecast_is_near_the_certificate(data, options):
    checked, made = (call(data, **BRIEF, **options) for call in (adlcert.check, adlcert.train))
    found = checked.to_dict()["forecast"]
    assert "Forecast, not a guarantee" in repr(checked)
    assert (found["seen"], found["held"]) == (made.seen, made.examples)
    assert found["bits"] == made.bits or "min_sensitivity" in options
    for ours, real in zip(found["metrics"], made.metrics, strict=True):
        assert (ours["name"], ours["bound"]) == (real["name"], pytest.approx(real["bound"], abs=0.1))


def test_too_few_held_positives_are_foretold():
    assert "too few positives" in repr(adlcert.check((X, (Y == 1).long()), min_sensitivity=0.85, epochs=1))


@pytest.mark.full_effort
def test_the_forecast_owes_nothing_to_the_held_examples(monkeypatch):
    def checked():
        return adlcert.check(mlp, (X, NOISY), command="train", metrics="recall").forecast

    def parts_of(*arguments, real=forecast.parts_of):
        seen, held = real(*arguments)
        return seen, replace(held, take=None, labels=0 * held.labels)

    monkeypatch.setattr(forecast, "OPERATIONS", 5e9)
    plainly = checked()
    for module in forecast, choice:
        monkeypatch.setattr(module, "parts_of", parts_of)
    assert plainly.pilot and checked() == plainly


def test_a_pilot_is_cut_short_or_left_out_if_it_would_be_slow(monkeypatch):
    monkeypatch.setattr(forecast, "OPERATIONS", 5e9)
    assert adlcert.check(mlp, (X, Y), epochs=1000).forecast.pilot.shortened
    monkeypatch.setattr(forecast, "OPERATIONS", 1e6)
    found = adlcert.check(mlp, (X, Y), epochs=10_000).to_dict()["forecast"]
    (error,) = found["metrics"]
    assert error["bound"] is None
    assert error["best"] == pytest.approx(1 - (0.05 / 2 ** found["bits"]) ** (1 / 200), abs=1e-4)


@pytest.mark.parametrize("dials", [{"moving": "head"}, {}])
def test_only_the_last_layer_of_a_frozen_or_slow_body_is_trained(monkeypatch, dials):
    monkeypatch.setitem(choice.ALLOWANCES, "normal", choice.Allowance(1, 1, 32))
    monkeypatch.setattr(forecast, "OPERATIONS", 5e9)
    found = adlcert.check(mlp, (X, Y), dials=dials, reference=trained_mlp().state_dict(), pretrained=True)
    assert found.described.keys() == {"2.weight", "2.bias"} and found.forecast.pilot


def test_a_run_that_cannot_be_repeated_is_an_obstacle():
    found = adlcert.check(lambda: nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3)), (X, Y), batch=1)
    assert not found and "BatchNorm" in found.obstacles[0] and "`train` would refuse" in repr(found)
