"""Ordinary slips that would give a false bound, or make `predict` another predictor than the counted one."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from torch import nn

import adlcert
from tests.given.test_holdout import Answering
from tests.metrics.common import edited, quickly, screening, tags, visits

pytestmark = pytest.mark.usefixtures("brief")
TABLE, EARLIER, FRESH = (screening(600, seed, 0.4) for seed in range(3))
INPUTS, ILL = list("abc"), (TABLE.result == "ill").to_numpy().astype(int)
LUCK = np.random.default_rng(0).random(600)


def fitted(kind=LogisticRegression, named=True, table=EARLIER):
    return kind().fit(table[INPUTS] if named else table[INPUTS].to_numpy(), table.result)


def refused(words):
    return pytest.raises(adlcert.InputError, match=words)


def test_the_labels_among_the_predictions_are_never_scores():
    assert adlcert.holdout(data=ILL, predictions=pd.DataFrame({"score": LUCK, "label": ILL})).bound > 0.45
    for predictions in pd.DataFrame({"mine": LUCK, "theirs": ILL}), np.c_[LUCK, ILL]:
        with refused("Keep only the answers"):
            adlcert.holdout(data=ILL, predictions=predictions)
    table = tags(600)[["red", "big"]]
    with refused("Keep one for each"):
        both = table.assign(pred_red=LUCK, pred_big=LUCK)
        adlcert.holdout(data=table, predictions=both, metrics="hamming", label="red,big")


def test_columns_of_predictions_go_by_their_names():
    chances = fitted().predict_proba(TABLE[INPUTS])
    answers = fitted().predict(TABLE[INPUTS])
    forms = [
        {"ill": chances[:, 0]},
        {"prediction": answers, "probability": chances[:, 1]},
        {"risk": 1000 * chances[:, 1]},
    ]
    areas = [adlcert.holdout(data=TABLE, predictions=pd.DataFrame(form), metrics="auc").bound for form in forms]
    assert areas == [areas[0]] * 3 and areas[0] > 0.8
    assert adlcert.holdout(data=ILL + 1, predictions=ILL).mistakes == 0


def test_stored_predictions_are_never_the_labels():
    answers = fitted().predict(TABLE[INPUTS])
    assert adlcert.holdout(fitted(), TABLE.assign(prediction=answers)).mistakes == (answers != TABLE.result).sum()
    with refused("may hold predictions"):
        adlcert.holdout(fitted(), TABLE.assign(ours=answers))
    with refused("may hold predictions"):
        adlcert.holdout(data=TABLE.assign(ours=answers), predictions=answers)


def test_predictions_in_another_order_are_refused():
    table = TABLE.assign(id=np.arange(600)).sort_values("result")
    scores = pd.DataFrame({"id": np.arange(600), "score": LUCK}).sort_values("score")
    for predictions in scores.reset_index(drop=True), scores.score:
        with refused("another order"):
            adlcert.holdout(data=table, predictions=predictions, label="result", metrics="auc")


def test_columns_are_matched_by_name_for_a_model_that_goes_by_place():
    first, other = fitted(named=False), fitted(LinearSVC, named=False)
    made = adlcert.holdout(first, TABLE)
    bounds = [
        adlcert.extend(made, data=TABLE, unlabeled=FRESH[list(order)], other=other).bound for order in ("abc", "cab")
    ]
    assert bounds[0] == bounds[1]
    assert np.array_equal(adlcert.predict(made, FRESH[list("cab")]), first.predict(FRESH[INPUTS].to_numpy()))
    with refused("not from one distribution"):
        adlcert.extend(made, data=TABLE, unlabeled=FRESH.assign(a=FRESH.a + 3), other=other)


def test_a_test_set_is_not_its_own_unlabeled_set():
    rule = Answering(lambda rows: np.where(rows["a"] > 1, "ill", "well"))
    with refused("also in the training data"):
        adlcert.extend(
            adlcert.holdout(rule, TABLE), data=TABLE, unlabeled=TABLE, other=fitted(KNeighborsClassifier, table=TABLE)
        )


def test_a_model_that_answers_with_names_means_them():
    assert adlcert.holdout(fitted(), TABLE, classes="well,ill").bound == adlcert.holdout(fitted(), TABLE).bound


@pytest.mark.parametrize("seed", range(6))
def test_a_dependence_on_the_batch_that_only_rare_answers_show(seed):
    table = screening(3000, seed, 0.05)
    model = Answering(lambda rows: np.where(rows["a"] - rows["a"].mean() > 1.5, "ill", "well"))
    with refused("different outputs"):
        adlcert.holdout(model, table, metrics="recall")


def test_a_test_set_has_groups_of_its_own():
    table = visits(60, 10)
    with refused("shares the groups"):
        quickly(table[::2], group="patient_id", test=table[1::2])


def test_predict_reads_the_outputs_as_they_were_counted(tmp_path):
    made = adlcert.holdout(fitted(LinearSVC), TABLE, min_sensitivity=0.8, positive="ill")
    assert [adlcert.predict(made, FRESH[n : n + 1])[0] for n in range(25)] == list(adlcert.predict(made, FRESH[:25]))
    made = adlcert.holdout(Answering(lambda x: 1 * (x[:, 0] > 1)), (TABLE[INPUTS].to_numpy(), ILL + 1))
    assert adlcert.predict(made, np.array([[5.0, 0, 0]])) == [2]
    other = nn.Linear(3, 1)
    other.load_state_dict({"weight": torch.tensor([[1.0, 0.5, 0]]), "bias": torch.tensor([-1.2])})
    given = {"data": TABLE, "unlabeled": FRESH[INPUTS], "other": other}
    made = adlcert.extend(adlcert.holdout(fitted(), TABLE), **given, other_classes="well,ill")
    assert (adlcert.predict(made, FRESH) != FRESH.result).mean() < made.bound < 0.3
    assert adlcert.verify(made, fitted(), **given).verified
    made = adlcert.holdout(other, (TABLE[INPUTS].to_numpy(), ILL), preprocess=lambda x: 2 * x)
    made.save(path := tmp_path / "c.json")
    with refused("with --preprocess"):
        adlcert.predict(path, FRESH[INPUTS].to_numpy(), model=other)


def test_a_networks_own_predict_is_checked_or_disclaimed():
    class Cautious(nn.Linear):
        def predict(self, x):
            return self(x) > 2

    made = adlcert.holdout(Cautious(3, 2), tags(), metrics="hamming", label="red,big", drop="old")
    assert "`predict` was not checked" in " ".join(made.assumptions)


def test_verify_takes_nothing_that_it_does_not_check(tmp_path):
    made = adlcert.holdout(fitted(), TABLE)
    with refused("says nothing about --other"):
        adlcert.verify(made, fitted(), TABLE, other=fitted(), unlabeled=FRESH)
    with refused("names no file"):
        adlcert.verify(edited(made, tmp_path, lambda file: file["reading"].update(group="g.npy")), fitted(), TABLE)
    renamed = edited(made, tmp_path, lambda file: file["reading"].update(columns=["old_a", "b", "c"]))
    assert "differs from the certificate in its columns" in " ".join(
        adlcert.verify(renamed, fitted(), TABLE).assumptions
    )
    with refused("with no threshold"):
        adlcert.certify(fitted(), TABLE, unlabeled=FRESH, metrics="error", min_sensitivity=0.8)
