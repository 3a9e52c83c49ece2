import argparse
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from adlcert.inputs.code import named_object
from tests.common import blobs, digits, mlp, trained

pytestmark = pytest.mark.usefixtures("brief")
KEYS = {"bound", "delta", "examples", "mistakes", "bits", "covers"}
SHARED = "--model nets.py:mlp --reference builtin --data train.npz"
CERTIFY = f"certify {SHARED} --weights weights.safetensors --effort quick"


def test_certify_verify_and_export(run):
    status, out, _ = run(f"{CERTIFY} --out c.json --json")
    made, file = json.loads(out), json.loads(Path("c.json").read_text())
    assert status == 0
    assert file.keys() >= KEYS | {"format", "message", "assumptions", "fingerprints"}
    status, out, _ = run(f"verify c.json {SHARED} --json")
    assert status == 0
    assert all(json.loads(out)[key] == made[key] == file[key] for key in KEYS)

    assert run("export c.json --model nets.py:mlp --reference builtin --out decoded.safetensors")[0] == 0
    (model := mlp()).load_state_dict(load_file("decoded.safetensors"))
    inputs, labels = blobs()
    assert made["mistakes"] - 2 <= (model(inputs).argmax(1) != labels).sum() <= made["mistakes"]
    assert run("export c.json --model nets.py:ResNet --out other.safetensors")[0] == 2

    Path("c.json").write_text(json.dumps(file | {"bound": 0.01}))
    status, out, _ = run(f"verify c.json {SHARED}")
    assert (status, out.split()[0]) == (1, "Rejected.")
    assert json.loads(run(f"verify c.json {SHARED} --json")[1])["verified"] is False


def test_the_output_says_what_a_newcomer_needs(run):
    words = " ".join(run(f"{CERTIFY} --out c.json")[1].split())
    for phrase in (
        "With 95% confidence, the decoded",
        "commonest class",
        "Training error, original",
        "bits",
        "Assumed",
    ):
        assert phrase in words


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("train.npz", "is an input"),
        ("./nets.py", "is an input"),
        ("link", "is an input"),
        ("no/c.json", "Cannot write"),
        (".", "not a regular"),
    ],
)
def test_a_bad_destination_is_found_before_the_search(run, monkeypatch, out, cause):
    monkeypatch.delattr("adlcert.methods.decoded.search.plan_groups")
    Path("link").symlink_to("weights.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, printed, error = run(f"{CERTIFY} --out {out}")
    assert (status, printed) == (2, "")
    assert cause in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "line", [f"verify absent.json {SHARED}", f"verify nets.py {SHARED}", f"{CERTIFY} --out c --delta 2"]
)
def test_bad_input_is_status_two_with_a_message(run, line):
    status, _, error = run(line)
    assert status == 2
    assert error.startswith("Error:")


def test_check_shows_the_plan_or_the_obstacles(run):
    status, out, _ = run(CERTIFY.replace("certify", "check") + " --json")
    found = json.loads(out)
    assert (status, found["examples"], found["shapes"], found["obstacles"]) == (0, 400, {"input": [6]}, [])
    assert found["described"].keys() == mlp().state_dict().keys()
    assert found["seconds"] > 0
    status, out, _ = run("check --model nets.py:mlp --reference weights.safetensors --data train.npz --test train.npz")
    assert status == 2
    assert "reference is not used" in out
    assert "also in the training data" in out


def test_a_compiled_lightning_resnet_goes_from_an_image_folder_to_a_verified_certificate(run):
    images, labels = (part[digits()[1] < 3] for part in digits())
    for number, (image, label) in enumerate(zip(images.mul(255).byte(), labels, strict=True)):
        (folder := Path("images", "abc"[label])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0].numpy()).save(folder / f"{number}.png")
    Path("images/.DS_Store").touch()
    torch.manual_seed(0)
    model = trained(named_object("nets.py:ResNet")(), images, labels)
    state = {f"model.{name}": tensor for name, tensor in torch.compile(model, backend="eager").state_dict().items()}
    torch.save({"state_dict": state, "hyper_parameters": argparse.Namespace(rate=0.03), "epoch": 3}, "last.ckpt")
    assert run("certify --model nets.py:ResNet --weights last.ckpt --data images --effort quick --out c.json")[0] == 0
    status, out, _ = run("verify c.json --model nets.py:ResNet --data images --json")
    assert status == 0
    assert json.loads(out)["bound"] < 0.45


def test_the_demo_tells_the_whole_story(run):
    status, out, _ = run("demo")
    assert status == 0
    assert len(out.splitlines()) <= 24
    assert "Verified." in out
    assert "Theorem 5.1" in out
    assert float(out.split("wrong on at most ")[1].split("%")[0]) <= 4


def imported_by(code):
    check = f"{code}; import sys; print(*sys.modules, file=sys.stderr)"
    return subprocess.run([sys.executable, "-c", check], text=True, capture_output=True, check=True).stderr.split()


def test_the_command_line_starts_without_torch():
    assert "torch" not in imported_by("import adlcert.cli")


READING = """
import torch
from adlcert.cli import app
from adlcert.inputs.model import read_model, read_weights
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.task import read_task
architecture = read_model(torch.nn.Linear(2, 2))
read_task(architecture, (torch.eye(2), [0, 1]), DataOptions())
read_weights(architecture, torch.nn.Linear(2, 2))
"""


def test_reading_arrays_and_verifying_import_no_method_and_no_heavy_library(run):
    run(f"{CERTIFY} --out c.json")
    modules = imported_by(f"{READING}app('verify c.json {SHARED}'.split(), standalone_mode=False)")
    assert "adlcert.certificate.claim" in modules
    heavy = {"matplotlib", "sklearn", "transformers", "peft", "pyarrow", "pandas"}
    assert not {"adlcert.methods", "adlcert.norms", *heavy} & set(modules)
