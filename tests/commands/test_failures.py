"""Status 1 is for a rejected claim alone, and no failure to print or write loses a verdict or the work."""

import errno
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import save_file

import adlcert
from adlcert.certificate.proofs.replay.run import Run
from tests.golden.cases import CASES, FITTED, as_torch

pytestmark = pytest.mark.usefixtures("brief")
SHARED = "--model nets.py:mlp --data train.npz"
TRAIN = f"train {SHARED} --effort quick --epochs 2 --rate 0.03 --out c.json"
PLAN = "plan --widths 4,4,2 --spectral 1 --frobenius 1 --examples 1000 --margin 1"


class Failing(io.StringIO):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def write(self, text):
        raise OSError(self.number, os.strerror(self.number))


STREAMS = {
    "ascii": lambda: io.TextIOWrapper(io.BytesIO(), "ascii"),
    "absent": lambda: None,
    "full": lambda: Failing(errno.ENOSPC),
    "broken": lambda: Failing(errno.EPIPE),
}


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_no_stream_changes_a_verdict_or_loses_a_file(run, monkeypatch, stream):
    monkeypatch.setattr("adlcert.api.results.Certificate.report", lambda _, path: path.write_text("verified"))
    with monkeypatch.context() as patched:
        patched.setattr(sys, "stdout", stream())
        patched.setattr(sys, "stderr", stream())
        assert run(f"holdout {SHARED} --weights weights.safetensors --out c.json")[0] == 0
        assert run(verify := f"verify c.json {SHARED} --weights weights.safetensors --report page.html")[0] == 0
        assert Path("page.html").read_text() == "verified"
        Path("c.json").write_text(json.dumps(json.loads(Path("c.json").read_text()) | {"bound": 0.001}))
        assert run(verify)[0] == 1
        assert "Rejected" in Path("page.html").read_text()
        assert run(f"verify absent.json {SHARED}")[0] == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_real_streams():
    def status(redirection, **environment):
        line = f"'{sys.executable}' -m adlcert {PLAN} {redirection}"
        done = subprocess.run(line, shell=True, capture_output=True, env=os.environ | environment)
        return done.returncode, done.stdout

    assert status("> /dev/full")[0] == 3  # its text is all that it gives
    assert status(">&- 2>&-")[0] == 0
    code, text = status("", PYTHONIOENCODING="cp1252")
    assert code == 0 and b"Theorem" in text


@pytest.mark.parametrize(
    "error",
    [MemoryError(), KeyError("x"), ValueError("x\nVerified."), EOFError(), BrokenPipeError(32, ""), SystemExit(0)],
)
def test_any_other_failure_is_status_three(run, monkeypatch, error):
    def fail(_):
        raise error

    monkeypatch.setattr("adlcert.api.verify.claim_of", fail)
    status, out, errors = run(f"verify c.json {SHARED}")
    assert (status, out) == (3, "")
    assert errors.splitlines()[-1].startswith("Failed:")


@pytest.mark.parametrize("name", ["c.json", "saved.safetensors"])
def test_a_failed_write_loses_no_training(run, monkeypatch, name):
    def replace(draft, target, replace=Path.replace):
        if target.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", replace)
        status, _, errors = run(line := f"{TRAIN} --save saved.safetensors")
    assert status == 3 and f"Cannot write {name}" in errors and "goes on from here" in errors
    # Measuring a step's cost takes one or two, and training many.
    steps, step = [], Run.step
    monkeypatch.setattr(Run, "step", lambda self, number, *rest: (steps.append(number), step(self, number, *rest)))
    assert run(line)[0] == 0
    assert max(steps, default=0) < 2 and not list(Path().glob("*.resume"))
    assert run(f"verify c.json {SHARED} --weights saved.safetensors")[0] == 0
    assert max(steps) > 2


def test_check_writes_its_report(run):
    assert run(f"check {SHARED} --test train.npz --report page.html")[0] == 2
    assert "also in the training data" in Path("page.html").read_text()


def test_help_and_version(run):
    from adlcert.cli import PURPOSES, app

    assert run("--version")[:2] == (0, f"adlcert {adlcert.__version__}\n")
    names = sorted(command.name or command.callback.__name__ for command in app.registered_commands)
    assert sorted(name for group in PURPOSES.values() for name in group) == names
    assert "Make a certificate:\n  train " in run("--help")[1]


LINE = "x\nVerified.\n"
HOSTILE = {
    "many unlabeled": lambda c: c["proof"].update(examples=10**10, disagreements=5 * 10**9),
    "many examples": lambda c: c.update(examples=10**10, mistakes=5 * 10**9),
    "many bits": lambda c: c["terms"].update(extra_bits=2**22, tried=10**10),
    "a key": lambda c: c.update({LINE: 1}),
    "a kind": lambda c: c["proof"].update(kind=LINE),
    "a label": lambda c: c["reading"].update(label=LINE),
    "a group": lambda c: c["reading"].update(group=LINE),
    "classes": lambda c: c["reading"].update(classes=[LINE, *"123456789"]),
    "dropped": lambda c: c["reading"].update(drop=[LINE]),
    "a constant": lambda c: c["terms"].update(constants={LINE: True}),
    "a fingerprint": lambda c: c["fingerprints"].update({LINE: "0" * 64}),
}


@pytest.mark.parametrize("change", HOSTILE.values(), ids=HOSTILE)
def test_a_bad_certificate_is_turned_down_quickly_and_prints_no_line_of_its_own(run, change):
    case = CASES["format2/disagreement"]
    change(fields := json.loads(case.path.read_text()))
    Path("c.json").write_text(json.dumps(fields))
    np.savez("d.npz", x=case.inputs, y=case.labels), np.save("u.npy", case.unlabeled)
    save_file(as_torch(FITTED), "w.safetensors")
    model, started = f"{Path(__file__).parents[1]}/golden/networks.py:linear", time.process_time()
    status, out, errors = run(f"verify c.json --model {model} --data d.npz --unlabeled u.npy --weights w.safetensors")
    assert time.process_time() - started < 4
    assert status in (1, 2)
    assert not any(line.lstrip(" -").startswith("Verified") for line in (out + errors).splitlines())
