"""Each row of a new file gets one answer, and is read as it would have been in training."""

import json

import numpy as np
import pandas as pd
import pytest

import adlcert
from adlcert.certificate.formats.files import write_claim
from tests.builtin.common import customers, train
from tests.common import blobs, mlp
from tests.inputs.common import refused

pytestmark = pytest.mark.usefixtures("brief")
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"2021": RNG.normal(size=200), "colour": RNG.choice(["red", "blue"], 200)})
ROWS = ROWS.assign(size=RNG.choice(["s", "m"], 200), label=(ROWS["2021"] > 0) * 1)
GAP = np.nan


def scores(model, text, folder):
    (path := folder / "new.csv").write_text(text)
    return model(path)


@pytest.mark.parametrize(
    ("columns", "text", "rows"),
    [
        (["2021", "colour"], "2021,colour\n1,red\n,\n\n2,blue\n", [[1, "red"], [GAP, GAP], [2, "blue"]]),
        (["2021"], '2021\n0,75\n""\n-1,5\n', [[0.75], [GAP], [-1.5]]),
        (["2021", "colour"], "A title\ncolour;note;2021\nred;a, b;1\n", [[1, "red"]]),
    ],
)
def test_with_a_header(columns, text, rows, tmp_path):
    model = train(ROWS[[*columns, "label"]], epochs=1).model
    assert scores(model, text, tmp_path).equal(model(pd.DataFrame(rows, columns=columns)))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,red,s\n2,blue,m\n3,green,l\n", [[1, "s"], [2, "m"], [3, "l"]]),
        (",,NA\n2,blue,m\n", [[GAP, GAP], [2, "m"]]),
        ("0,,red,s\n1,,blue,m\n", [[GAP, "s"], [GAP, "m"]]),
    ],
)
def test_without_a_header_and_with_or_without_the_label(text, rows, tmp_path):
    ROWS[["label", "2021", "colour", "size"]].to_csv(path := tmp_path / "a.csv", header=False, index=False)
    model = train(path, epochs=1, label="1", drop="3").model
    full = "".join(f"{number % 2},{first},red,{last}\n" for number, (first, last) in enumerate(rows * 20))
    assert scores(model, text, tmp_path).allclose(scores(model, full, tmp_path)[: len(rows)], atol=1e-6)


def test_dates_keep_the_order_of_training_and_a_column_in_another_form_is_refused(tmp_path):
    customers().to_csv(path := tmp_path / "a.csv", date_format="%m/%d/%Y")
    model, row = train(path, epochs=1).model, customers(1).assign(income=5.0)
    assert model(row.assign(joined="03/04/2021")).equal(model(row.assign(joined="2021-03-04")))
    with refused("income held numbers"):
        model(row.assign(income="5 kg"))
    with refused("joined held dates"):
        model(row.assign(joined=1614816000000))


@pytest.mark.parametrize(
    "change", [{"classes": None}, {"columns": ["x1", "x0", "x2", "x3", "x4", "x5"]}, {"outputs": "probabilities"}]
)
def test_a_file_that_would_mislead_predictions_is_rejected_for_the_users_own_model_too(change, tmp_path):
    x, y = blobs()
    table = pd.DataFrame(x.numpy()).add_prefix("x").assign(label=y.numpy() + 1)
    fields = json.loads(write_claim(adlcert.train(mlp, table, effort="quick", epochs=1).claim))
    (path := tmp_path / "c.json").write_text(json.dumps(fields | {"reading": fields["reading"] | change}))
    with pytest.raises(adlcert.ClaimRejected, match="misstates"):
        adlcert.verify(path, mlp, table)
