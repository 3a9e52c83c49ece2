import doctest
import json
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image

import adlcert
from adlcert import theory
from adlcert.api.paper import WIDTHS
from adlcert.cli import main
from adlcert.theory.specimens import specimens

ROOT = Path(__file__).parents[2]
PLAN = "plan --widths 4,4,1 --spectral 1 --frobenius 1 --examples 1e12"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(command):
        monkeypatch.setattr(sys, "argv", ["adlcert", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_plan_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "adlcert", *PLAN.split(), "--margin=1", "--activation=gelu"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "numpy" in loaded and not loaded & {"torch", "scipy", "matplotlib"}


def test_plan_as_json(run):
    status, out, _ = run(
        "plan --widths 10,20,20,1 --activation softplus --spectral 1 --frobenius 2,2,2 --reference-norm 0.5 "
        "--examples 1e16 --margin 0.5 --json"
    )
    found = [json.loads(out)[name][key] for name in ("literal", "tuned") for key in ("gap", "seed_bits", "code_bits")]
    assert status == 0
    assert found == pytest.approx([9.452477e-1, 2.375525e12, 3.018002e10, 5.902852e-3, 2.595757e9, 4.352107e7], 1e-5)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "sigmoid"])
def test_plan_has_a_direct_bound_at_depth_2(activation, run):
    found = json.loads(run(f"{PLAN} --margin 1 --activation {activation} --json")[1])
    assert 0 < found["direct"]["gap"] < found["tuned"]["gap"] < found["literal"]["gap"] < 1
    assert (found["tuned"]["seed_bits"] > 0) == (activation == "sigmoid")
    assert "direct" in run(f"{PLAN} --margin 1 --activation {activation}")[1]
    assert json.loads(run(f"{PLAN} --margin 1 --widths 4,4,4,1 --json")[1])["direct"] is None


def test_plan_rounds_up_and_says_what_it_assumes(run):
    out = run(f"{PLAN} --margin 1")[1]
    assert "0.0827" in out and "0.00450" in out and "norm at most 2." in out and "vacuous" not in out
    assert "vacuous" in run(f"{PLAN} --margin 1e-4")[1]


def test_plan_survives_overflow(run):
    huge = "plan --widths 9,9,9,9 --spectral 1e200 --frobenius 1e200 --examples 5 --margin 1"
    assert set(json.loads(run(f"{huge} --json")[1])["tuned"].values()) == {None}
    assert "over 1e308" in run(huge)[1]
    found = json.loads(run(f"{huge} --widths 9,9,9 --activation relu --json")[1])
    assert {value for name in ("literal", "tuned", "direct") for value in found[name].values()} == {None}


def test_plan_in_python():
    common = {"spectral": [1, 2], "frobenius": 2, "bias_radius": 1, "lipschitz": 3, "loss_bound": 4}
    needed = adlcert.plan([5, 6, 1], "tanh", examples=1, gap=0.5, **common).tuned.examples_needed
    gaps = [adlcert.plan([5, 6, 1], "tanh", examples=m, **common).tuned.gap for m in (needed, int(needed / 1.13))]
    assert gaps[0] < 0.5 < gaps[1]
    assert doctest.testmod(import_module("adlcert.api.plan")) == (0, 1)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--margin 1 --activation relu --widths 4,4,4,1", "only depth 2"),
        ("--margin 1 --activation relu6", "not analytic"),
        ("", "either --margin"),
        ("--margin 1 --lipschitz 1 --loss-bound 1", "either --margin"),
        ("--lipschitz 1", "--loss-bound"),
        ("--margin 0", "margin"),
        ("--margin 1 --spectral 1,2,3", "each of the 2 layers"),
        ("--margin 1 --frobenius nan", "--frobenius"),
        ("--margin 1 --bias-radius one", "--bias-radius"),
        ("--margin 1 --widths 4", "--widths"),
        ("--margin 1 --widths 4,0,1", "--widths"),
        ("--margin 1 --examples 60,000", "--examples"),
        ("--margin 1 --examples nan", "--examples"),
        ("--margin 1 --examples 2.5", "--examples"),
        ("--margin 1 --delta 5", "delta"),
        ("--margin 1 --input-norm -1", "input norm"),
    ],
)
def test_plan_refuses_bad_input(run, more, message):
    status, out, error = run(f"{PLAN} {more}")
    assert (status, out) == (2, "") and message in error


def test_paper_runs_and_draws(tmp_path, monkeypatch):
    # test_compressors.py runs them all.
    monkeypatch.setattr("adlcert.api.paper.specimens", lambda: specimens()[:4] + specimens()[-5:])
    monkeypatch.setattr("adlcert.theory.experiments.LABELLINGS", 3)
    monkeypatch.setattr("adlcert.api.paper.WIDTHS", WIDTHS[::2])
    result = adlcert.paper(tmp_path / "figures")
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [Image.open(path).width > 600 for path in found["plots"]] == [True] * 3
    assert [round(rate["slope"]) for rate in found["rates"]] == [1, 1, 2, 2]
    assert [round(rate["slope"]) for rate in found["depth_2"]] == [1] * 4
    assert all(row["neurons"] == round(row["radius"] ** 2) and row["margin"] > 0.3 for row in found["searched"])
    assert all(row["margin"] >= 0.9 and row["rescaled_margin"] > 0 for row in found["shattering"])
    assert all(row["measured"] < row["bound"] for row in found["overlaps"])
    assert all(word in repr(result) for word in ("depth 3", "fitted slope", "rescaled margin", "compressors.png"))


def test_paper_refuses_a_file_as_its_folder(run, tmp_path):
    (tmp_path / "taken").touch()
    status, _, error = run(f"paper --out {tmp_path / 'taken'}")
    assert status == 2 and "Cannot write" in error


def test_the_tutorial_draws_each_step(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["paper_tutorial.py"])
    runpy.run_path(str(ROOT / "examples" / "paper_tutorial.py"), run_name="__main__")
    assert len(list(tmp_path.glob("tutorial/*.png"))) == 6 and "Theorem 5.1" in capsys.readouterr().out


def test_each_exported_name_has_a_docstring():
    for name in theory.__all__:
        assert (getattr(theory, name).__doc__ or f"{name}(").partition("(")[0] != name  # a dataclass's default


def test_the_example_of_an_own_architecture(capsys):
    names = runpy.run_path(str(ROOT / "examples" / "own_architecture.py"))
    assert "examples for a gap below 0.1" in capsys.readouterr().out
    assert names["found"].bias < 4.5 and names["found"].variance < names["compressor"].state.variance
