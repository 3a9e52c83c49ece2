"""A table as pandas holds it, for a model that does its own preparation."""

import csv
import os
from collections.abc import Mapping
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

from adlcert.errors import InputError, listed
from adlcert.inputs.data.array_files import stored_in
from adlcert.inputs.data.delimited import GRIDS, Grid, read_grid
from adlcert.inputs.data.examples import Array, DataRequest, as_array
from adlcert.inputs.data.number_cells import NumberReader
from adlcert.inputs.data.spelling import GAPS, shown_number
from adlcert.inputs.data.tables import from_grid, is_frame
from adlcert.inputs.files import existing_file, kind_of, parsing, read_text


def read_frame(data: Any, request: DataRequest) -> Any | None:
    """None if `data` is no table. The columns of a file with no header are the integers from 0."""
    import pandas

    if not isinstance(data, Path):
        return (data if hasattr(data, "iloc") else data.to_pandas()) if is_frame(data) else None
    with parsing(data, "a table"):
        if (kind := kind_of(data)) in GRIDS:
            return _from_grid(read_grid(data, request, None), data, request)
        if kind == ".jsonl":
            text = read_text(data).lines().read()
            return pandas.read_json(StringIO(text, newline=None), lines=not text[:99].lstrip().startswith("["))
        return pandas.read_parquet(data) if kind == ".parquet" else None


def read_values(source: Any, what: str) -> Array:
    """An array in memory or in a file, or a table's last column."""
    stored = stored_in(existing_file(source)) if isinstance(source, str | os.PathLike) else source
    if isinstance(stored, Mapping):
        raise InputError(f"{what} must be one array or column, not several under the names {listed(stored)}.")
    frame = read_frame(stored, DataRequest(labelled=False, raw=True)) if isinstance(stored, Path) else None
    return as_array(stored if frame is None else frame.iloc[:, -1], what)


def _from_grid(grid: Grid, path: Path, request: DataRequest) -> Any:
    """Our rules find the table and its decimal mark from the first rows, and pandas reads it."""
    import pandas

    reader, (line, cells), spelled = NumberReader(table := from_grid(grid, path, request), request), grid.first[0], {}
    options: dict[str, Any] = {"header": None, "names": range(len(cells)), "index_col": False}
    for name in table.names[:100]:
        if all(shown_number(cell, table.thousands) or cell.strip().lower() in GAPS for cell in table[name]):
            for cell, place in zip(table[name], table.places, strict=True):
                if reader.number(cell, place, name) and table.thousands and table.thousands in cell:
                    options["thousands"] = table.thousands
    reader.require_clear_marks()
    options["decimal"] = [*reader.marks, table.decimal_mark][0]
    if delimiter := grid.delimiter:
        above = list(islice(lines := grid.whole.lines(), line - 1 - "".join(cells).count("\n")))
        spelled = {cell.strip(): cell for row in csv.reader(above, delimiter=delimiter) for cell in row}
        options["skipinitialspace"] = f'{delimiter} "'.encode() in grid.whole.data[: 2**14]
        frame = pandas.read_csv(lines, sep=r"\s+" if delimiter == " " else delimiter, low_memory=False, **options)
    else:
        frame = pandas.io.parsers.TextParser(grid.whole[line - 1 :].tolist(), **options).read()
    if not request.every_row and frame[0].hasnans:
        frame = frame.dropna(how="all", ignore_index=True)
    names = [spelled.get(name.strip(), name) for name in grid.header or ()]
    names = [name or f"Unnamed: {at}" + ".1" * (f"Unnamed: {at}" in names) for at, name in enumerate(names)]
    kept = [at for at in frame if (grid.header and grid.header[at].strip()) or request.every_row or frame[at].count()]
    return frame.set_axis(names or frame.columns, axis=1).iloc[:, kept]
