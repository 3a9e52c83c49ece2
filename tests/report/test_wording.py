"""What each kind of claim says, in the terminal and on the page."""

import dataclasses

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import adlcert
from adlcert.api import timing
from adlcert.report.claims import Measured
from adlcert.report.document import percent_up
from tests.common import blobs, mlp, quickly, trained_mlp
from tests.golden.cases import CASES
from tests.report.commands import bars, words

pytestmark = pytest.mark.usefixtures("brief")
X, Y = (part.numpy() for part in blobs(classes=2))


@pytest.fixture
def said(tmp_path):
    def in_both(result):
        result.report(tmp_path / "page.html")
        return [" ".join(text.split()) for text in (str(result), words(tmp_path / "page.html"))]

    return in_both


def test_a_carried_bound_keeps_the_first_models_figures_apart(said, tmp_path):
    first, other = (LogisticRegression(C=c).fit(*blobs(seed=1, classes=2)) for c in (1, 1e-3))
    held = adlcert.holdout(first, (X, Y), metrics="error", min_sensitivity=0.8)
    made = adlcert.extend(held, first, (X, Y), unlabeled=blobs(seed=2, classes=2)[0].numpy(), other=other)
    for text in said(made):
        assert "Test error, first model" in text
        assert "Answers of the first model (not the other model)" in text
        assert "The claim is about the other model as it is" in text
    assert (held.observed_model, made.observed_model) == ("covered", "first")
    assert bars(tmp_path / "page.html")["This certificate, other model"] == f"≤ {percent_up(made.bound)}"


def test_a_bound_for_the_original_keeps_the_decoded_networks_figures_apart(said):
    for text in said(adlcert.verify(CASES["unlabeled"].path, **CASES["unlabeled"].arguments())):
        assert "Answers of the decoded network (not the original network)" in text


def test_a_sibling_without_a_test_set_is_compared_on_the_training_data():
    made = quickly(mlp, blobs(), weights=trained_mlp())
    for error, verdict in (made.mistakes / 1000, "2.50 times as high"), (0, "worse"), (0.5, "no worse"):
        compared = dataclasses.replace(made, original_error=Measured(error, 400)).beside_the_original()
        assert f"{made.mistakes / 400:.2%} against the original's {error:.2%}: {verdict}." in compared


def test_many_classes_get_their_weakest_bound_and_an_appendix(said):
    labels = np.arange(3000) % 30
    answers = np.where((labels == 17) & (np.arange(3000) < 1500), 0, labels)
    made = adlcert.holdout(data=labels, predictions=answers, metrics="recall,error")
    terminal, page = said(made)
    assert f"at least {int(made.metrics[17]['bound'] * 1e4) / 100:.2f}% of the new examples of each of" in terminal
    assert "is wrong on at most" in terminal
    assert (terminal.count("recall of '"), page.partition("Appendix")[2].count("recall of '")) == (12, 30)


def test_labels_stay_text_in_a_sentence(said):
    labels = np.array(["`a` <i>*b*</i>", "c"])[Y]
    made = adlcert.holdout(data=labels, predictions=labels, metrics="sensitivity", positive="`a` <i>*b*</i>")
    assert all("answers '`a` <i>*b*</i>' for" in text for text in said(made))
    assert r"answers '\`a\` \<i\>\*b\*\</i\>' for" in made.model_card()


def test_several_labels_each_get_a_recall(said):
    labels = np.arange(600)[:, None] % [2, 3] == 0
    made = adlcert.holdout(data=labels, predictions=labels & (np.arange(600)[:, None] < [600, 150]), metrics="hamming")
    assert (list(made.recalls.values()), made.confusion) == ([1, 0.25], None)
    assert all("25.00% (50 of 200)" in text for text in said(made))


def test_the_time_of_a_recheck_counts_the_training(said, monkeypatch):
    made = adlcert.train(blobs(), effort="quick", epochs=1)
    monkeypatch.setattr("adlcert.certificate.proofs.replay.limits.expected_seconds", lambda _: 600)
    assert "about 10 minutes" in said(made)[1]
    monkeypatch.setattr(timing, "_timed", lambda *_: 1 / 0)
    assert "should take" not in said(made)[1]
