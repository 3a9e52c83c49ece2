"""Every form of text data, for a model that brings its own tokenizer. An example is one text or a pair."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from adlcert.errors import InputError
from adlcert.inputs.code import users_code
from adlcert.inputs.data.cells import number_text
from adlcert.inputs.data.datasets import covered, require_positions
from adlcert.inputs.data.examples import LABEL_NAMES, ONLY, DataRequest, Examples, as_array, as_column, find_label
from adlcert.inputs.data.sources import are_parts, is_table
from adlcert.inputs.data.tables import (
    INDEX,
    Columns,
    cell_text,
    frame_columns,
    json_columns,
    label_cell,
    parquet_table,
    with_index,
)
from adlcert.inputs.data.text_files import read_text_file
from adlcert.inputs.files import existing_file, listed, table_suffix

TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "content", "document", "comment", "message", "tweet", "x"),
    *("sentence1", "sentence2", "text1", "text2", "question", "question1", "question2", "premise", "hypothesis"),
)
_RAW = "An hf: model tokenises for itself, so give the raw texts"


def read_texts(data: Any, request: DataRequest, wanted: tuple[str, ...] | None) -> Examples:
    """An example's input is a row of one or two strings. `wanted` names their columns."""
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"
    columns, places, named = _columns(data, request, wanted or ())
    if not places:
        raise InputError(f"There are no rows in {source}.")
    table = {str(name).strip(): cells for name, cells in columns}
    if len(table) < len(columns):
        raise InputError(f"Several columns of {source} have one name. Give each its own.")
    label, texts = _choose(list(table), request, wanted, named, source)
    rows = np.empty((len(places), len(texts)), object)
    for index, name in enumerate(texts):
        rows[:, index] = _checked(table[name], places, f"column {name}", source)
    decisions = [] if named else ["The data has no header, so its columns are numbered from 1."]
    decisions.append(f"The text is in the column{'s' * (len(texts) > 1)} {' and '.join(map(repr, texts))}.")
    labels = None
    if request.labelled and label is not None:
        cells = zip(table[label], places, strict=True)
        labels = as_array([label_cell(cell, f"{source}, {at}, column {label}") for cell, at in cells], "The labels")
        decisions.append(f"The labels are in the column {label!r}.")
    left_out = {name: as_column(cells, len(rows)) for name, cells in table.items() if name not in (label, *texts)}
    examples = Examples(
        len(rows), lambda at: {ONLY: rows[at]}, labels, tuple(decisions), tuple(texts), left_out=left_out
    )
    return with_index(examples, data) if is_table(data) else examples


def _columns(data: Any, request: DataRequest, wanted: tuple[str, ...]) -> tuple[Columns, list[str], bool]:
    """The columns, a name for each row's place, and whether the columns' names are the user's."""
    if isinstance(data, str | os.PathLike):
        return _file_columns(existing_file(data), request, wanted)
    if is_table(data):
        return *frame_columns(data), True
    with users_code("Reading the data"):
        columns, named = (list(data.items()), True) if isinstance(data, Mapping) else _item_columns(data, request)
        columns = [(name, _cells(cells)) for name, cells in columns]
    if len(counts := {len(cells) for _, cells in columns}) > 1:
        raise InputError(f"The texts and labels must be equally many, not {listed(len(c) for _, c in columns)}.")
    return columns, [f"example {position}" for position in range(max(counts, default=0))], named


def _file_columns(path: Path, request: DataRequest, wanted: tuple[str, ...]) -> tuple[Columns, list[str], bool]:
    suffix = table_suffix(path)
    if suffix in (".parquet", ".pq"):
        return *frame_columns(parquet_table(path)), True
    if suffix in (".jsonl", ".ndjson"):
        return *json_columns(path), True
    if suffix not in (".csv", ".tsv", ".tab", ".txt"):
        raise InputError(f"{path} is not a table of texts. {_RAW}, as CSV, TSV, JSON Lines or Parquet.")
    given = (*wanted, *(request.features or ()), request.label or "0")
    names = {*LABEL_NAMES, *TEXT_NAMES, *(name.lower() for name in given if not name.isdigit())}
    header, rows = read_text_file(path, suffix, names)
    columns = [
        (header[index] if header else str(index + 1), cells)
        for index, cells in enumerate(zip(*(cells for _, cells in rows), strict=True))
    ]
    return columns, [f"line {line}" for line, _ in rows], header is not None


def _item_columns(data: Any, request: DataRequest) -> tuple[Columns, bool]:
    data = covered(data) if isinstance(data, DataLoader) else data
    if isinstance(data, tuple | list) and are_parts(data, request) and not isinstance(data[0], str):
        inputs, named = _columns(data[0], DataRequest(labelled=False), ())[::2]
        return [*inputs, *((request.label or "label", labels) for labels in data[1:])], named
    require_positions(data)
    items = data.tolist() if hasattr(data, "tolist") else [data[position] for position in range(len(data))]
    if items and isinstance(items[0], Mapping):
        return [(name, [item.get(name) for item in items]) for name in items[0]], True
    rows = [_flat(item) for item in items]
    return [(str(index + 1), cells) for index, cells in enumerate(zip(*rows, strict=True))], False


def _flat(item: Any) -> list[Any]:
    """A text, (text, label), (text, text, label) or ((text, text), label), as a row."""
    if not isinstance(item, tuple | list):
        return [item]
    return [*item[0], *item[1:]] if isinstance(item[0], tuple | list) else list(item)


def _cells(column: Any) -> list[Any]:
    if isinstance(column, str):
        raise InputError(f"Expected one text or label for each example, not the single string {column[:40]!r}.")
    return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in column]


def _choose(
    names: list[str], request: DataRequest, wanted: tuple[str, ...] | None, named: bool, source: str
) -> tuple[str | None, list[str]]:
    """The label's column and the texts', by their names alone."""
    if wanted is None and request.features and set(request.features) <= set(names):
        wanted = request.features
    if missing := [name for name in wanted or () if name not in names]:
        raise InputError(f"{source} has no column {listed(missing)}. It has {listed(names)}.")
    others = [name for name in names if name not in (wanted or ()) and not INDEX.fullmatch(name) and name != "idx"]
    usual = [name for name in others if name.lower() in TEXT_NAMES]
    label = find_label(others, request, source)
    if label is None and (request.labelled or len(others) > len(request.features or others)):
        label = next((name for name in reversed(others) if name not in usual), None)
    texts = list(wanted or [name for name in usual if name != label] or [name for name in others if name != label])
    if request.labelled and (label is None or not texts):
        raise InputError(f"{source} needs a column of texts and one of labels, but has only {listed(names)}.")
    if not 1 <= len(texts) <= 2 or (request.features and len(texts) != len(request.features)):
        raise InputError(
            f"Cannot tell which of the columns {listed(names)} in {source} hold the text. {_RAW}, and name the one "
            f'or two columns: --model-arguments \'{{"columns": ["{names[0] if named else 1}"]}}\'.'
        )
    return label, texts


def _checked(cells: Sequence[Any], places: list[str], column: str, source: str) -> list[str]:
    for cell, place in zip(cells, places, strict=True):
        if not cell_text(cell).strip():
            raise InputError(f"{source}, {place}, {column}: the text is empty. Delete a row that is not an example.")
        if not isinstance(cell, str):
            raise InputError(f"{source}, {place}, {column} holds a {type(cell).__name__}. {_RAW}.")
    if all(number_text(cell) is not None for cell in cells):
        raise InputError(
            f"In {source}, {column} holds only numbers, so it is not the text. "
            "Name the labels with --label, or the text with `columns` in --model-arguments."
        )
    return [str(cell) for cell in cells]
