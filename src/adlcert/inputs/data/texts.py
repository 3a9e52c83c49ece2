"""Every form of text data, for a model that brings its own tokenizer. An example is one text or a pair."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
from torch.utils.data import DataLoader

from adlcert.errors import InputError, listed
from adlcert.inputs.code import users_code
from adlcert.inputs.data.datasets import loader_dataset, require_positions
from adlcert.inputs.data.examples import ONLY, DataRequest, Examples, decoded
from adlcert.inputs.data.number_cells import quantities
from adlcert.inputs.data.roles import LABEL_NAMES, are_parts, find_label
from adlcert.inputs.data.spelling import cell_text, number_text
from adlcert.inputs.data.tables import INDEX, DataTable, dropped_among, read_table, table_examples
from adlcert.inputs.files import existing_file

TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "content", "document", "comment", "message", "tweet", "x"),
    *("sentence1", "sentence2", "text1", "text2", "question", "question1", "question2", "premise", "hypothesis"),
)
_RAW = "An hf: model tokenises for itself, so give the raw texts"


def read_texts(data: Any, request: DataRequest, wanted: tuple[str, ...] | None) -> Examples:
    """An example's input is a row of one or two strings. `wanted` names their columns."""
    table = _as_table(data, request, wanted or ())
    dropped = dropped_among(table.names, table, request)
    label, texts = _choose(table, request, wanted)
    rows = np.empty((len(table.places), len(texts)), object)
    for index, name in enumerate(texts):
        rows[:, index] = [normalize("NFC", text) if request.format > 1 else text for text in _texts(table, name)]
    if request.labelled and label and not (request.label or request.numeric) and len(texts) == 1:
        texts_differ, labels_differ = (len(set(map(str, table[name]))) for name in (texts[0], label))
        if labels_differ > max(10, 4 * texts_differ):
            raise InputError(f"The labels in {table.source} seem to come first. If so, pass --label {texts[0]}.")
    if request.numeric and request.labelled and label is not None:
        table.columns[table.positions[label]] = quantities(table, label)
    examples = table_examples(table, request, texts, label, lambda at: {ONLY: rows[at]})
    return replace(examples, features=tuple(texts), dropped=dropped)


def _as_table(data: Any, request: DataRequest, wanted: tuple[str, ...]) -> DataTable:
    is_file = isinstance(data, str | os.PathLike)
    given = (*wanted, *(request.features or ()), request.label or "0")
    names = {*LABEL_NAMES, *TEXT_NAMES, *(name.lower() for name in given if not name.isdigit())}
    if table := read_table(existing_file(data) if is_file else data, request, names):
        return table
    if is_file:
        raise InputError(f"{data} is not a table of texts. {_RAW}, as CSV, TSV, xlsx, JSON Lines or Parquet.")
    with users_code("Reading the data"):
        data = loader_dataset(data) if isinstance(data, DataLoader) else data
        if are_parts(data, request) and not isinstance(data[0], str):
            inputs = _as_table(data[0], DataRequest(labelled=False), ())
            labels = [(request.label or "label", cells) for cells in data[1:]]
            table = _from_columns([*zip(inputs.names, inputs.columns, strict=True), *labels])
            return replace(table, has_header=inputs.has_header, index=inputs.index)
        return _from_columns(list(data.items())) if isinstance(data, Mapping) else _from_items(data)


def _from_items(data: Any) -> DataTable:
    require_positions(data)
    items = data.tolist() if hasattr(data, "tolist") else [data[position] for position in range(len(data))]
    if items and isinstance(items[0], Mapping):
        return _from_columns([(name, [item.get(name) for item in items]) for name in items[0]])
    return replace(_from_columns(list(enumerate(zip(*map(_flat, items), strict=True), 1))), has_header=False)


def _from_columns(named: list[tuple[Any, Any]]) -> DataTable:
    if single := [cells for _, cells in named if isinstance(cells, str)]:
        raise InputError(f"Expected one text or label for each example, not the single string {single[0][:40]!r}.")
    columns = [[cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells] for _, cells in named]
    if len(counts := set(map(len, columns))) > 1:
        raise InputError(f"The texts and labels must be equally many, not {listed(map(len, columns))}.")
    places = [f"example {position}" for position in range(max(counts, default=0))]
    return DataTable("the data", [name for name, _ in named], places, columns)


def _flat(item: Any) -> list[Any]:
    """A text, (text, label), (text, text, label) or ((text, text), label), as a row."""
    if not isinstance(item, tuple | list):
        return [item]
    return [*item[0], *item[1:]] if isinstance(item[0], tuple | list) else list(item)


def _choose(table: DataTable, request: DataRequest, wanted: tuple[str, ...] | None) -> tuple[str | None, list[str]]:
    """The label's column and the texts', by their names alone."""
    names, source = table.names, table.source
    if wanted is None and request.features and set(request.features) <= set(names):
        wanted = request.features
    named = [name for name in request.features or () if not name.isdigit()]
    if request.every_row and named and not table.has_header and table.places[0].startswith("line"):
        # Otherwise a header with another name would get an answer.
        raise InputError(f"{source} needs a header that names the column {listed(named)}.")
    if missing := [name for name in wanted or () if name not in names]:
        raise InputError(f"{source} has no column {listed(missing)}. It has {listed(names)}.")
    taken = {*(wanted or ()), *request.drop, *request.aside, "idx"}
    others = [name for name in names if name not in taken and not INDEX.fullmatch(name)]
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
            f'or two columns: --model-arguments \'{{"columns": ["{names[0] if table.has_header else 1}"]}}\'.'
        )
    return label, texts


def _texts(table: DataTable, name: str) -> list[str]:
    cells, source, column = list(map(decoded, table[name])), table.source, f"column {name}"
    for cell, place in zip(cells, table.places, strict=True):
        if not cell_text(cell).strip():
            raise InputError(f"{source}, {place}, {column}: the text is empty. Delete a row that is not an example.")
        if not isinstance(cell, str):
            raise InputError(f"{source}, {place}, {column} holds a {type(cell).__name__}. {_RAW}.")
    if all(number_text(cell) is not None for cell in cells):
        fix = "Name the labels with --label, or the text with `columns` in --model-arguments."
        raise InputError(f"In {source}, {column} holds only numbers, so it is not the text. {fix}")
    return [str(cell) for cell in cells]
