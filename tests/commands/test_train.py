"""`train`, `verify` and `export`, as a user calls them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

import adlcert
from adlcert.api import resuming
from adlcert.certificate.proofs.replay.run import Run
from tests.builtin.common import customers
from tests.common import blobs, digits, mlp, trained_mlp
from tests.replay.cases import Recurrent, Transformer, convolutional

pytestmark = pytest.mark.usefixtures("brief")
SHARED = "--model nets.py:mlp --data train.npz"
TRAIN = f"train {SHARED} --effort quick --epochs 6 --rate 0.03"


def test_train_verify_and_export(run):
    status, out, _ = run(f"{TRAIN} --out c.json --save trained.safetensors --report page.html --json")
    made = json.loads(out)
    assert (status, made["covers"], made["seen"], made["examples"]) == (0, "trained", 200, 200)
    assert "Held-out error" in Path("page.html").read_text()

    status, out, errors = run(f"verify c.json {SHARED} --weights trained.safetensors --json")
    assert (status, json.loads(out)["recomputed"]["bound"]) == (0, made["bound"])
    assert "will take about" in errors

    weights = load_file("trained.safetensors")
    assert run(f"export c.json {SHARED} --out again.safetensors")[0] == 0
    torch.testing.assert_close(load_file("again.safetensors"), weights, rtol=0, atol=0)
    status, _, errors = run("export c.json --model nets.py:mlp --out again.safetensors")
    assert status == 2 and "--data" in errors

    weights["2.bias"][0] += 1e-6
    save_file(weights, "other.safetensors")
    status, out, _ = run(f"verify c.json {SHARED} --weights other.safetensors")
    assert status == 1 and "not those of the certified network" in out


def test_a_table_needs_no_model_from_training_to_prediction(run):
    customers().to_csv("customers.csv")
    (new := customers(40, seed=1)).drop(columns="outcome").to_csv("new.csv")
    assert run("train --data customers.csv --effort quick --epochs 12 --out c.json --save w --report page.html")[0] == 0
    assert "adlcert verify c.json --data customers.csv<" in Path("page.html").read_text()
    assert run("verify c.json --data customers.csv")[1].startswith("Verified.")
    assert run("predict c.json --weights w --data new.csv --out answers.csv")[0] == 0
    header, *answers = Path("answers.csv").read_text().splitlines()
    assert header == "prediction" and (answers == new.outcome).mean() > 0.75
    assert run("predict c.json --weights weights.safetensors --data new.csv --out answers.csv")[0] == 2
    assert run("verify c.json --data customers.csv --model nets.py:mlp")[0] == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--held 1", "nothing to train on"),
        ("--batch 0", "`batch` must be"),
        ('--dials {"momentum":0.9}', "no dial momentum"),
        ("--epochs 1e6", "a certificate may ask for"),
        ("--reference weights.safetensors", "--pretrained"),
        ("--save train.npz", "is an input"),
        ("--save c.json", "c.json"),
    ],
)
def test_bad_input_is_refused_before_training(run, monkeypatch, options, cause):
    monkeypatch.delattr(Run, "finish")
    status, _, errors = run(f"train {SHARED} --out c.json {options}")
    assert status == 2 and cause in " ".join(errors.split())


def examples(*shape):
    x, y = blobs(160, features=math.prod(shape), classes=2)
    return (x + y[:, None]).view(-1, *shape), y


def tokens():
    generator = torch.Generator().manual_seed(0)
    labels, lengths = torch.randint(3, (160,), generator=generator), torch.randint(5, 8, (160, 1), generator=generator)
    words = torch.randint(10, (160, 7), generator=generator) + 5 * labels[:, None]
    return {"tokens": words, "mask": torch.arange(7) < lengths}, labels


class Positional(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", (torch.arange(5)[:, None] * torch.exp(-torch.arange(4) / 3)).sin())
        self.head = nn.Linear(20, 2)

    def forward(self, x):
        return self.head((x + self.table).tanh().flatten(1))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (convolutional, examples(2, 8, 8)),
        (Transformer, tokens()),
        (Recurrent, examples(5, 4)),
        (Positional, examples(5, 4)),
    ],
)
def test_every_kind_of_network_is_the_one_that_the_user_loads(model, data, tmp_path):
    certificate = adlcert.train(model, data, effort="quick", epochs=12, rate=0.03, save=(path := tmp_path / "w"))
    assert adlcert.verify(certificate, model, data, weights=path).bound < 0.45
    (loaded := model().eval()).load_state_dict(load_file(path))
    outputs = [each(**data[0]) if isinstance(data[0], dict) else each(data[0]) for each in (loaded, certificate.model)]
    torch.testing.assert_close(*outputs, rtol=0, atol=0)


def test_a_pretrained_reference_is_trained_further():
    data, reference = blobs(200, seed=5), trained_mlp()
    certificate = adlcert.train(mlp, data, reference=reference, pretrained=True, effort="quick", epochs=1)
    assert adlcert.verify(certificate, mlp, data, reference=reference).bound < 0.25
    assert 0 < (certificate.model[0].weight - reference[0].weight).abs().max() < 0.1
    with pytest.raises(adlcert.InputError, match="--reference"):
        adlcert.verify(certificate, mlp, data)


@pytest.mark.parametrize("moving", ["head", "all"])
def test_a_new_head_is_fitted_to_features_on_any_scale(moving):
    data, reference = blobs(300, seed=5), trained_mlp().state_dict()
    reference = {name: tensor * (1000 if name < "1" else 0) for name, tensor in reference.items()}
    options = {"epochs": 1} if moving == "all" else {"dials": {"moving": "head"}}
    certificate = adlcert.train(mlp, data, reference=reference, pretrained=True, effort="quick", **options)
    assert adlcert.verify(certificate, mlp, data, reference=reference).bound < 0.35
    assert certificate.model[0].weight.equal(reference["0.weight"]) == (moving == "head")


def test_an_instance_is_said_not_to_be_the_trained_network():
    assert "not covered" in " ".join(adlcert.train(trained_mlp(), blobs(), effort="quick", epochs=1).decisions)


def test_a_folder_of_images_is_decoded_once_however_long_the_training(tmp_path, monkeypatch):
    images, labels = (part[digits()[1] < 2] for part in digits())
    for number, (image, label) in enumerate(zip(images.mul(255).byte(), labels, strict=True)):
        (folder := tmp_path / "ab"[label]).mkdir(exist_ok=True)
        Image.fromarray(image[0].numpy()).save(folder / f"{number}.png")
    opened, open_image, counts = [], Image.open, []
    monkeypatch.setattr(Image, "open", lambda path, **options: opened.append(path) or open_image(path, **options))

    def model():
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 2))

    def centred(x):
        return (x - 0.3) / 0.7

    for epochs in 1, 12:
        certificate = adlcert.train(model, tmp_path, effort="quick", epochs=epochs, preprocess=centred)
        counts.append(len(opened))
    assert counts[1] == 2 * counts[0]
    assert adlcert.verify(certificate, model, tmp_path, preprocess=centred).bound < 0.15


def test_a_preprocessing_trains_alike_everywhere_and_is_counted_as_the_user_runs_it():
    def trained(preprocess, data):
        return adlcert.train(mlp, data, effort="quick", epochs=6, dials={"fineness": 12}, preprocess=preprocess)

    ways = [lambda x: (x - 0.3) / 0.7, lambda x: x * (1 / 0.7) - 0.3 / 0.7]
    assert len({trained(way, blobs()).claim.proof.weights for way in ways}) == 1
    # In float32 the sum swallows the signal, so the deployed model can only guess.
    assert trained(lambda x: (x + 2.0**30) - 2.0**30 + (x * 1e4).frac() / 100, blobs()).bound > 2 / 3


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps that are taken, and kills the job at the one that `steps.last` names."""

    class Steps:
        taken, last = 0, None

    def counted(self, *given, step=Run.step):
        if Steps.taken == Steps.last:
            raise KeyboardInterrupt
        Steps.taken += 1
        step(self, *given)

    monkeypatch.setattr(Run, "step", counted)
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(resuming, "SAVING_SHARE", np.inf)
    return Steps


@pytest.mark.parametrize("share", [0.1, 0.6, 0.99])
@pytest.mark.full_effort
def test_a_killed_job_repeats_no_step_of_its_trials_or_its_last_run(steps, tmp_path, share):
    data, options = blobs(70), {"effort": "quick", "resume": tmp_path / "progress"}
    whole, total = adlcert.train(mlp, data, effort="quick"), steps.taken
    steps.taken, steps.last = 0, int(share * total)
    with pytest.raises(KeyboardInterrupt):
        adlcert.train(mlp, data, **options)
    steps.last = None
    assert adlcert.train(mlp, data, **options).claim == whole.claim
    assert steps.taken == total and not any(tmp_path.iterdir())


def test_a_killed_verifier_resumes_from_its_own_cache(steps, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    certificate = adlcert.train(mlp, blobs(), effort="quick", epochs=6, rate=0.03)
    total, steps.taken, steps.last = steps.taken, 0, 20
    with pytest.raises(KeyboardInterrupt):
        adlcert.verify(certificate, mlp, blobs(), resume=True, progress=False)
    steps.last = None
    assert adlcert.verify(certificate, mlp, blobs(), resume=True, progress=False).verified
    assert steps.taken == total and not any((tmp_path / "adlcert").iterdir())
