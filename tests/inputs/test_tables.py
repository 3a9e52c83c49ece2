import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from adlcert.errors import InputError
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.task import DataOptions, read_more
from tests.inputs.common import (
    LABELS,
    TOKENS,
    VECTORS,
    Text,
    assert_holds,
    everything,
    linear,
    read,
    read_first,
    refused,
    sample_of,
)

FRAME = pd.DataFrame(VECTORS, columns=list("abcd")).assign(label=LABELS)
NAMED = FRAME.assign(label=np.array(["big ant", "bée", "cat, tame"])[LABELS])
CLEAN = FRAME.to_csv(index=False)
LINES = CLEAN.splitlines(keepends=True)
UNNAMED = pd.DataFrame(VECTORS)


def numpy_text(**options):
    np.savetxt(text := io.StringIO(), FRAME.to_numpy(), **options)
    return text.getvalue()


TEXTS = {
    "clean": CLEAN,
    "tabs": NAMED.to_csv(index=False, sep="\t"),
    "names": NAMED.to_csv(index=False),
    "quoted": NAMED.to_csv(index=False, quoting=1),
    "label first": FRAME[["label", *"abcd"]].to_csv(index=False),
    "label of any name, last": FRAME.rename(columns={"label": "species"}).to_csv(index=False),
    "a coordinate called y": FRAME.rename(columns={"b": "y"}).to_csv(index=False),
    "no header": FRAME.to_csv(index=False, header=False),
    "no header, names": NAMED.to_csv(index=False, header=False),
    "no header, a class called y": FRAME.assign(label=np.array(list("amy"))[LABELS]).to_csv(index=False, header=False),
    "decimal commas": FRAME.astype({"label": float}).to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": FRAME.to_csv(index=False, header=False, sep=";", decimal=","),
    "decimal commas, quoted": FRAME.to_csv(index=False, decimal=","),
    "semicolons with points": FRAME.to_csv(index=False, sep=";"),
    "title": "Measurements\nExported on Monday, by hand\n\n" + CLEAN,
    "padded title": "Measurements,,,,\n,,,,\n" + CLEAN,
    "title, no header": "Measurements\n" + "".join(LINES[1:]),
    "empty rows": "\n" + "".join(LINES[:4]) + "\n,,,,\n  \n" + "".join(LINES[4:]) + "\n\n",
    "byte-order mark": "\ufeff" + FRAME[["label", *"abcd"]].to_csv(index=False, lineterminator="\r\n"),
    "index": FRAME.to_csv(),
    "index, saved twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "numbered header": UNNAMED.assign(kind=LABELS).to_csv(index=False),
    "numbered header and index": pd.DataFrame(FRAME.to_numpy()).to_csv(),
    "margins": "".join(f",{line.strip()},\n" for line in LINES),
    "spaces after commas": CLEAN.replace(",", ", "),
    "savetxt": numpy_text(),
    "savetxt with a header": numpy_text(delimiter=",", header="a,b,c,d,label"),
}


@pytest.fixture
def written(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", TEXTS)
def test_text_tables_give_the_same_rows(written, form):
    assert_holds(sample_of(linear, written(TEXTS[form])))


def test_gzip_and_json_lines(written):
    assert_holds(sample_of(linear, written(gzip.compress(TEXTS["tabs"].encode()), "TABLE.TSV.gz")))
    assert_holds(sample_of(linear, written("\ufeff\n" + NAMED.to_json(orient="records", lines=True), "t.jsonl")))


@pytest.mark.parametrize("index", [range(12), [7] * 12, pd.Index(list("abcdefghijkl"), name="who")])
def test_parquet_and_frames(written, index):
    frame = NAMED.astype({"label": "category", "a": "Float32"}).set_axis(index)
    for data in (written(frame.to_parquet(), "t.parquet"), frame, pa.Table.from_pandas(frame)):
        assert_holds(sample_of(linear, data))
    assert_holds(sample_of(linear, (frame[list("abcd")].rename(columns={"d": "y"}), frame["label"])))


def test_cells_that_hold_whole_inputs(written):
    frame = pd.DataFrame({"text": "words", "input_ids": TOKENS.tolist(), "attention_mask": [[1] * 5] * 12, "y": LABELS})
    for path in (
        written(frame.to_parquet(), "t.parquet"),
        written(frame.to_json(orient="records", lines=True), "t.jsonl"),
    ):
        expected = {"input_ids": torch.tensor(TOKENS), "attention_mask": torch.ones(12, 5, dtype=torch.int64)}
        torch.testing.assert_close(everything(sample_of(Text, path)), expected)


def test_the_user_names_the_label_column(written):
    frame = FRAME.rename(columns={"label": "Kind"})[["a", "Kind", *"bcd"]]
    sample = sample_of(linear, written(frame.to_csv(index=False)), label="kind")
    assert_holds(sample)
    assert "The labels are in the column 'Kind'." in sample.decisions
    assert_holds(sample_of(linear, written(frame.to_csv(index=False, header=False)), label=2))
    with refused("nothing called 'sort'.*a, Kind, b"):
        read(linear, frame, label="sort")


def test_more_data_is_matched_by_column_names(written):
    architecture, sample = read_first(linear, FRAME)
    assert_holds(read_more(architecture, sample, FRAME[["d", "label", *"cba"]], DataOptions()))
    with refused("reads the columns b"):
        read_more(architecture, sample, FRAME.rename(columns={"b": "e"}), DataOptions())


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", [list("abcd"), [*"abcd", "label"]])
def test_an_unlabeled_table_may_have_labels_or_not(written, header, columns):
    path = written(FRAME[columns].to_csv(index=False, header=header))
    for data in (FRAME, (VECTORS, LABELS)):
        assert_holds(read_more(*read_first(linear, data), path, DataOptions(), labelled=False), labels=0 * LABELS)


def with_line(text):
    return "".join([*LINES[:3], "\n", text + "\n", *LINES[3:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line("1,,3,4,0"), "line 5, column b: the cell is empty"),
        (with_line("1,2,3,4,"), "line 5, column label: the label is empty"),
        (with_line("1,2,3,0"), "line 5: column 5 is missing"),
        (with_line("1,2,3,4,5,0"), "line 5: column 6 is extra"),
        (with_line("1,2,n/a,4,0"), "line 5, column c: 'n/a' is not a number"),
        (with_line("1,2,nan,4,0"), "line 5, column c: 'nan' is not a number"),
        (with_line("1,2,1_0,4,0"), "line 5, column c: '1_0' is not a number"),
        (with_line('1,2,"1,234",4,0'), "mixes points and commas.*line 5, column c"),
        ("?,2,3,4,0\n" + "".join(LINES[1:]), r"line 1, column 1: '\?' is not a number"),
        ("1,2,3,0\n" + "".join(LINES[1:]), "line 1: column 5 is missing"),
        ("a;label\n1.234;0\n12;1\n", "line 2, column a has '1.234'.*may separate thousands"),
        ("a\tlabel\n1,234\t0\n12\t1\n", "may separate thousands"),
        ("0,1,2\n5,6,0\n", "could be a header or an example"),
        (CLEAN.replace("a,b", "a,a"), "Several columns .* are called a"),
        (CLEAN.replace("a,b", "class,b"), "Any of class, label"),
        (LINES[0], "no rows"),
        (TEXTS["names"].encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_text_table_is_refused_with_the_place(written, text, message):
    with refused(message):
        read(linear, written(text))


def test_a_gap_in_a_typed_table_is_refused_with_the_place(written):
    frame = FRAME.copy()
    frame.loc[2, "c"] = np.nan
    for data in (frame, written(frame.to_parquet(), "t.parquet")):
        with refused("row 3, column c: the cell is empty"):
            read(linear, data)
    with refused("line 3, column c: the cell is empty"):
        read(linear, written(frame.to_json(orient="records", lines=True), "t.jsonl"))


PIECES = [*',;\t\n\r" .#[]{}:', "1", "0", "a", "label", '"label"', '{"x":', "\0", "null", "1e999", "\n{"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30), suffix=st.sampled_from([".csv", ".jsonl", ".parquet"]))
def test_any_text_gives_rows_or_a_clear_error(tmp_path_factory, pieces, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{suffix}"
    path.write_text("".join(pieces))
    try:
        examples = read_examples(path, DataRequest())
    except InputError:
        return
    assert len(examples.labels) == examples.count == len(examples.fetch(np.arange(examples.count))[""])
