"""`--report` on the command line."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from adlcert import InputError
from adlcert.report.document import figure_up, percent_up
from tests.report.commands import DATA, READING, WEIGHTS, bars, code_blocks, run, words

CERTIFY = ["certify", *READING, "--weights", WEIGHTS, "--effort", "quick"]


def printed_arguments(page):
    """Of the command on a page, as a real shell reads them."""
    listed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {code_blocks(page)[0]}"], text=True)
    return listed.split("\0")[1:-1]


def test_exit_statuses(written):
    statuses = {name: outcome.exit_code for name, outcome in written[1].items()}
    assert statuses == {"certify": 0, "verify": 0, "bounds": 0, "rejected": 1}


def test_the_ladder_holds_what_the_commands_print(written, folder):
    claim, ladder = json.loads(Path("my net.json").read_text()), bars("certify.html")
    assert ladder["This certificate, decoded"] == f"≤ {percent_up(claim['bound'])}"
    assert ladder["Training error, decoded"] == f"{claim['mistakes'] / claim['examples']:.2%}"
    printed = re.findall(r"error, (\w+) +(\S+%) .* at most (\S+%)", written[1]["certify"].stdout)
    assert len(printed) == 2
    for network, error, bound in printed:
        assert (ladder[f"Test error, {network}"], ladder[f"Hold-out bound, {network}"]) == (error, f"≤ {bound}")
    assert "Daniely-Granot, tuned" in words("certify.html").partition("do not apply")[2]  # no bound on the inputs


@pytest.mark.parametrize(("page", "status"), [("certify", 0), ("verify", 0), ("bounds", 0), ("rejected", 1)])
def test_the_printed_command_repeats_the_check(folder, page, status):
    outcome = run(*printed_arguments(f"{page}.html"))
    assert (outcome.exit_code, outcome.stdout.startswith("Rejected")) == (status, bool(status))


def test_the_bounds_page_shows_each_bound_that_applies(folder):
    found = json.loads(run(*printed_arguments("bounds.html"), "--json").stdout)["bounds"]
    ladder = words("bounds.html").partition("Layers")[0]
    assert sum(bound["value"] is not None for bound in found) >= 3
    for bound in found:
        shown = re.search(rf"{re.escape(bound['title'])}\s+(\S+)", ladder)
        assert (shown and shown[1]) == (bound["value"] and figure_up(bound["value"]))


def test_a_certificate_prints_the_model_card_of_its_page(written, folder):
    card = code_blocks("certify.html")[-1]
    assert percent_up(json.loads(Path("my net.json").read_text())["bound"]) in card
    assert "adlcert verify 'my net.json'" in card
    assert all(line in written[1]["certify"].stdout for line in card.splitlines())


def test_the_claim_comes_first_and_the_theory_last(folder):
    parts = ["is wrong on at most", DATA, "Issued on", "true label", "Proved", "Assumed", "under a minute", "Appendix"]
    places = [words("certify.html").index(part) for part in [*parts, " bits", "Daniely"]]
    assert places == sorted(places)


def test_a_sibling_is_compared_with_the_original(written, folder):
    ladder = bars("certify.html")
    ours, theirs = ladder["Test error, decoded"], ladder["Test error, original"]
    ratio = float(ours[:-1]) / float(theirs[:-1])
    for text in " ".join(written[1]["certify"].stdout.split()), words("certify.html"):
        assert f"{ours} against the original's {theirs}: {f'{ratio:.2f} times' if ratio > 1 else 'no worse'}" in text
        assert "Answers of the decoded network" in text
        assert "Answers of the original network" in text


def test_recomputed_facts_stand_apart_from_assumptions(folder):
    recomputed, _, assumed = words("verify.html").partition("Recomputed")[2].partition("Assumed, on the author's word")
    assert "Proved" in recomputed
    assert "independent draws" in assumed
    assert "independent draws" not in recomputed


def test_a_rejection_replaces_an_earlier_verification(folder):
    shutil.copy("verify.html", "stale.html")
    assert run("verify", "my net.json", *READING, "--data", "test.npz", "--report", "stale.html").exit_code == 1
    assert "Rejected." in words("stale.html")
    assert "Verified" not in words("stale.html")


@pytest.mark.parametrize("path", ["missing/page.html", ".", DATA, WEIGHTS, "nets.py", "my net.json", "./my net.json"])
@pytest.mark.parametrize("command", ["certify", "verify", "bounds"])
def test_a_bad_path_is_refused_before_any_work(folder, monkeypatch, command, path):
    monkeypatch.setattr("adlcert.api.reading.read_model", lambda *_, **__: pytest.fail("work began"))
    given = {
        "certify": [*CERTIFY, "--out", "my net.json"],
        "verify": ["verify", "my net.json", *READING, "--weights", WEIGHTS],
        "bounds": ["bounds", *READING, "--weights", WEIGHTS, "--preprocess", "my net.json:f"],
    }
    assert isinstance(run(*given[command], "--report", path).exception, InputError)


def test_the_certificate_is_saved_before_the_report_begins(folder, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("adlcert.api.bounds._bounds_of", interrupted)
    outcome = run(*CERTIFY, "--out", "kept.json", "--report", "never.html", "--json")
    assert outcome.exit_code != 0
    assert json.loads(outcome.stdout)["bound"] == json.loads(Path("kept.json").read_text())["bound"]
    assert not Path("never.html").exists()
