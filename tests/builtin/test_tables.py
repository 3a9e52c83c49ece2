"""From a table as it comes to a certified model."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_iris

import adlcert
from adlcert.certificate.builtin.table import DATE, GAP, KINDS, NUMBER, NUMBERS
from adlcert.certificate.formats.files import write_claim
from adlcert.certificate.proofs.replay import preparation
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.state import tensors
from adlcert.inputs.builtin import read_for_builtin
from adlcert.inputs.data.options import DataOptions
from tests.builtin.common import customers, train
from tests.common import blobs, mlp
from tests.inputs.common import refused

pytestmark = pytest.mark.usefixtures("brief")
TABLE, NEW = customers(), customers(2000, seed=1)


@pytest.fixture(scope="module")
def made():
    return train(TABLE)


def sample_of(data, **options):
    return read_for_builtin(data, DataOptions(**options), finds_counters=True).sample


def cells(tmp_path, *column, delimiter=","):
    rows = [f"{cell}{delimiter}{number % 2}" for number, cell in enumerate(column)]
    (path := tmp_path / "cells.csv").write_text("\n".join([f"x{delimiter}label", *rows]))
    found = sample_of(path).take(torch.arange(len(column)))
    return found[NUMBERS][:, 0].tolist(), found[KINDS][:, 0].tolist()


def test_it_learns_from_every_kind_of_column_and_the_bound_holds(made):
    assert (made.model.predict(NEW) != NEW.outcome).mean() < made.bound < 0.2
    said = " ".join(made.decisions)
    assert "dates: joined." in said and "categories: plan, active." in said and "hardly repeat: name." in said
    assert not any("architecture" in assumption for assumption in made.assumptions)


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, na_rep="?"),
        lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-8-sig"),
        lambda table, path: table.to_csv(path, index=False, date_format="%m/%d/%Y", na_rep="NA"),
        lambda table, path: (
            table.iloc[::-1].assign(plan=" " + table.plan.str.normalize("NFD").str.upper()).to_csv(path)
        ),
        lambda table, path: table.astype({"plan": "category"}).to_parquet(path.with_suffix(".parquet")),
    ],
)
def test_a_table_is_the_same_however_it_is_saved(save, tmp_path):
    save(TABLE, tmp_path / "table.csv")
    assert sorted(sample_of(next(tmp_path.iterdir())).digests) == sorted(sample_of(TABLE).digests)


def test_a_table_of_categories_without_a_header_keeps_its_first_row(tmp_path):
    TABLE[["plan", "active", "income", "outcome"]].to_csv(path := tmp_path / "a.data", header=False, index=False)
    assert len(sample_of(path)) == len(TABLE)


def test_what_each_cell_becomes(tmp_path):
    numbers, kinds = cells(
        tmp_path, "-0", "TRUE", "1e99", "N/A", "1970-01-03 12:00", "1970-01-02T01:00+01:00", "a", "A "
    )
    assert numbers == pytest.approx([0, 1, 1e30, 0, 2.5, 1, 0, 0])
    assert kinds[:6] == [NUMBER] * 3 + [GAP, DATE, DATE] and kinds[6] == kinds[7] > GAP
    assert cells(tmp_path, "02/01/1970", "13/01/1970")[0] == [1, 12]
    assert cells(tmp_path, "02/01/1970", "1/13/70 6:00 PM")[0] == [31, 12.75]
    assert cells(tmp_path, "02.01.1970", "03.01.1970")[0] == [1, 2]
    assert cells(tmp_path, "02.01.1970", "01.13.1970")[0] == [31, 12]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (["02/01/1970", "03/01/1970"], "day or the month first"),
        (["13/01/1970", "01/13/1970"], "do not agree"),
        (['"1,234"', '"2,500"'], "may separate thousands"),
    ],
)
def test_an_ambiguous_column_is_refused(tmp_path, column, cause):
    with refused(cause):
        cells(tmp_path, *column)


def test_the_network_owes_nothing_to_the_held_rows(monkeypatch):
    """With the split pinned, they change in every way: their categories, their scale and their classes."""
    monkeypatch.setattr(preparation, "split", lambda *_: (torch.arange(250), torch.arange(250, 500)))
    held = TABLE[250:].assign(plan="other", income=TABLE.income[250:] * 1000, active=2.5, outcome="absent")
    first, second = (train(table, epochs=2) for table in (TABLE, pd.concat([TABLE[:250], held])))
    torch.testing.assert_close(*(tensors(each.model.network.body) for each in (first, second)), rtol=0, atol=0)
    assert second.mistakes == 250
    assert (first.model.predict(NEW) == second.model.predict(NEW)).all()


def test_the_mistakes_are_those_of_the_model_that_the_user_gets(made):
    held = TABLE.iloc[split(sample_of(TABLE).digests, Fraction(1, 2))[1]]
    assert 0 <= made.mistakes - (made.model.predict(held) != held.outcome).sum() <= 1


def test_a_new_category_counts_as_a_gap_and_columns_go_by_name(made):
    rows = NEW[:20].drop(columns="outcome")
    assert made.model(rows.assign(plan="platinum")).equal(made.model(rows.assign(plan=None)))
    assert made.model(rows[rows.columns[::-1]].assign(note="x")).equal(made.model(rows))
    with refused("income"):
        made.model(rows.drop(columns="income"))


def test_dropping_a_column_is_paid_for_and_need_not_be_repeated(made):
    dropped = train(TABLE, drop=["active"])
    assert dropped.bits == made.bits + 14 and adlcert.verify(dropped, data=TABLE).verified
    with refused("no column colour"):
        train(TABLE, drop="colour")
    with refused("is none"):
        train(blobs(), drop="1")


def test_dropping_serves_the_users_own_model_too():
    x, y = blobs()
    table = pd.DataFrame(x.numpy()).add_prefix("x").assign(note="text", label=y.numpy())
    certificate = adlcert.train(mlp, table, drop="note", effort="quick", epochs=2)
    assert adlcert.verify(certificate, mlp, table).verified


def test_a_counter_in_a_sorted_table_is_dropped_and_paid_for():
    table = TABLE.assign(outcome=np.random.default_rng(0).integers(2, size=500)).sort_values("outcome")
    certificate = train(table.assign(ticket=np.arange(500) + 7000), label="outcome", epochs=6)
    assert certificate.claim.reading.drop == ["ticket"] and certificate.bound > 0.5


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda f: f["reading"].update(classes=["stays", "leaves"]), "misstates the classes"),
        (lambda f: f["reading"].update(columns=f["reading"]["columns"][::-1]), "order of the columns"),
        (lambda f: f["reading"].update(drop=["active"]), "dropped columns"),
        (lambda f: f["proof"].update(builtin=False), "--model"),
    ],
)
def test_a_forged_reading_is_rejected(made, tmp_path, alter, reason):
    alter(fields := json.loads(write_claim(made.claim)))
    (path := tmp_path / "forged.json").write_text(json.dumps(fields))
    with pytest.raises((adlcert.ClaimRejected, adlcert.InputError), match=reason):
        adlcert.verify(path, TABLE)


def test_an_auditor_is_told_what_their_copy_of_the_data_does_not_confirm(made):
    assert not any("ONNX" in line for line in adlcert.verify(made, TABLE).assumptions)
    assert "in its columns." in adlcert.verify(made, TABLE.rename(columns={"plan": "tariff"})).assumptions[-1]


def test_weights_with_the_same_bytes_in_other_shapes_are_not_the_certified_ones(made):
    weights = made.model.network.state_dict()
    assert adlcert.verify(made, TABLE, weights=weights).verified
    weights["body.layers.0.weight"] = weights["body.layers.0.weight"].view(-1, 128)
    with pytest.raises(adlcert.ClaimRejected, match="not those"):
        adlcert.verify(made, TABLE, weights=weights)


@pytest.mark.parametrize("labels", [[5, -2, 9], [0.5, 1.5, 2.5], ["b", "007", "a"], [True, False, True]])
def test_predictions_are_the_users_own_labels(labels):
    x, y = load_iris(return_X_y=True)
    own = np.array(labels)[y]
    answers = adlcert.predict(train((x, own)), x)
    assert answers.dtype.kind == own.dtype.kind.replace("U", "O") and (answers == own).mean() > 0.9


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (([f"review number {n} was good" for n in range(40)], [0, 1] * 20), {}, "hf:"),
        (pd.DataFrame({"text": [f"review number {n}" for n in range(40)], "label": [0, 1] * 20}), {}, "hf:"),
        (TABLE.assign(outcome=np.arange(500) / 7), {}, "too many for classes"),
        (TABLE.assign(outcome=["a", "b", "?", "a"] * 125), {}, "no label"),
        (TABLE, {"classes": "stays,leaves"}, "takes no --classes"),
        (TABLE, {"pretrained": True}, "needs weights"),
        (pd.concat([TABLE[:100]] * 5).drop(columns="customer_id").reset_index(drop=True), {}, "repeats"),
    ],
)
def test_refusals_name_the_way_out(data, options, cause):
    with refused(cause):
        train(data, **options)
