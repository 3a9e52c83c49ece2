"""Tables of numbers or of texts: CSV, TSV, worksheets, Parquet, JSON and DataFrames, each as named columns."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from adlcert.errors import InputError, listed
from adlcert.inputs.data.delimited import GRIDS, HEAD, Grid, read_grid
from adlcert.inputs.data.examples import Array, DataRequest, Examples, Fields, as_array, decoded, holds_more
from adlcert.inputs.data.headers import Row
from adlcert.inputs.data.spelling import cell_text, number_text, thousands_mark
from adlcert.inputs.files import kind_of, parsing, read_text

INDEX = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|index|id", re.IGNORECASE)
Block = tuple[list[str], list[Any]]  # some rows: the place of each, such as "line 3", and the cells of each column

_BLOCK = 32  # rows; a file of numbers is never in memory as cells all at once


@dataclass
class DataTable:
    source: str
    names: list[str]
    places: list[str]
    columns: list[Any]
    has_header: bool = True
    index: Mapping[str, Any] = field(default_factory=dict)  # pandas's, which is never an input or the label
    decimal_mark: str = "."  # the likely one
    thousands: str = ""  # the other one, if the first rows leave no doubt
    more: Iterable[Block] = ()  # the rows that follow `columns`, in a delimited file of numbers
    decisions: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.names = [str(decoded(name)).strip() for name in self.names]
        self.positions = {name: at for at, name in enumerate(self.names)}
        if not self.places:
            raise InputError(f"There are no rows in {self.source}.")
        if repeated := [name or "nothing" for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"Several columns of {self.source} are called {listed(repeated)}. Rename or delete them.")

    def __getitem__(self, name: str) -> Any:
        return self.columns[self.positions[name]]


def read_table(data: Any, request: DataRequest, text_names: Collection[str] | None = None) -> DataTable | None:
    """None if `data` is no table. `text_names` is as for `read_grid`."""
    if not isinstance(data, Path):
        is_array = isinstance(data, np.ndarray) and (data.dtype.names or (data.ndim == 2 and not text_names))
        return _from_frame(data, "the table", request) if is_frame(data) or (is_array and holds_more(data)) else None
    if (kind := kind_of(data)) in GRIDS:
        return from_grid(read_grid(data, request, text_names), data, request)
    if kind == ".parquet":
        import pyarrow.parquet

        with parsing(data, "Parquet"):
            return _from_frame(pyarrow.parquet.read_table(data), str(data), request)
    return _from_json(data) if kind == ".jsonl" else None


def table_examples(
    table: DataTable, request: DataRequest, inputs: Sequence[str], label: str | None, fetch: Callable[[Array], Fields]
) -> Examples:
    """The examples whose inputs `fetch` gives, with the rest of the table as their labels and what is left out."""
    decisions = [*table.decisions]
    decisions += [] if table.has_header else ["The table has no header, so its columns are numbered from 1."]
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
    drop = set(request.drop)
    if unknown := [name for name in request.drop if name not in table.positions]:
        raise InputError(f"{table.source} has no column {listed(unknown)} to drop. It has {listed(table.names, 30)}.")
    if request.label in drop or set(inputs) <= drop:
        raise InputError(f"--drop leaves {table.source} without its labels or without inputs.")
    return {name: place for place, name in enumerate(inputs) if name in drop}


def is_frame(data: Any) -> bool:
    return type(data).__module__.split(".")[0] in ("pandas", "pyarrow") and hasattr(data, "columns")


def is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and bool(np.isfinite(column).all())


def _label(cell: Any, place: str) -> Any:
    if isinstance(cell, list | np.ndarray):
        return cell  # one-hot
    if not (text := cell_text(cell).strip()):
        raise InputError(f"{place}: the label is empty. Label the example, or delete a row that is not one.")
    number = number_text(text)
    return number.replace(",", ".") if number and not text.isalpha() else text


def from_grid(grid: Grid, path: Path, request: DataRequest) -> DataTable:
    header, first = grid.header, grid.first  # NumPy's savetxt puts # before a header
    names = [header[0].removeprefix("#"), *header[1:]] if header else list(map(str, range(1, len(first[0][1]) + 1)))
    # A column with no name and nothing in it comes from a stray delimiter or a spreadsheet's margin.
    unnamed = (column for column, name in enumerate(names) if not (header and name.strip()))
    blank = {column for column in unnamed if not any(cells[column].strip() for _, cells in first)}
    if request.every_row and not header and len(names) - len(request.drop) - 1 <= (request.width or 0):
        blank = set()  # in a few rows, an input may have only gaps

    def kept(items: Iterable[Any]) -> list[Any]:
        return [item for column, item in enumerate(items) if column not in blank]

    def block(some: list[Row]) -> Block:
        for line, cells in some:
            if stray := [column for column in blank if cells[column].strip()]:
                raise InputError(f"{path}, line {line}: column {stray[0] + 1} has a value here but is empty above.")
        return [f"line {line}" for line, _ in some], kept(zip(*(cells for _, cells in some), strict=True))

    more: Iterator[Block] = map(block, iter(lambda: list(islice(grid.later, _BLOCK)), []))
    table = DataTable(str(path), kept(names), *block(first), header is not None, more=more, decisions=grid.decisions)
    some = (table[name][:HEAD] for name in table.names[:100] if name not in request.drop and request.format > 1)
    return replace(table, decimal_mark="," if grid.delimiter == ";" else ".", thousands=thousands_mark(some))


def _from_frame(frame: Any, source: str, request: DataRequest) -> DataTable:
    """A DataFrame, an Arrow table, an array of records, or a matrix of cells."""
    index, has_header = {}, True
    if isinstance(frame, np.ndarray):
        has_header = frame.dtype.names is not None
        columns = [(name, frame[name]) for name in frame.dtype.names or ()] or list(enumerate(frame.T, 1))
    elif hasattr(frame, "iloc"):
        columns = [(name, column.to_numpy()) for name, column in frame.items()]
        for at, name in enumerate(frame.index.names):
            level = frame.index.get_level_values(at)
            if name or level.dtype.kind == "O" or (level.dtype.kind in "iu" and not level.is_unique):
                index[str(name or (f"index level {at}" if frame.index.nlevels > 1 else "index"))] = level
    else:
        saved = (frame.schema.pandas_metadata or {}).get("index_columns", ())
        # Converted as it is, a categorical column would get a real category in each gap.
        coded = [hasattr(kind, "index_type") and request.format > 1 for kind in frame.schema.types]
        plain = (cells.cast(cells.type.value_type) if coded[at] else cells for at, cells in enumerate(frame.columns))
        columns = list(zip(frame.column_names, map(np.asarray, plain), strict=True))
        index = {name: column for name, column in columns if name in saved}
        columns = [(name, column) for name, column in columns if name not in saved]
    names, cells = [name for name, _ in columns], [column for _, column in columns]
    if request.format > 1:
        cells = [np.fromiter(map(decoded, column), object) if column.dtype.kind in "OS" else column for column in cells]
    return DataTable(source, names, [f"row {number}" for number in range(1, len(frame) + 1)], cells, has_header, index)


def _from_json(path: Path) -> DataTable:
    """One object a line, or one array of objects."""
    lines = {f"line {number}": line for number, line in enumerate(read_text(path).lines(), 1) if line.strip()}
    is_array = re.match(r"\s*\[\s*\{", "".join(islice(lines.values(), 2)))
    records: dict[str, Any] = {}
    for place, text in [("line 1", "".join(lines.values()))] if is_array else lines.items():
        try:
            read = json.loads(text, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {place} is not JSON ({error}). Write one object a line.") from None
        records |= {f"record {at}": item for at, item in enumerate(read, 1)} if is_array else {place: read}
    for place, record in records.items():
        if not isinstance(record, dict) or all(isinstance(cell, dict) for cell in record.values()):
            raise InputError(f'{path}, {place} is not one example, such as {{"x": [1, 2], "label": 0}}.')
    names = list(dict.fromkeys(chain.from_iterable(records.values())))
    return DataTable(str(path), names, list(records), [[row.get(name) for row in records.values()] for name in names])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record
