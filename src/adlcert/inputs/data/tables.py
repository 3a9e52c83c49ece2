"""Tables of numbers or of texts: CSV, TSV, Parquet, JSON Lines and DataFrames, each as named columns."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from adlcert.errors import InputError, listed
from adlcert.inputs.data.delimited import Row, number_text, read_delimited, text_lines
from adlcert.inputs.data.examples import Array, DataRequest, Examples, Fields, as_array
from adlcert.inputs.files import parsing, table_suffix

INDEX = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|index|id", re.IGNORECASE)
Block = tuple[list[str], list[Any]]  # some rows: the place of each, such as "line 3", and the cells of each column

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data")
_BLOCK = 32  # rows; a file of numbers is never in memory as text all at once


@dataclass
class DataTable:
    source: str
    names: list[str]
    places: list[str]
    columns: list[Any]
    has_header: bool = True
    index: Mapping[str, Any] = field(default_factory=dict)  # pandas's, which is never an input or the label
    decimal_mark: str = "."  # the likely one
    more: Iterable[Block] = ()  # the rows that follow `columns`, in a delimited file of numbers

    def __post_init__(self) -> None:
        self.names = [str(name).strip() for name in self.names]
        if not self.places:
            raise InputError(f"There are no rows in {self.source}.")
        if repeated := [name or "nothing" for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(
                f"Several columns of {self.source} are called {listed(repeated)}. Give each its own name, or delete it."
            )

    def __getitem__(self, name: str) -> Any:
        return self.columns[self.names.index(name)]


def read_table(data: Any, request: DataRequest, text_names: Collection[str] | None = None) -> DataTable | None:
    """None if `data` is no table. `text_names` is as for `read_delimited`."""
    if not isinstance(data, Path):
        return _from_frame(data, "the table") if is_frame(data) else None
    if (suffix := table_suffix(data)) in _DELIMITED:
        return _from_delimited(data, request, text_names)
    return TABLE_FILES[suffix](data) if suffix in TABLE_FILES else None


def table_examples(
    table: DataTable, request: DataRequest, inputs: Sequence[str], label: str | None, fetch: Callable[[Array], Fields]
) -> Examples:
    """The examples whose inputs `fetch` gives, with the rest of the table as their labels and what is left out."""
    decisions = [] if table.has_header else ["The table has no header, so its columns are numbered from 1."]
    decisions.append(f"The inputs are the columns {listed(inputs, most=20)}, in that order.")
    labels = None
    if request.labelled and label is not None:
        decisions.append(f"The labels are in the column {label!r}.")
        if not is_numeric(labels := table[label]):
            cells = zip(labels, table.places, strict=True)
            labels = [_label(cell, f"{table.source}, {place}, column {label}") for cell, place in cells]
        labels = as_array(labels, "The labels")
    used = {*inputs, label} - set(request.aside)
    unused = {**table.index, **{name: table[name] for name in table.names if name not in used}}
    return Examples(len(table.places), fetch, labels, tuple(decisions), left_out=unused)


def dropped_among(inputs: Sequence[str], table: DataTable, request: DataRequest) -> dict[str, int]:
    """The inputs that --drop names, with their places. Columns that are asked for by name are all kept."""
    if request.features and table.has_header:
        return {}
    if unknown := [name for name in request.drop if name not in table.names]:
        raise InputError(f"{table.source} has no column {listed(unknown)} to drop. It has {listed(table.names, 30)}.")
    if request.label in request.drop or set(inputs) <= set(request.drop):
        raise InputError(f"--drop leaves {table.source} without its labels or without inputs.")
    return {name: place for place, name in enumerate(inputs) if name in request.drop}


def is_frame(data: Any) -> bool:
    return type(data).__module__.split(".")[0] in ("pandas", "pyarrow") and hasattr(data, "columns")


def is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and bool(np.isfinite(column).all())


def cell_text(cell: Any) -> str:
    return "" if cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT")) else str(cell)


def _label(cell: Any, place: str) -> Any:
    if isinstance(cell, list | np.ndarray):
        return cell  # one-hot
    if not (text := cell_text(cell).strip()):
        raise InputError(f"{place}: the label is empty. Label the example, or delete a row that is not one.")
    number = number_text(text)
    return number.replace(",", ".") if number and not text.isalpha() else text


def _from_delimited(path: Path, request: DataRequest, text_names: Collection[str] | None) -> DataTable:
    delimiter, header, rows = read_delimited(path, request, text_names)
    first = list(islice(rows, 20 if text_names is None else None))
    names = header or [str(number) for number, _ in enumerate(first[0][1], 1)]
    # Among numbers, a column with no name and nothing in it comes from a stray delimiter or a spreadsheet's margin.
    unnamed = [column for column, name in enumerate(names) if text_names is None and not (header and name.strip())]
    blank = [column for column in unnamed if not any(cells[column].strip() for _, cells in first)]
    if request.every_row and not header and len(names) - len(request.drop) - 1 <= (request.width or 0):
        blank = []  # in a few rows, an input may have only gaps

    def kept(items: Iterable[Any]) -> list[Any]:
        return [item for column, item in enumerate(items) if column not in blank]

    def block(some: list[Row]) -> Block:
        for line, cells in some:
            if stray := [column for column in blank if cells[column].strip()]:
                raise InputError(f"{path}, line {line}: column {stray[0] + 1} has a value here but is empty above.")
        return [f"line {line}" for line, _ in some], kept(zip(*(cells for _, cells in some), strict=True))

    more: Iterator[Block] = map(block, iter(lambda: list(islice(rows, _BLOCK)), []))
    mark = "," if delimiter == ";" else "."
    return DataTable(str(path), kept(names), *block(first), has_header=header is not None, decimal_mark=mark, more=more)


def _from_frame(frame: Any, source: str) -> DataTable:
    """A pandas DataFrame or an Arrow table."""
    if hasattr(frame, "iloc"):
        columns = [(name, column.to_numpy()) for name, column in frame.items()]
        index = {}
        for at, name in enumerate(frame.index.names):
            level = frame.index.get_level_values(at)
            if name or level.dtype.kind == "O" or (level.dtype.kind in "iu" and not level.is_unique):
                index[str(name or (f"index level {at}" if frame.index.nlevels > 1 else "index"))] = level
    else:
        saved = (frame.schema.pandas_metadata or {}).get("index_columns", ())
        columns = list(zip(frame.column_names, map(np.asarray, frame.columns), strict=True))
        index = {name: column for name, column in columns if name in saved}
        columns = [(name, column) for name, column in columns if name not in saved]
    places = [f"row {number}" for number in range(1, len(frame) + 1)]
    return DataTable(source, [name for name, _ in columns], places, [column for _, column in columns], index=index)


def _from_parquet(path: Path) -> DataTable:
    import pyarrow.parquet

    with parsing(path, "Parquet"):
        return _from_frame(pyarrow.parquet.read_table(path), str(path))


def _from_json_lines(path: Path) -> DataTable:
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
    names = list(chain(*records[:1]))
    return DataTable(str(path), names, places, [[record.get(name) for record in records] for name in names])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


TABLE_FILES: dict[str, Callable[[Path], DataTable]] = {
    ".parquet": _from_parquet,
    ".pq": _from_parquet,
    ".jsonl": _from_json_lines,
    ".ndjson": _from_json_lines,
}
