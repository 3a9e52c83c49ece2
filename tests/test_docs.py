"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import torch
from typer.main import get_command

import adlcert
from adlcert.cli import app
from tests.common import blobs, mlp, trained_mlp

pytestmark = pytest.mark.usefixtures("brief")
ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
# .ci/check_install.py trains the README's example with all its trials.
MARKS = {"docs/metrics.md": pytest.mark.full_effort}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.fixture
def fresh_code_only(tmp_path, monkeypatch):
    """A trained instance may hold what it learned, so no example may teach verifying against one."""
    verify = adlcert.verify

    def checked(certificate, model, *args, **options):
        assert not isinstance(model, torch.nn.Module)
        return verify(certificate, model, *args, **options)

    monkeypatch.setattr(adlcert, "verify", checked)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PAGES if blocks(page, "python")]
)
def test_the_python_examples_run(page, fresh_code_only, capsys):
    x, y = blobs()
    names = {"__name__": "__main__", "adlcert": adlcert, "torch": torch, "x": x, "y": y}
    names |= {"make_model": mlp, "model": trained_mlp(), "reference": "builtin"}
    # Examples that name a hub model would download it; tests/hub runs their like on tiny models.
    runnable = [code for code in blocks(page, "python") if "hf:" not in code and "from_pretrained" not in code]
    for code in runnable:
        exec(code, names)
    if page in ("README.md", "docs/metrics.md"):  # a replay gives every machine the same output
        printed = capsys.readouterr().out.splitlines()
        assert set(blocks(page, "text")[0].splitlines()) - {"…"} <= set(printed)


# tests/estimator runs train_for_estimator.py, and the pretrained ones download a model.
@pytest.mark.parametrize(("script", "words"), [("split_reference", "Verified."), ("own_architecture", "code length")])
def test_the_scripts_run(script, words, fresh_code_only, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


def test_the_shell_examples_use_real_options():
    commands = get_command(app).commands
    text = "\n".join(PAGES.values()).replace("\\\n", " ")
    lines = re.findall(r"^\s*(?:\$ |torchrun .* -m )?adlcert (\w+ .*--.*)$", text, re.MULTILINE)
    assert len(lines) > 10
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        known = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, (name, words)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
