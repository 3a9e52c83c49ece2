"""`bounds` as people call it."""

import copy
import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import adlcert
from adlcert.cli import main
from adlcert.report.bounds_plots import plot_bounds, plot_margins
from adlcert.report.document import figure_up
from tests.norms.helpers import Forward, filled, randn, top

CODE = """
from torch import nn
def net():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.Sigmoid(), nn.Linear(6, 3))
"""
TUNED = "daniely_granot_tuned"
BYTES = np.random.default_rng(0).integers(0, 256, (90, 4, 4), dtype=np.uint8)
PIXELS, LABELS = torch.tensor(BYTES)[:, None] / 255, torch.arange(90) % 3


def net(seed=0):
    return filled(nn.Sequential(nn.Flatten(), nn.Linear(16, 6), nn.Sigmoid(), nn.Linear(6, 3)), seed)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bounded_net.py").write_text(CODE)
    save_file(net().state_dict(), "trained.safetensors")
    save_file(net(1).state_dict(), "start.safetensors")
    np.savez("data.npz", x=BYTES, y=LABELS.numpy())
    usual = "--model bounded_net.py:net --weights trained.safetensors --reference start.safetensors --data data.npz"

    def run(*more):
        monkeypatch.setattr(sys, "argv", ["adlcert", "bounds", *usual.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_json_is_one_object_that_matches_the_function(command):
    status, out, _ = command("--json")
    printed = json.loads(out)
    assert status == 0
    assert (
        printed["bounds"] == adlcert.bounds(net(), (PIXELS, LABELS), reference=net(1).state_dict()).to_dict()["bounds"]
    )
    assert all((bound["value"] is None) != (bound["reason"] is None) for bound in printed["bounds"])
    for layer in printed["layers"]:
        weight, start = (model.get_submodule(layer["name"]).weight.data.double() for model in (net(), net(1)))
        assert 1 <= layer["operator_norm"] / top(weight) <= 1.001
        assert 1 <= layer["operator_distance"] / top(weight - start) <= 1.001
        assert layer["frobenius_distance"] == pytest.approx(float((weight - start).norm()))


def test_the_text_and_the_plots(command, tmp_path):
    status, out, _ = command("--plots", "pictures")
    text = " ".join(out.split())
    assert status == 0
    assert "Daniely-Granot, tuned" in text and "layer '2' (sigmoid) is not piecewise linear" in text
    assert "bytes divided by 255, so their norm is at most √16" in text
    assert [Image.open(tmp_path / "pictures" / name).format for name in ("bounds.png", "margins.png")] == ["PNG"] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--input-norm 1", "an example has norm"),
        ("--input-norm nan", "finite number above 0"),
        ("--delta 1", "between 0 and 1"),
        ("--plots data.npz", "names a folder"),
        ("--plots no/such/folder", "Cannot write"),
    ],
)
def test_bad_input_is_named(command, options, cause):
    status, out, error = command(*options.split())
    assert (status, out) == (2, "") and cause in error


def test_the_input_norm_never_comes_from_the_sample():
    def input_norm(x, **more):
        result = adlcert.bounds(net(), (x, LABELS), **more)
        assert (result[TUNED].value is None) == (result.input_norm is None)
        assert any("seen or unseen" in line for line in result.assumptions) == (result.input_norm is not None)
        return result.input_norm

    assert input_norm(PIXELS) == input_norm(PIXELS / 9) == input_norm(BYTES.reshape(90, 16)) == 4
    assert input_norm(PIXELS - 0.1) is input_norm(PIXELS.flatten(1)) is None
    assert input_norm(PIXELS - 0.1, input_norm=7) == pytest.approx(7, rel=1e-5)


def test_the_model_its_mode_and_the_random_state_are_left_alone():
    model = filled(nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(8, 3)))
    before, state = copy.deepcopy(model.train().state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        result = adlcert.bounds(model, (PIXELS, LABELS))
    assert result["golowich_2018_frobenius"].value > 1 and [layer.name for layer in result.layers] == ["0", "4"]
    assert model.training and torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def separable(count=4000):
    model = nn.Linear(2, 1)
    model.weight.data, model.bias.data = torch.tensor([[40.0, 0]]), torch.zeros(1)
    x = randn(count, 2)
    return model, x, (x[:, 0] > 0).long()


def test_a_probability_has_the_margins_of_its_logit():
    model, x, y = separable(300)
    logits, probabilities = (adlcert.bounds(m, (x, y)) for m in (model, nn.Sequential(model, nn.Sigmoid())))
    assert logits.margins.max() > 80  # where a float32 sigmoid is exactly 1
    assert np.array_equal(logits.margins, probabilities.margins) and logits.bounds[2] == probabilities.bounds[2]


def test_a_reference_that_fits_the_sample_is_refused():
    model, x, y = separable()
    with pytest.raises(adlcert.InputError, match="already fits"):
        adlcert.bounds(model, (x, y), reference=model.state_dict())
    assert "other data" in repr(adlcert.bounds(model, (x, y), reference=model.state_dict(), pretrained=True))


def test_a_bound_below_one_needs_a_sound_sample():
    model, x, y = separable()
    assert adlcert.bounds(model, (x, y))["parameter_count"].value < 0.25
    oversampled = x[:400].repeat(10, 1), y[:400].repeat(10)
    with pytest.raises(adlcert.InputError, match="oversampling"):
        adlcert.bounds(model, oversampled)
    assert adlcert.bounds(model, oversampled, repeats=True).examples == 4000
    with pytest.raises(adlcert.InputError, match="mean 0 exactly"):
        adlcert.bounds(model, (x - x.mean(0), y))
    fitted = torch.tensor([1.0, 0])
    with pytest.raises(adlcert.InputError, match="not one of its tensors"):
        adlcert.bounds(Forward(lambda m, x: m.a(x * fitted), a=model), (x, y))


def test_code_needs_weights():
    with pytest.raises(adlcert.InputError, match="--weights"):
        adlcert.bounds(net, (PIXELS, LABELS))


def test_a_network_with_attention_gets_reasons_a_table_and_plots():
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = filled(
        Forward(lambda m, x: m.head(m.encoder(x.view(-1, 4, 4))[:, 0]), encoder=encoder, head=nn.Linear(4, 3))
    )
    result = adlcert.bounds(model, (PIXELS, LABELS))
    assert all(bound.value is None and "encoder" in bound.reason for bound in result.bounds)
    assert "head" in [layer.name for layer in result.layers] and "All: " in repr(result)
    assert [text.get_text() for text in plot_bounds(result).axes[0].texts] == ["does not apply"] * len(result.bounds)
    assert sum(patch.get_data().values.sum() for patch in plot_margins(result).axes[0].patches) == pytest.approx(1)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.12301, "0.124"), (1.0, "1.0"), (27877.4, "27,900"), (999_001.0, "1.00e6"), (1.2301e200, "1.24e200"), (0, "0")],
)
def test_figures_are_rounded_up(value, text):
    assert figure_up(value) == text
