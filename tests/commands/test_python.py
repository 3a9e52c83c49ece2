import copy
import inspect
import random

import numpy as np
import pytest
import torch
from scipy.special import betaincinv
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import adlcert
from adlcert.api import resuming
from adlcert.methods import journal
from tests.common import blobs, mlp, quickly, trained, trained_mlp

X, Y = blobs()


def random_states():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


def test_no_call_changes_the_model_its_mode_or_the_random_state():
    model = trained(nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(0.1), nn.Linear(6, 3)), X, Y)
    model[1].eval()
    kept, before = copy.deepcopy(model.state_dict()), random_states()
    loader = DataLoader(TensorDataset(X, Y), 32, shuffle=True, drop_last=True)
    certificate = quickly(model, loader)
    assert adlcert.verify(certificate, model, loader).examples == len(X)
    assert adlcert.export(certificate, model) is not model
    assert adlcert.check(model, loader)
    assert adlcert.snapshot(model).keys() == kept.keys()
    assert random_states() == before
    assert [layer.training for layer in model] == [True, False, True]
    assert all(tensor.equal(kept[name]) for name, tensor in model.state_dict().items())


def test_the_seed_alone_fixes_the_certificate():
    first = quickly(trained_mlp(), (X, Y), seed=5)
    model = trained_mlp()
    torch.manual_seed(99)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert quickly(model, (X, Y), seed=5).claim == first.claim
    assert quickly(model, (X, Y), seed=6).claim.message != first.claim.message


def test_a_snapshot_is_a_copy_and_is_a_printed_assumption():
    model = adlcert.initialise(mlp())
    reference = adlcert.snapshot(model)
    certificate = quickly(trained(model, X, Y), (X, Y), reference=reference)
    assert "The reference never saw these examples." in certificate.claim.assumptions
    # The built-in reference is those same weights, and it needs no trust.
    assert adlcert.verify(certificate, mlp, (X, Y), reference="builtin").bound == certificate.bound


def test_initialise_uses_pytorchs_scales_also_through_a_wrapper():
    def make():
        return nn.Sequential(
            nn.Embedding(90, 90), nn.Conv2d(20, 90, 3), nn.LayerNorm(9), nn.LSTM(30, 90), nn.Linear(400, 300)
        )

    ours, theirs = adlcert.initialise(nn.DataParallel(make())).module.state_dict(), make().state_dict()
    for name, tensor in theirs.items():
        assert ours[name].square().mean().sqrt() == pytest.approx(tensor.square().mean().sqrt(), rel=0.25), name
        assert ours[name].equal(adlcert.initialise(make()).state_dict()[name])


def test_a_test_set_gives_the_hold_out_bound_of_both_networks():
    model, (inputs, labels) = trained_mlp(), blobs(1000, seed=1)
    certificate = quickly(model, (X, Y), test=(inputs, labels))
    decoded, original = certificate.hold_outs
    assert original.mistakes == int((model(inputs).argmax(1) != labels).sum())
    assert decoded.bound == pytest.approx(betaincinv(decoded.mistakes + 1, 1000 - decoded.mistakes, 0.95), abs=1e-6)
    assert decoded.mistakes / 1000 < certificate.bound
    assert "hold-out bound" in str(certificate)


def test_class_names_stay_text():
    names = np.array(["[red]a[/red]", "<b>", "\x1b[2Jc"])
    certificate = quickly(mlp, (X, names[Y]))
    assert "[red]a[/red]" in str(certificate)
    assert "\x1b" not in str(certificate)
    assert "<b>" not in certificate._repr_html_()


@pytest.mark.parametrize(
    "option",
    [
        {"delta": 0},
        {"delta": float("nan")},
        {"tried": 0},
        {"tried": 1.5},
        {"extra_bits": -1},
        {"effort": "best"},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(adlcert.InputError, match=next(iter(option))):
        adlcert.certify(mlp, (X, Y), **option)


def test_certify_shows_its_arguments():
    assert "unlabeled" in inspect.signature(adlcert.certify).parameters
    assert "unlabeled: fresh inputs" in adlcert.certify.__doc__


@pytest.mark.parametrize("saves", [3, 40, 65])
def test_an_interrupted_search_resumes_and_ends_the_same(saves, tmp_path, monkeypatch):
    whole, written, write = quickly(mlp, (X, Y)), [], resuming.write_whole

    def interrupt_once(path, *contents):
        write(path, *contents)
        written.append(path)
        if len(written) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(journal, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(journal, "SAVING_SHARE", float("inf"))
    monkeypatch.setattr(resuming, "write_whole", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        quickly(mlp, (X, Y), resume=tmp_path / "progress")
    assert quickly(mlp, (X, Y), resume=tmp_path / "progress").claim == whole.claim
    assert not list(tmp_path.iterdir())
    both_runs = len(written)
    quickly(mlp, (X, Y), resume=tmp_path / "progress")
    assert len(written) == 2 * both_runs  # so nothing was done twice


def test_another_jobs_progress_is_not_used_and_a_strangers_file_is_not_touched(tmp_path):
    (progress := tmp_path / "progress").write_bytes(resuming.MARK + bytes(99))
    assert quickly(mlp, (X, Y), resume=progress).claim == quickly(mlp, (X, Y)).claim
    progress.write_text("my notes")
    with pytest.raises(adlcert.InputError, match="in the way"):
        quickly(mlp, (X, Y), resume=progress)
    assert progress.read_text() == "my notes"
