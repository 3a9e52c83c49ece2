import os
import shutil
from contextlib import chdir

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from safetensors.torch import save_file

import adlcert
from tests.common import blobs, trained
from tests.report.commands import CLASSES, CODE, DATA, LAYER, READING, WEIGHTS, run

WIDE = [f"W{letter}W" for letter in "ABCDEFGHIJKL"]  # the widest matrix that is shown whole
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """A folder with every kind of page, all made from inputs with hostile names, and what each command printed."""
    folder = tmp_path_factory.mktemp("reports")
    (folder / "nets.py").write_text(CODE)
    exec(CODE, names := {})
    model = trained(adlcert.initialise(names["net"]()), *blobs())
    assert f"{LAYER}.weight" in model.state_dict()
    save_file(model.state_dict(), folder / WEIGHTS)
    for name, seed in [(DATA, 0), ("test.npz", 1)]:
        inputs, labels = blobs(seed=seed)
        np.savez(folder / name, x=inputs, y=np.array(CLASSES)[labels])
    own = ["--weights", WEIGHTS, *READING]
    commands = {
        "certify": ["certify", *own, "--test", "test.npz", "--effort", "quick", "--out", "my net.json"],
        "verify": ["verify", "my net.json", *READING],
        "bounds": ["bounds", *own, "--input-norm", "12"],
        "rejected": ["verify", "my net.json", *READING, "--data", "test.npz"],
    }
    for name, (classes, examples) in {"wide": (WIDE, 200_000), "two": (["W" * 9, "M" * 9], 2000)}.items():
        labels = np.arange(examples) % len(classes)
        held = adlcert.holdout(data=np.array(classes)[labels], predictions=np.array(classes)[labels.clip(1)])
        held.report(folder / f"{name}.html")
    with chdir(folder):
        return folder, {name: run(*words, "--report", f"{name}.html") for name, words in commands.items()}


@pytest.fixture
def folder(written):
    with chdir(written[0]):
        yield written[0]


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("These tests need chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[*QUIET, "--no-first-run", "--disable-sync"])
