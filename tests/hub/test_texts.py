"""Texts as users save them."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import DataLoader, SubsetRandomSampler

from adlcert.inputs.data.examples import ONLY, DataRequest
from adlcert.inputs.data.texts import read_texts
from tests.inputs.common import refused

TEXTS = ['" an open quote, then', 'it closes " here; too', '"all in quotes"', "# 1 café", "nan", "42", "it 's | fine"]
LABELS = [0, 1, 1, 0, 1, 0, 1]
FRAME = pd.DataFrame({"idx": range(7), "sentence": TEXTS, "label": LABELS})
RAW = "".join(f"{text}\t{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))


def read(data, columns=None, **request):
    examples = read_texts(data, DataRequest(**request), columns)
    labels = None if examples.labels is None else examples.labels.astype(str).tolist()
    return examples.fetch(np.arange(examples.count))[ONLY].tolist(), labels


def rows(texts=TEXTS, labels=LABELS):
    return [[text] for text in texts], labels and list(map(str, labels))


def quoted(text, escape='"'):
    return '"' + text.replace('"', escape + '"') + '"'


def written_by_r(separator):
    lines = [['"sentence"', '"label"'], *([f'"{n}"', quoted(x, "\\"), str(y)] for n, x, y in FRAME.to_numpy())]
    return "".join(separator.join(cells) + "\n" for cells in lines)


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.tsv", RAW),
        ("bare.tsv.gz", gzip.compress(RAW.encode())),
        ("glue.tsv", "sentence\tlabel\n" + RAW),
        ("odd.txt", "\ufeffblurb\tmood\r\n" + RAW.replace("\n", "\r\n") + "\r\n"),
        ("pandas.tsv", FRAME.to_csv(sep="\t")),
        ("r.tsv", FRAME.to_csv(sep="\t", index=False, quoting=csv.QUOTE_NONNUMERIC)),
        ("pandas.csv", FRAME[["label", "sentence"]].to_csv()),
        ("bare.csv", FRAME[["sentence", "label"]].to_csv(index=False, header=False)),
        ("excel.csv", FRAME.to_csv(sep=";", index=False)),
        ("title.tsv", "Film reviews\n\nsentence\tlabel\n" + RAW),
        ("title-r.tsv", "Film reviews\n" + FRAME.to_csv(sep="\t", index=False, quoting=csv.QUOTE_NONNUMERIC)),
        ("title.csv", "Film reviews\nExported on Monday, by hand\n" + FRAME.to_csv(index=False)),
        ("padded-title.csv", "Film reviews;;\n;;\n" + FRAME.to_csv(sep=";", index=False)),
        ("no-suffix", RAW),
        ("commas.txt", FRAME.to_csv(index=False)),
        ("windows.csv", FRAME.to_csv(index=False).encode("cp1252")),
        ("unicode.txt", ("sentence\tlabel\n" + RAW).encode("utf-16")),
        ("macos.tsv", RAW.replace("é", "e\u0301")),
        ("margins.tsv", RAW.replace("\n", "\t\t\n")),
        ("comma.csv", FRAME.to_csv(index=False).replace("label", "label,")),
        ("details.csv", "Exported,Monday\nBy,hand\n" + FRAME[["sentence", "label"]].to_csv(index=False)),
        ("spaced.csv", "label, sentence\n" + "".join(f"{y}, {quoted(x)}\n" for _, x, y in FRAME.to_numpy())),
        ("write.table.txt", written_by_r(" ")),
        ("write.table.tsv", written_by_r("\t")),
        ("lines.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("table.parquet", FRAME.to_parquet()),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_files(name, content):
    assert read(saved(name, content)) == rows()
    assert read(name, labelled=False, features=("sentence",)) == rows(labels=None)


@pytest.mark.parametrize(
    "data",
    [
        (TEXTS, LABELS),
        [TEXTS, LABELS],
        (np.array(TEXTS), np.array(LABELS)),
        (FRAME["sentence"], FRAME["label"]),
        (FRAME[["sentence"]], FRAME["label"]),
        FRAME,
        {"text": TEXTS, "labels": LABELS},
        list(zip(TEXTS, LABELS, strict=True)),
        [{"text": text, "input_ids": [1, 2], "label": label} for text, label in zip(TEXTS, LABELS, strict=True)],
        DataLoader([*zip(TEXTS, LABELS, strict=True), ("left out", 0)], sampler=SubsetRandomSampler(range(7))),
    ],
)
def test_python_forms(data):
    assert read(data) == rows()


@pytest.mark.parametrize("separator", [",", "\t"])
def test_line_breaks_tabs_and_long_texts(separator):
    texts = ["two\nlines", "a\ttab", "long " * 40_000]
    content = pd.DataFrame({"text": texts, "label": [0, 1, 0]}).to_csv(sep=separator, index=False)
    assert read(saved("a.csv" if separator == "," else "a.tsv", content)) == rows(texts, [0, 1, 0])


def test_named_columns_pairs_and_classes_that_look_like_a_header():
    assert read(saved("a.tsv", "y\tgood\nn\tbad\ny\tfine\n"), label="1") == rows(["good", "bad", "fine"], list("yny"))
    assert read(saved("b.csv", "a,b,c,mood\nw,x,z,up\n"), ("c", "a"), label="mood") == ([["z", "w"]], ["up"])
    assert read(([("a", "b"), ("c", "d"), ("e", "f")], [0, 1, 1]))[0] == [["a", "b"], ["c", "d"], ["e", "f"]]


def test_a_header_of_unusual_names_a_workbook_and_bytes():
    frame = pd.DataFrame({"blurb": TEXTS, "mood": np.array(["down", "up"])[LABELS]})
    frame.to_csv("a.csv", index=False), frame.to_excel("a.xlsx", index=False)
    for data in ("a.csv", "a.xlsx", frame.map(str.encode)):
        assert read(data) == rows(labels=list(frame.mood))


def test_unlabeled_texts_with_and_without_their_labels():
    for data in (TEXTS, (TEXTS, LABELS), FRAME, saved("a.tsv", RAW), saved("a.txt", "\n".join(TEXTS))):
        assert read(data, labelled=False, features=("sentence",)) == rows(labels=None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\ngood,1\nbad, very bad,0\n", "line 3: column 3 is extra"),
        ("a.csv", "Reviews\ntext,label\nbad, very bad,0\ngood,1\n", "line 3: column 3 is extra"),
        ("a.csv", "a text without a label\ngood,1\nbad,0\n", "line 2: column 2 is extra"),
        ("a.csv", 'text,label\n"good,1\nbad,0\n', "quotation mark is left open"),
        ("a.tsv", "good\t1\n\t0\n", "line 2, column 1: the text is empty"),
        ("a.tsv", "good\t1\nbad\t\n", "line 2, column 2: the label is empty"),
        ("a.tsv", "1\tgood\n0\tbad\n", "column 1 holds only numbers.*--label"),
        ("a.csv", "a,b,c,label\nw,x,z,1\n", 'Cannot tell which of the columns.*"columns"'),
        ("a.txt", "good\nbad\n", "needs a column of texts and one of labels"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.tsv", "".join(f"{'pq'[n % 2]}\tword {n}\n" for n in range(20)), "come first.*--label 1"),
        ("a.npz", "PK", "not a table of texts"),
    ],
)
def test_refusals(name, content, message):
    with refused(message):
        read(saved(name, content))
