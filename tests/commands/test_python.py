import copy
import inspect
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import betaincinv
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import adlcert
from adlcert.api import resuming
from tests.common import blobs, mlp, quickly, trained, trained_mlp

pytestmark = pytest.mark.usefixtures("brief")
X, Y = blobs()


@cache
def searched():
    return quickly(mlp, (X, Y))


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


def test_a_snapshot_is_a_copy_and_is_assumed_only_where_a_proof_needs_it():
    torch.manual_seed(0)
    model = nn.Linear(6, 3)
    reference = adlcert.snapshot(model)
    trained(model, X, Y)
    decoded, estimated = (quickly(model, (X, Y), reference=reference, method=way) for way in ("code", "estimator"))
    assert decoded.claim == quickly(model, (X, Y)).claim
    assert adlcert.verify(decoded, model, (X, Y), reference=reference).bound == decoded.bound
    assert adlcert.export(decoded, model, reference=reference).weight.equal(decoded.model.weight)
    assert "The reference never saw these examples." in estimated.assumptions


def test_a_snapshot_of_the_built_in_reference_needs_no_trust():
    model = adlcert.initialise(mlp())
    reference = adlcert.snapshot(model)
    certificate = quickly(trained(model, X, Y), (X, Y), reference=reference)
    assert certificate.terms["reference"] == "builtin"
    assert adlcert.verify(certificate, mlp, (X, Y)).bound == certificate.bound


def test_every_key_of_the_json_is_an_attribute():
    made = quickly(trained_mlp(), (X, Y), unlabeled=blobs(seed=1)[0], test=blobs(seed=2))
    checked = adlcert.verify(made, mlp, (X, Y), weights=trained_mlp(), unlabeled=blobs(seed=1)[0])
    planned = adlcert.plan([4, 4, 1], spectral=1, frobenius=1, examples=10**12, margin=1)
    for result in (made, checked, planned, adlcert.check(mlp, (X, Y)), adlcert.bounds(trained_mlp(), (X, Y))):
        assert [key for key in result.to_dict() if not hasattr(result, key)] == []
    assert made.unlabeled["examples"] == 400
    assert not hasattr(made, "verified")


def test_recorded_options_need_no_repeating_and_are_shown_as_assumptions():
    def make(width):
        return nn.Sequential(nn.Linear(6, width), nn.ReLU(), nn.Linear(width, 3))

    data = {"x": X, "kind": np.array(["c", "a", "b"])[Y], "y": Y.flip(0)}
    made = quickly(make, data, label="kind", classes="c,a,b", model_arguments={"width": 5})
    made = replace(made, claim=made.claim.model_copy(update={"assumptions": []}))
    assumed = " ".join(adlcert.verify(made, make, data).assumptions)
    assert all(words in assumed for words in ("'kind'", "c, a, b", '{"width": 5}'))
    assert adlcert.export(made, make)[0].out_features == 5
    assert adlcert.verify(made, lambda: make(5), data).bound == made.bound
    with pytest.raises(adlcert.ClaimRejected, match=r"author's classes: c, a, b\. Yours: a, b, c"):
        adlcert.verify(made, make, data, classes="a,b,c")


def test_fingerprints_are_of_the_data_before_its_preprocessing():
    made = quickly(mlp, (X, Y), preprocess=lambda x: x / 3)
    assert adlcert.verify(made, mlp, (X, Y), preprocess=lambda x: x * (1 / 3)).bound == made.bound
    with pytest.raises(adlcert.ClaimRejected, match="fingerprints differ"):
        adlcert.verify(made, mlp, (X * 2, Y), preprocess=lambda x: x / 6)
    with pytest.raises(adlcert.InputError, match="--preprocess"):
        adlcert.verify(made, mlp, (X, Y))


def test_a_rejection_names_the_libraries_to_install():
    made = searched()
    older = replace(made, claim=made.claim.model_copy(update={"versions": {"torch": "2.1.0+cpu"}}))
    assert adlcert.verify(older, mlp, (X, Y)).bound == made.bound
    for call in (lambda model: adlcert.verify(older, model, (X, Y)), lambda model: adlcert.export(older, model)):
        with pytest.raises((adlcert.ClaimRejected, adlcert.InputError), match=r"other names.*install torch==2\.1\.0$"):
            call(lambda: nn.Sequential(mlp()))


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


def interrupt_after(saves, monkeypatch):
    """Progress is saved at every chance. The list that is returned counts the saves."""
    written, write = [], resuming.write_whole

    def interrupt_once(path, *contents):
        write(path, *contents)
        written.append(path)
        if len(written) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(resuming, "SAVING_SHARE", float("inf"))
    monkeypatch.setattr(resuming, "write_whole", interrupt_once)
    return written


@pytest.mark.parametrize("share", [0.1, 0.5, 0.93], ids=["in a trial", "in shaping", "in coding"])
def test_an_interrupted_search_resumes_and_ends_the_same(share, tmp_path, monkeypatch):
    saves = interrupt_after(0, monkeypatch)
    whole = quickly(mlp, (X, Y), resume=tmp_path / "progress")
    monkeypatch.undo()
    written = interrupt_after(round(share * len(saves)), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quickly(mlp, (X, Y), resume=tmp_path / "progress")
    assert quickly(mlp, (X, Y), resume=tmp_path / "progress").claim == whole.claim
    assert not list(tmp_path.iterdir())
    assert len(written) == len(saves)  # so nothing was done twice


@pytest.mark.parametrize("other", [{"seed": 1}, {"data": (X, (Y + 1) % 3)}, {"data": (-X, Y)}], ids=range(3))
def test_another_jobs_progress_is_not_used(other, tmp_path, monkeypatch):
    interrupt_after(12, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quickly(mlp, **{"data": (X, Y)} | other, resume=tmp_path / "progress")
    monkeypatch.undo()
    assert quickly(mlp, (X, Y), resume=tmp_path / "progress").claim == searched().claim


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 64]) + content[place + 1 :]


def briefly(**options):
    return adlcert.train(mlp, (X, Y), effort="quick", epochs=4, rate=0.03, **options)


@cache
def undisturbed():
    return briefly().claim


DAMAGE = {
    "empty": lambda content: b"",
    "cut in the heading": lambda content: content[:9],
    "cut": lambda content: content[:-99],
    "a bit of a weight": lambda content: flipped(content, content.index(b"ZZ", content.index(b"/data/0")) + 102),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damaged_progress_starts_again(damage, tmp_path, monkeypatch):
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        briefly(resume=(progress := tmp_path / "progress"))
    monkeypatch.undo()
    progress.write_bytes(damage(progress.read_bytes()))
    assert briefly(resume=progress).claim == undisturbed()
    assert not progress.exists()


@pytest.mark.parametrize("name", ["notes", "absent/progress", "."])
def test_progress_that_cannot_be_saved_stops_nothing_and_touches_no_other_file(name, tmp_path, monkeypatch, capsys):
    interrupt_after(0, monkeypatch)
    (notes := tmp_path / "notes").write_text("my notes")
    assert briefly(resume=tmp_path / name).claim == undisturbed()
    assert capsys.readouterr().err.count("Going on without saving progress") == 1
    assert (list(tmp_path.iterdir()), notes.read_text()) == ([notes], "my notes")


def test_progress_is_not_used_with_other_groups(tmp_path, monkeypatch):
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        briefly(group=np.arange(400) // 2, resume=tmp_path / "progress")
    monkeypatch.undo()
    groups = np.arange(400) % 200
    assert briefly(group=groups, resume=tmp_path / "progress").claim == briefly(group=groups).claim


FUNCTIONS = [name for name in adlcert.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_unknown_keyword_is_named_with_the_function(name):
    leading = {"certify": 2, "check": 2, "export": 1}.get(name, 0)
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'epoch'"):
        getattr(adlcert, name)(*[None] * leading, epoch=3)
