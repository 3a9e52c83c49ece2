"""Groups and columns that the guards must see, and readings that an auditor must be told of."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import adlcert
from adlcert.api.resuming import private_file
from adlcert.inputs.data.spelling import shown_number
from tests.given.test_slips import refused
from tests.metrics.common import edited

X = np.random.default_rng(0).normal(size=(1800, 3)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)
DATA = X[:600], Y[:600]


def patients(count, each):
    rng = np.random.default_rng(0)
    ill, wrong = rng.integers(0, 2, count), rng.random(count) < 0.2
    table = pd.DataFrame({"patient_id": np.arange(count), "label": ill, "prediction": ill ^ wrong})
    return table.iloc[rng.permutation(np.arange(count).repeat(each))].reset_index(drop=True)


def linear(sign):
    model = nn.Linear(3, 1)
    model.load_state_dict({"weight": torch.tensor([[9.0 * sign, 0, 0]]), "bias": torch.zeros(1)})
    return model


def test_groups_are_found_among_bare_predictions():
    table = patients(30, 20)
    for data in table, table.label.to_numpy():
        with refused("into 30 groups"):
            adlcert.holdout(data=data, predictions=table)
        assert adlcert.holdout(data=data, predictions=table, group="patient_id").groups == 30
    folds = patients(3000, 1).drop(columns="patient_id").assign(index=np.tile(np.arange(100), 30))
    assert adlcert.holdout(data=folds, predictions=folds).bound < 0.25


def test_small_groups_are_found_in_a_large_test_set():
    table = patients(150_000, 3).assign(a=np.random.default_rng(0).random(450_000))
    with refused("'patient_id' puts"):
        adlcert.holdout(data=table, predictions=table.prediction.to_numpy())


def test_the_labels_are_not_taken_for_predictions_that_are_called_label():
    with refused("labels themselves"):
        adlcert.holdout(data=Y, predictions=pd.DataFrame({"gold": Y, "label": Y[::-1]}))


def test_a_row_number_that_the_model_reads_by_place_is_refused():
    table = pd.DataFrame({"id": np.arange(1800), "a": X[:, 1], "label": np.sort(Y)})
    model = LogisticRegression().fit(table[["id", "a"]][::2].to_numpy(), table.label[::2])
    with refused("numbers or dates the rows"):
        adlcert.holdout(model, table[1::2])


def test_columns_keep_their_places():
    table = pd.DataFrame({"a": X[:, 1], "b": X[:, 0], "label": Y})
    first = LogisticRegression().fit(table[["b"]][:600], Y[:600])
    other = LogisticRegression().fit(table[["a", "b"]][:600].to_numpy(), 1 * (table.a[:600] > 0))
    made = adlcert.holdout(first, test := table[600:1200], drop="a")
    made = adlcert.extend(made, data=test, unlabeled=table[1200:][["a", "b"]], other=other)
    assert made.bound > 0.45
    assert "For the other model: The model is given the columns a, b." in made.decisions

    table = pd.DataFrame({"a": X[:, 0], "sample_id": X[:, 2], "b": X[:, 1], "label": Y})
    model = LogisticRegression().fit(table.iloc[:600, :3].to_numpy(), Y[:600])
    new = table.iloc[1200:, :3]
    assert np.array_equal(adlcert.predict(adlcert.holdout(model, table[600:1200]), new), model.predict(new.to_numpy()))


def test_an_auditor_is_told_how_the_other_models_classes_are_read():
    given = {"data": DATA, "unlabeled": X[600:], "other": linear(-1)}
    made = adlcert.extend(adlcert.holdout(linear(1), DATA), **given, other_classes="1,0")
    assert "in this order: 1, 0." in " ".join(adlcert.verify(made, linear(1), **given).assumptions)


def test_verify_checks_the_recorded_preprocessing_and_group(tmp_path):
    made = adlcert.holdout(linear(-1), DATA, preprocess=torch.neg)
    path = edited(made, tmp_path, lambda file: file["reading"].update(preprocess=False))
    with pytest.raises(adlcert.ClaimRejected, match="preprocessed"):
        adlcert.verify(path, linear(-1), DATA, preprocess=torch.neg)
    given = {"data": (table := patients(30, 5)), "predictions": table, "group": "patient_id"}
    path = edited(adlcert.holdout(**given), tmp_path, lambda file: file["reading"].update(group="hospital"))
    assert "differs from the certificate in its group" in " ".join(adlcert.verify(path, **given).assumptions)


def test_a_verifiers_progress_is_never_kept_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", ".cache")
    assert private_file("claim").is_relative_to(tmp_path / "home")


def test_digits_of_any_script_are_a_number_whatever_the_other_rows_hold():
    assert shown_number("١٢") == "12"
