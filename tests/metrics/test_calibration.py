"""Every metric, with and without groups, in worlds whose truth is known. The same trials catch two faults."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.stats import binom

from adlcert.api.goals import goal_named
from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import counts_of, rows_of, shares
from adlcert.certificate.sample import Sample
from adlcert.certificate.statements import flatters

DELTA, TRIALS, KINDS, SIZE = 0.3, 40, 40, 30
METRICS = [
    *("error", "top-2-error", "recall", "precision", "balanced-error", "log-loss", "sensitivity", "specificity"),
    *("auc", "mae", "rmse", "beyond-0.5", "hamming"),
]


def world(name, classes=3):
    """Equally likely kinds of example, each with its scores and its label."""
    rng, goal = np.random.default_rng(1), goal_named(name, 2 if name in ("mae", "rmse", "log-loss") else None, None)
    classes, kinds = 2 if goal.asked[0].two_classes else classes, KINDS * max(1, classes // 3)
    scores = rng.normal(size=(kinds, classes))
    if goal.task == "classification":
        labels = np.arange(kinds) % classes
        return goal, scores + 0.7 * np.eye(classes)[labels], labels, classes
    labels = rng.normal(size=kinds) if goal.task == "regression" else rng.integers(2, size=(kinds, classes - 1))
    return goal, scores * [0, 1, 1], labels, labels[0].size


def truth(name, label, scores, labels):
    """Written apart from the product."""
    answers, own = (
        scores.argmax(1),
        scores[np.arange(len(scores)), labels] if labels.dtype.kind + str(labels.ndim) == "i1" else None,
    )
    errors = np.abs(scores[:, 1] - labels) if labels.ndim == 1 else None
    gaps = scores[:, 1] - scores[:, 0]
    return {
        "error": lambda: (answers != labels).mean(),
        "top-2-error": lambda: (own < np.sort(scores)[:, -2]).mean(),
        "precision": lambda: (labels[answers == label] == label).mean(),
        "balanced-error": lambda: np.mean([(answers[labels == k] != k).mean() for k in range(scores.shape[1])]),
        "log-loss": lambda: (np.log(np.exp(scores).sum(1)) - own).clip(0, 2).mean(),
        "auc": lambda: (gaps[labels == 1, None] > gaps[labels == 0]).mean(),
        "mae": lambda: errors.clip(0, 2).mean(),
        "rmse": lambda: np.sqrt((errors.clip(0, 2) ** 2).mean()),
        "beyond-0.5": lambda: (errors > 0.5).mean(),
        "hamming": lambda: ((scores[:, 1:] > 0) != labels).mean(),
    }.get(name, lambda: (answers[labels == label] == label).mean())()


def failures(name, *, grouped, told=True, classes=3, draws=60, delta=DELTA):
    """A group is up to SIZE copies of one draw, so the average over groups is the truth for single examples."""
    (goal, scores, labels, outputs), failed, slack = world(name, classes), 0, []
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(1, SIZE, draws) ** 2 // 4 + 1 if grouped else np.ones(draws, int)
        rows, groups = (
            rng.integers(len(labels), size=draws).repeat(sizes),
            torch.arange(draws).repeat_interleave(torch.tensor(sizes)),
        )
        s, y = torch.tensor(scores[rows]), torch.tensor(labels[rows])
        sample = Sample(s.__getitem__, y, tuple(map(str, range(outputs))))
        sample = replace(sample, groups=groups) if grouped and told else sample
        found = counts_of(
            goal.metrics, rows_of(goal.metrics, s, s, y, 0, torch.zeros(len(y), dtype=torch.bool)), sample
        ).statements
        budgets = shares(found, Budget(Fraction(str(delta))))
        pairs = [
            (each, each.metric.value(each.tally.upper(b)), truth(name, each.label, scores, labels))
            for each, b in zip(found, budgets, strict=True)
        ]
        failed += any(flatters(*each) for each in pairs)
        slack += [abs(bound - true) for _, bound, true in pairs]
    assert np.median(slack) < 0.35  # a bound that says nothing would pass too
    return failed


ALLOWED = binom.ppf(0.99, TRIALS, DELTA)


@pytest.mark.parametrize("name", METRICS)
def test_single_examples(name):
    assert failures(name, grouped=False) <= ALLOWED


@pytest.mark.parametrize("name", [name for name in METRICS if name != "auc"])
def test_groups_and_a_bound_that_ignores_them(name):
    allowed = binom.ppf(0.99, TRIALS, 0.05)
    assert failures(name, grouped=True, delta=0.05) <= allowed < failures(name, grouped=True, told=False, delta=0.05)


@pytest.mark.parametrize("name", ["recall", "precision"])
def test_a_bound_that_forgets_to_split_delta(name, monkeypatch):
    assert failures(name, grouped=False, classes=10, draws=600) <= ALLOWED
    monkeypatch.setattr(Budget, "split", lambda budget, _: budget)
    assert failures(name, grouped=False, classes=10, draws=600) > ALLOWED
