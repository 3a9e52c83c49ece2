import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io.arff
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from adlcert.errors import InputError
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.frames import read_frame
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.task import read_more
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
    "savetxt with spaces and a header": numpy_text(header="a b c d label"),
    "UTF-16": NAMED.to_csv(index=False, sep="\t").encode("utf-16"),
    "Windows-1252": NAMED.rename(columns={"a": "Länge"}).to_csv(index=False).encode("cp1252"),
    "write.table": NAMED.set_axis(range(1, 13)).to_csv(sep=" ", index_label=False, quoting=2),
    "write.table with row names": FRAME.set_axis(list("mnopqrstuvwx")).to_csv(sep="\t", index_label=False),
    "a comma after the header": CLEAN.replace("label", "label,"),
    "a comma after each example": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "units": LINES[0] + "cm,-,kg,°C,\n" + "".join(LINES[1:]),
    "groups of names": "size,size,mass,mass,kind\n" + CLEAN,
    "details of an export": "Rows,12,,,\nBy,hand,Monday,,\n" + CLEAN,
    "wavelengths": "400,410,425,430,species\n" + NAMED.to_csv(index=False, header=False),
    "numbered from 1": "1,2,3,4,5\n" + "".join(LINES[1:]),
}


@pytest.fixture
def written(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", TEXTS)
def test_text_tables_give_the_same_rows(written, form):
    assert_holds(sample_of(linear, path := written(TEXTS[form])))
    frame = read_frame(path, DataRequest()).select_dtypes("number")
    assert [any(np.allclose(column, frame[name]) for name in frame) for column in VECTORS.T] == [True] * 4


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
        (with_line('1,2,"1,23",4,0'), "mixes points and commas.*line 5, column c"),
        ("a\tlabel\n889\t0\n2.040\t1\n", "line 3, column a has '2.040'.*may separate thousands"),
        ("a;label\n" + "889;0\n" * 300 + "2,040;1\n", "line 302, column a has '2,040'.*may separate thousands"),
        ("a;b;label\n" + "0,5;1.234;0\n" * 300 + "1;0.5;1\n", "mixes points and commas.*line 302"),
        (",,,,bée\n" + TEXTS["no header, names"], "line 1, column 1: the cell is empty"),
        ("7157,56,672,9,species\n" + TEXTS["no header, names"], "line 1 could be a header or an example"),
        ("```csv\n" + CLEAN + "```\n", "code fence"),
        ("?,2,3,4,0\n" + "".join(LINES[1:]), r"line 1, column 1: '\?' is not a number"),
        ("1,2,3,0\n" + "".join(LINES[1:]), "line 1: column 5 is missing"),
        ("a;label\n1.234;0\n12;1\n", "line 2, column a has '1.234'.*may separate thousands"),
        ("a\tlabel\n1,234\t0\n12\t1\n", "may separate thousands"),
        ("0,1,2\n5,6,0\n", "could be a header or an example"),
        (CLEAN.replace("a,b", "a,a"), "Several columns .* are called a"),
        (CLEAN.replace("a,b", "class,b"), "Any of class, label"),
        (LINES[0], "no rows"),
        (CLEAN.replace("a,b", "、,b").encode("shift-jis"), "not UTF-8"),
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


def cells(data, **request):
    examples = read_examples(data, DataRequest(**request))
    fields = examples.fetch(np.arange(examples.count))
    return next(iter(fields.values())).astype(float).round(3).tolist(), examples.labels.astype(str).tolist()


def workbook(frame, **options):
    with pd.ExcelWriter(content := io.BytesIO()) as writer:
        pd.DataFrame([["Measured by hand"]]).to_excel(writer, sheet_name="Notes")
        frame.to_excel(writer, sheet_name="Data", index=False, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.xlsx", workbook(NAMED, startrow=2, startcol=1)),
        ("t.csv.xz", lzma.compress(CLEAN.encode())),
        ("t.json", NAMED.to_json(orient="records", indent=1)),
        ("t.dat", numpy_text()),
        *(("t", content) for content in (CLEAN, CLEAN.encode("utf-16"), workbook(NAMED), NAMED.to_parquet())),
    ],
    ids=range(8),
)
def test_other_files_and_those_without_a_suffix(written, name, content):
    assert_holds(sample_of(linear, path := written(content, name)))
    assert np.allclose(read_frame(path, DataRequest()).iloc[:, :4], VECTORS)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        'a,label\n"2,040",0\n"-1,234.50",1\n0.25,0\n',
        "a;label\n2.040;0\n-1.234,5;1\n0,25;0\n",
        "a;label\n2\xa0040 €;0\n1\u202f234,5-;1\n25 %;0\n",
        'a,label\n２０４０,0\n"($1,234.50)",1\n25%,0\n',
    ],
)
def test_numbers_as_a_spreadsheet_shows_them(written, text, raw):
    assert cells(written(text), raw=raw)[0] == [[2040], [-1234.5], [0.25]]


def test_a_point_is_decimal_where_it_was_not_stored_as_text(written):
    frame = pd.DataFrame({"a": np.array([889, 2.041], object), "label": [0, 1]})
    for data in (frame, written(workbook(frame), "t.xlsx"), written(frame.to_json(orient="records"), "t.json")):
        assert cells(data)[0] == [[889], [2.041]]


def test_dates_with_a_months_name(written):
    assert cells(written('a,label\n2 Jan 1970,0\n03-Jan-70,1\n"January 4, 1970",0\n'), raw=True)[0] == [[1], [2], [3]]


def test_every_example_is_kept_and_no_header_becomes_one(written):
    rows = "".join(f"name{n},2020-01-{n + 1:02},town{n},{n % 2}\n" for n in range(12))
    assert len(cells(written(rows), raw=True)[1]) == 12
    assert len(cells(written(",,,1\n" + rows), raw=True)[1]) == 13
    assert len(cells(written("".join(f"name{n},{'pq'[n % 2]}\n" for n in range(12))), raw=True)[1]) == 12
    assert len(cells(written("red,p\nblue,q\n" * 8), raw=True)[1]) == 16
    assert len(cells(written(CLEAN + CLEAN), raw=True)[1]) == 24
    assert "line 2." in read_examples(written(TEXTS["units"]), DataRequest()).decisions[0]
    assert "Windows-1252" in read_examples(written(TEXTS["Windows-1252"]), DataRequest()).decisions[0]


def test_format_1_reads_as_it_did(written):
    assert cells(written("a,label\n889,0\n2.040,1\n"), format=1)[0] == [[889], [2.04]]
    assert len(cells(written(TEXTS["wavelengths"]), format=1)[1]) == 13
    assert len(cells(written(",,,,bée\n" + TEXTS["no header, names"]), format=1)[1]) == 12


def test_a_gap_in_a_categorical_column_is_no_category(written):
    frame = NAMED.astype({"label": "category"})
    frame.loc[3, "label"] = None
    with refused("row 4, column label: the label is empty"):
        read(linear, path := written(frame.to_parquet(), "t.parquet"))
    pd.testing.assert_frame_equal(read_frame(path, DataRequest()), frame)


def test_gaps_reach_a_preprocessing(written):
    frame = pd.DataFrame({"a": [1.5, None], "label": [0, 1]})
    for data in (frame, written(frame.to_csv(index=False, na_rep="NA"))):
        np.testing.assert_equal(cells(data, keeps_gaps=True)[0], [[1.5], [np.nan]])


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("t.txt", "% A comment\n@RELATION t\n", "loadarff"),
        ("t", "+1 3:1 7:0.5\n-1 1:2 2:1\n", "load_svmlight_file"),
        ("t.mat", b"MATLAB 5.0\0", "loadmat"),
    ],
)
def test_other_formats_get_the_line_that_converts_them(written, name, content, line):
    with refused(f"Convert it: .*{line}"):
        read(linear, written(content, name))


def test_records_with_bytes(written):
    arff = "@relation t\n@attribute a numeric\n@attribute class {p,q}\n@data\n1.5,p\n2,q\n"
    records, _ = scipy.io.arff.loadarff(io.StringIO(arff))
    for data in (records, pd.DataFrame(records), written(pd.DataFrame(records).to_parquet(), "t.parquet")):
        assert cells(data) == ([[1.5], [2]], ["p", "q"])


def test_columns_are_not_searched_for_one_by_one():
    compared = []

    class Name(str):
        __hash__, __str__, strip = str.__hash__, lambda self: self, lambda self: self

        def __eq__(self, other):
            compared.append(other)
            return str.__eq__(self, other)

    names = tuple(Name(f"c{number}") for number in range(300))
    frame = pd.DataFrame(np.eye(2, 300), columns=pd.Index(names, object)).assign(label=[0, 1])
    assert read_examples(frame, DataRequest(features=names)).count == 2 and len(compared) < 5000


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}])
def test_a_frame_is_what_pandas_reads(tmp_path, options):
    frame = NAMED.assign(**{" note": [" two\nlines", None, "NA"] * 4, "n": [1, None, 3] * 4, "ok": LABELS > 0})
    frame.to_csv(path := tmp_path / "t.csv", **options)
    expected, encoding = pd.read_csv(path, **options), options.get("encoding")
    path.write_text("A title\n\n" + path.read_text(encoding), encoding)
    pd.testing.assert_frame_equal(read_frame(path, DataRequest()), expected)
    assert read_frame(frame, DataRequest()) is frame


def test_frames_from_other_files(written):
    frame = NAMED.assign(day=pd.Timestamp("2020-01-02"), n=[1, None, 3] * 4)
    path = written(workbook(frame, startrow=1), "t.xlsx")
    pd.testing.assert_frame_equal(read_frame(path, DataRequest()), pd.read_excel(path, "Data", header=1))
    assert list(read_frame(written(TEXTS["no header"]), DataRequest())) == [0, 1, 2, 3, 4]
    assert read_frame(written("a;label\n2.040;0\n0,5;1\n"), DataRequest()).a.tolist() == [2040, 0.5]
    assert read_frame(written(b"\x93NUMPY\1\0", "x.npy"), DataRequest()) is None
    with refused("may separate thousands"):
        read_frame(written("a,label\n889,0\n2.040,1\n"), DataRequest())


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
