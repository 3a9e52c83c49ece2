"""Each metric against scikit-learn and SciPy, its code, and forged statements."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import rel_entr, softmax
from scipy.stats import beta
from sklearn import metrics as peer

import adlcert
from adlcert.api.goals import goal_named
from adlcert.certificate.bits import MessageError, Reader
from adlcert.certificate.goal import read_goal, write_goal
from adlcert.certificate.metrics.auc import Auc
from adlcert.certificate.metrics.precision import Precision
from adlcert.certificate.sample import Sample
from tests.metrics.common import by_name, edited

RNG = np.random.default_rng(0)
Y = RNG.integers(4, size=500)
SCORES = RNG.normal(size=(500, 4)) + 2 * np.eye(4)[Y]
NUMBERS = RNG.normal(100, 20, 500)
GUESSES = NUMBERS + 3 * RNG.standard_t(3, 500)
GROUPS = RNG.integers(60, size=500)


def held(labels, predictions, metrics, **options):
    return adlcert.holdout(data=labels, predictions=predictions, metrics=metrics, **options)


def test_classes():
    made = held(Y, SCORES, "top-2-error,recall,precision,balanced-error,log-loss,error", cap=50)
    found, answers = by_name(made), SCORES.argmax(1)
    expected = {
        ("top-2-error", None): 1 - peer.top_k_accuracy_score(Y, SCORES, k=2),
        ("balanced-error", None): 1 - peer.balanced_accuracy_score(Y, answers),
        ("log-loss", None): peer.log_loss(Y, softmax(SCORES, 1)),
        ("error", None): (answers != Y).mean(),
    }
    for name, score in [("recall", peer.recall_score), ("precision", peer.precision_score)]:
        expected |= {(name, str(k)): value for k, value in enumerate(score(Y, answers, average=None))}
    assert {key: each["observed"] for key, each in found.items()} == pytest.approx(expected, abs=1e-7)
    assert made.confusion == peer.confusion_matrix(Y, answers).tolist()
    assert (made.bound, made.examples, made.mistakes) == (made.metrics[0]["bound"], 500, (answers != Y).sum())
    assert made.metrics[0]["name"] == "top-2-error"
    share = 0.05 / 2**made.bits / 6
    for (name, _), each in found.items():
        if name in ("recall", "precision"):
            right = each["examples"] - each["mistakes"]
            assert 0 <= beta.ppf(share / 4, right, each["mistakes"] + 1) - each["bound"] < 1e-6
    recalls = [each["bound"] for (name, _), each in found.items() if name == "recall"]
    assert found["balanced-error", None]["bound"] == pytest.approx(1 - np.mean(recalls), abs=1e-6)


def test_two_classes():
    labels, chances = np.where(Y == 0, "ill", "well"), softmax(SCORES, 1)[:, 0]
    made = held(labels, chances, "sensitivity,specificity,auc", positive="ill")
    found, area = by_name(made), peer.roc_auc_score(Y == 0, chances)
    assert found["sensitivity", "ill"]["observed"] == pytest.approx((chances[Y == 0] > 0.5).mean())
    assert found["specificity", "well"]["observed"] == pytest.approx((chances[Y != 0] < 0.5).mean())
    rate = np.log(3 * 2**made.bits / 0.05) / (Y == 0).sum()
    least = brentq(lambda p: rel_entr([area, 1 - area], [p, 1 - p]).sum() - rate, 0.01, area)
    assert found["auc", None]["observed"] == pytest.approx(area)
    assert 0 <= least - found["auc", None]["bound"] < 1e-6
    assert "answers 'ill' for at least" in " ".join(str(made).split())
    assert adlcert.verify(made, data=labels, predictions=chances).verified


def test_numbers():
    made, errors = held(NUMBERS, GUESSES, "mae,rmse,beyond-5", cap=10), np.abs(GUESSES - NUMBERS)
    capped = errors.clip(0, 10)
    expected = [capped.mean(), np.sqrt((capped**2).mean()), (errors > 5).mean()]
    assert [each["observed"] for each in made.metrics] == pytest.approx(expected, abs=2e-5)
    assert all(each["observed"] < each["bound"] < 2.2 * each["observed"] for each in made.metrics)
    assert (made.mistakes, made.metrics[0]["cap"], made.metrics[0]["capped"]) == (None, 10, (errors >= 10).sum())
    assert "capped at 10" in " ".join(str(made).split())


def test_probabilities_that_fall_short_of_1_are_not_scaled_up():
    labels = np.arange(20_000) % 2
    assert held(labels, np.where(np.eye(2)[labels], 0.98, 0.005), "log-loss").bound > -np.log(0.98)


def test_several_labels():
    labels, answers = SCORES > 1, SCORES + RNG.normal(size=SCORES.shape) > 1
    assert held(labels, answers, "hamming").metrics[0]["observed"] == pytest.approx(peer.hamming_loss(labels, answers))


def test_each_group_counts_once():
    made, wrong = held(Y, SCORES, "error,recall", group=GROUPS), SCORES.argmax(1) != Y
    assert made.metrics[0]["observed"] == pytest.approx(np.mean([wrong[g == GROUPS].mean() for g in range(60)]))
    having = np.unique(GROUPS[Y == 2])
    recall = 1 - np.mean([wrong[(g == GROUPS) & (Y == 2)].mean() for g in having])
    assert (by_name(made)["recall", "2"]["observed"], made.metrics[3]["groups"]) == (pytest.approx(recall), len(having))
    assert made.groups == 60
    assert "averaged over groups" in " ".join(str(made).split())
    assert adlcert.verify(made, data=Y, predictions=SCORES, group=[f"p{59 - g}" for g in GROUPS]).verified
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(made, data=Y, predictions=SCORES, group=np.roll(GROUPS, 1))


def test_a_class_without_examples_gets_the_trivial_bound():
    found = by_name(held(Y % 3, SCORES - [0, 0, 0, 99], "recall,precision,balanced-error"))
    assert [(found[name, "3"]["bound"], found[name, "3"]["observed"]) for name in ("recall", "precision")] == [
        (0, None)
    ] * 2
    assert found["balanced-error", None]["bound"] > 1 / 4


def test_doubt_counts_against_precision_and_auc():
    scores, labels = torch.tensor([[0, 1e-4], [0, 1], [1, 0], [torch.nan, 0]]).double(), torch.tensor([1, 1, 0, 0])
    sample = Sample(scores.__getitem__, labels, ("0", "1"))
    tallies = Precision().tallies(Precision().losses(scores, labels, 1e-3), sample)
    assert [(each.examples, each.mistakes) for each in tallies.values()] == [(3, 2), (3, 2)]
    scores[2, 0] = 1.5e-3
    assert Auc().tallies(Auc().losses(scores, labels, 1e-3), sample)[None].wrong == Fraction(3, 4)


def setting(place, **fields):
    def change(file):
        file["metrics"][place] |= {key: new(file["metrics"][place][key]) for key, new in fields.items()}
        file["bound"] = file["metrics"][0]["bound"]

    return change


CLASSES, REGRESSION = (Y, SCORES, "recall,log-loss,precision"), (NUMBERS, GUESSES, "mae,rmse")
FORGERIES = {
    "a higher recall": (CLASSES, setting(1, bound=lambda b: b + 2e-6)),
    "a lower loss": (CLASSES, setting(4, bound=lambda b: b - 1e-5)),
    "more right": (CLASSES, setting(5, examples=lambda n: n + 1)),
    "fewer wrong": (CLASSES, setting(0, mistakes=lambda n: n - 1)),
    "a better observation": (CLASSES, setting(0, observed=lambda x: x + 0.01)),
    "another class": (CLASSES, setting(0, label=lambda _: 1)),
    "a class left out": (CLASSES, lambda file: file["metrics"].pop()),
    "the error instead": (CLASSES, lambda file: file.pop("metrics")),
    "a lower rmse": (REGRESSION, setting(1, bound=lambda b: b - 1e-4)),
    "a higher cap": (REGRESSION, setting(0, cap=lambda cap: 2 * cap)),
    "fewer capped": (REGRESSION, setting(0, capped=lambda n: n - 1)),
    "a lower mean": (REGRESSION, setting(0, observed=lambda x: 0.9 * x)),
    "names swapped": (
        REGRESSION,
        lambda f: [m.update(name=n) for m, n in zip(f["metrics"], ["rmse", "mae"], strict=True)],
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_statement_is_rejected(name, tmp_path):
    (labels, predictions, metrics), change = FORGERIES[name]
    made = held(labels, predictions, metrics, cap=10)
    assert adlcert.verify(edited(made, tmp_path, len), data=labels, predictions=predictions).verified
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(edited(made, tmp_path, change), data=labels, predictions=predictions)


def test_goals_have_a_prefix_free_code():
    def is_goal(bits):
        try:
            read_goal(reader := Reader(bits))
            reader.finish()
        except MessageError:
            return False
        return True

    valid = sorted(filter(is_goal, ("".join(bits) for length in range(14) for bits in product("01", repeat=length))))
    assert len(valid) > 50
    assert not [first for first, second in pairwise(valid) if second.startswith(first)]


@pytest.mark.parametrize(
    "names", ["specificity,sensitivity", "beyond-0.25,rmse,beyond-300", "top-5-error,log-loss,auc"]
)
def test_a_goal_reads_back(names):
    goal = goal_named(names, 2500 if "ss" in names or "rmse" in names else None, None)
    found, _ = read_goal(Reader(write_goal(goal)))
    assert set(found.metrics) == set(goal.metrics)


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "words"),
    [
        (Y, SCORES, {"metrics": "f1"}, "no metric 'f1'"),
        (Y, SCORES, {"metrics": "error,mae"}, "different tasks"),
        (Y, SCORES, {"metrics": "sensitivity"}, "for two classes"),
        (Y, SCORES, {"metrics": "top-4-error"}, "more than 4 classes"),
        (Y, SCORES, {"cap": 3}, "--cap is for"),
        (Y, Y, {"metrics": "log-loss"}, "needs scores"),
        (Y % 2, SCORES[:, :2], {"metrics": "auc", "group": GROUPS}, "cannot be averaged over groups"),
        (Y % 2, SCORES[:, :2], {"positive": "ill"}, "no class 'ill'"),
        (Y % 2, SCORES[:, :2], {"min_sensitivity": 0.999}, "too few"),
        (Y % 2, SCORES[:, :2], {"min_sensitivity": 90}, "between 0 and 1"),
        (NUMBERS, GUESSES, {"metrics": "mae"}, "--cap"),
        (NUMBERS, GUESSES, {}, "--metrics mae"),
        (Y, SCORES, {"group": GROUPS[1:]}, "one name for each"),
        (Y, SCORES, {"group": np.where(Y, GROUPS, np.nan)}, "has no group"),
    ],
)
def test_refusals(labels, predictions, options, words):
    with pytest.raises(adlcert.InputError, match=words):
        adlcert.holdout(data=labels, predictions=predictions, **options)
