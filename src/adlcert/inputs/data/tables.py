"""Tables: CSV, TSV, Parquet, JSON Lines and DataFrames. They are held in memory as float32, and never scaled."""

import json
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from adlcert.errors import InputError
from adlcert.inputs.data.cells import NumberReader, number_text
from adlcert.inputs.data.delimited import read_delimited, text_lines
from adlcert.inputs.data.examples import (
    ONLY,
    Array,
    DataRequest,
    Examples,
    as_column,
    find_label,
    from_arrays,
    pick_inputs,
)
from adlcert.inputs.files import listed, parsing

INDEX = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|index|id", re.IGNORECASE)
Columns = list[tuple[Any, Any]]  # each column's name and cells


@dataclass(frozen=True)
class _Choice:
    """Which columns, by position, are the inputs and the label."""

    inputs: list[int]
    label: int | None
    unused: list[int]
    features: tuple[str, ...] | None
    decisions: tuple[str, ...]

    def examples(self, matrix: Array, labels: Any, unused: dict[str, Any]) -> Examples:
        examples = from_arrays({ONLY: matrix}, labels, unused)
        return replace(examples, features=self.features, decisions=self.decisions)


def from_table_file(path: Path, suffix: str, request: DataRequest) -> Examples:
    if suffix in (".parquet", ".pq"):
        return from_frame(parquet_table(path), request, source=str(path))
    if suffix in (".jsonl", ".ndjson"):
        return _from_columns(*json_columns(path), request, str(path))
    return _from_delimited(path, request)


def parquet_table(path: Path) -> Any:
    import pyarrow.parquet

    with parsing(path, "Parquet"):
        return pyarrow.parquet.read_table(path)


def from_frame(frame: Any, request: DataRequest, *, source: str = "the table", inputs_only: bool = False) -> Examples:
    return with_index(_from_columns(*frame_columns(frame), request, source, inputs_only), frame)


def with_index(examples: Examples, frame: Any) -> Examples:
    """A DataFrame's named index, or one that pandas saved in Parquet, is left out too."""
    if hasattr(frame, "iloc"):
        index = {str(name): frame.index.get_level_values(at) for at, name in enumerate(frame.index.names) if name}
    else:
        saved = (frame.schema.pandas_metadata or {}).get("index_columns", ())
        index = {name: np.asarray(frame[name]) for name in frame.column_names if name in saved}
    left_out = {name: as_column(values, examples.count) for name, values in index.items()}
    return replace(examples, left_out={**left_out, **examples.left_out})


def frame_columns(frame: Any) -> tuple[Columns, list[str]]:
    """The columns of a pandas DataFrame or an Arrow table, and a name for each row's place."""
    if hasattr(frame, "iloc"):
        columns = [(name, column.to_numpy()) for name, column in frame.items()]
    else:
        index = (frame.schema.pandas_metadata or {}).get("index_columns", ())
        named = zip(frame.column_names, frame.columns, strict=True)
        columns = [(name, np.asarray(column)) for name, column in named if name not in index]
    return columns, [f"row {number}" for number in range(1, len(frame) + 1)]


def _from_delimited(path: Path, request: DataRequest) -> Examples:
    table = read_delimited(path, request.label)
    first = list(islice(table.rows, 20))
    # A column with no name and nothing in it comes from a stray delimiter or a spreadsheet's margin.
    blank = [
        column
        for column in range(table.width)
        if not (table.header and table.header[column]) and not any(cells[column].strip() for _, cells in first)
    ]
    kept = [column for column in range(table.width) if column not in blank]
    names = [table.header[column] if table.header else str(column + 1) for column in kept]
    choice = _choose(names, request, str(path), has_header=table.header is not None)
    inputs, input_names = [kept[index] for index in choice.inputs], [names[index] for index in choice.inputs]
    reader = NumberReader(str(path), "," if table.delimiter == ";" else ".")
    numbers, labels = array("f"), []
    unused: dict[str, list[str]] = {names[index]: [] for index in choice.unused}
    for line, cells in chain(first, table.rows):
        if stray := [column for column in blank if cells[column].strip()]:
            raise InputError(f"{path}, line {line}: column {stray[0] + 1} has a value here but is empty above.")
        numbers.extend(reader.row([cells[column] for column in inputs], f"line {line}", input_names))
        for index in choice.unused:
            unused[names[index]].append(cells[kept[index]].strip())
        if choice.label is not None:
            labels.append(label_cell(cells[kept[choice.label]], f"{path}, line {line}, column {names[choice.label]}"))
    reader.finish()
    matrix = np.frombuffer(numbers, np.float32).reshape(-1, len(inputs))
    return choice.examples(matrix, None if choice.label is None else np.array(labels, str), unused)


def json_columns(path: Path) -> tuple[Columns, list[str]]:
    records: list[Any] = []
    places: list[str] = []
    for number, line in enumerate(text_lines(path), 1):
        if line.strip():
            try:
                records.append(json.loads(line, object_pairs_hook=_without_repeats))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number} is not JSON ({error}). Write one object a line.") from None
            if not isinstance(records[-1], dict):
                raise InputError(f'{path}, line {number} is not an object such as {{"x": [1, 2], "label": 0}}.')
            if extra := listed(key for key in records[-1] if key not in records[0]):
                raise InputError(f"{path}, line {number} has {extra}, which {places[0]} lacks. Give all the same keys.")
            places.append(f"line {number}")
    columns = [(name, np.fromiter((record.get(name) for record in records), object)) for name in chain(*records[:1])]
    return columns, places


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _from_columns(
    columns: Columns, places: list[str], request: DataRequest, source: str, inputs_only: bool = False
) -> Examples:
    if not places:
        raise InputError(f"There are no rows in {source}.")
    names, values = [str(name).strip() for name, _ in columns], [column for _, column in columns]
    choice = _choose(names, request, source, inputs_only=inputs_only)
    labels = None
    if choice.label is not None:
        column, name = values[choice.label], names[choice.label]
        cells = zip(column, places, strict=True)
        labels = (
            column
            if _is_numeric(column)
            else [label_cell(cell, f"{source}, {at}, column {name}") for cell, at in cells]
        )
    unused = {names[index]: values[index] for index in choice.unused}
    reader = NumberReader(source)
    if any(isinstance(values[index][0], list | np.ndarray) for index in choice.inputs):  # each cell holds a whole input
        stored = {names[index]: values[index] for index in choice.inputs}
        inputs, rest = pick_inputs(stored, request, source)
        examples = from_arrays({key: list(column) for key, column in inputs.items()}, labels, unused | rest)
        return replace(examples, decisions=choice.decisions)
    matrix = np.stack([_numbers(values[index], names[index], places, reader) for index in choice.inputs], axis=1)
    reader.finish()
    return choice.examples(matrix, labels, unused)


def _numbers(column: Array, name: str, places: list[str], reader: NumberReader) -> Array:
    if not _is_numeric(column):
        cells = zip(column, places, strict=True)
        column = np.array([reader.cell(cell_text(cell), f"{place}, column {name}") for cell, place in cells])
    with np.errstate(over="ignore"):
        return column.astype(np.float32)


def _is_numeric(column: Array) -> bool:
    return column.dtype.kind in "biuf" and bool(np.isfinite(column).all())


def label_cell(cell: Any, place: str) -> Any:
    if isinstance(cell, list | np.ndarray):
        return cell  # one-hot
    if not (text := cell_text(cell).strip()):
        raise InputError(f"{place}: the label is empty. Label the example, or delete a row that is not one.")
    number = number_text(text)
    return number.replace(",", ".") if number and not text.isalpha() else text


def cell_text(cell: Any) -> str:
    return "" if cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT")) else str(cell)


def _choose(
    names: list[str], request: DataRequest, source: str, *, has_header: bool = True, inputs_only: bool = False
) -> _Choice:
    features = request.features if has_header else None
    needed = (*(features or ()), request.label)
    ignored = [name for name in names if INDEX.fullmatch(name) and name not in needed]
    if "" in names[1:]:
        raise InputError(f"Column {names.index('', 1) + 1} of {source} has no name. Name it, or delete it.")
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"Several columns of {source} are called {listed(repeated)}. Give each its own name.")
    if missing := [name for name in features or () if name not in names]:
        raise InputError(f"The model reads the columns {listed(missing)}, which are not in {source}.")
    others = [name for name in names if name not in ignored and name not in (features or ())]
    label = None if inputs_only else _label_column(others, request, source)
    inputs = list(features or (name for name in others if name != label))
    if not inputs:
        raise InputError(f"There are no inputs in {source}: its columns are {listed(names)}.")
    decisions = [] if has_header else ["The table has no header, so its columns are numbered from 1."]
    decisions += [f"The inputs are the columns {listed(inputs, most=20)}, in that order."]
    decisions += [f"The labels are in the column {label!r}."] if label is not None and request.labelled else []
    return _Choice(
        [names.index(name) for name in inputs],
        names.index(label) if label is not None and request.labelled else None,
        [index for index, name in enumerate(names) if name not in inputs and name != label],
        tuple(inputs) if has_header else None,
        tuple(decisions),
    )


def _label_column(names: Sequence[str], request: DataRequest, source: str) -> str | None:
    """The one that the user names, or the one with a usual name, or the last."""
    if not names or (not request.labelled and len(names) == request.width):
        if request.labelled:
            raise InputError(f"There is no column of labels in {source}.")
        return None
    # Beside `label`, a column `y` is a coordinate.
    label = None if request.label else find_label([name for name in names if name.lower() != "y"], request, source)
    label = label or find_label(names, request, source)
    return names[-1] if label is None and (request.labelled or len(names) - 1 == request.width) else label
