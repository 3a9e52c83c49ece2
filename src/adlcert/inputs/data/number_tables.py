"""Tables whose inputs are numbers. They are held in memory as float32, and never scaled."""

import math
import re
from array import array
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from adlcert.errors import InputError, listed
from adlcert.inputs.data.delimited import number_text
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Examples, from_arrays
from adlcert.inputs.data.roles import choose_fields, find_label
from adlcert.inputs.data.tables import INDEX, DataTable, cell_text, is_numeric, read_table, table_examples

_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read(data: Any, request: DataRequest, *, inputs_only: bool = False) -> Examples | None:
    if (table := read_table(data, request)) is None:
        return None
    inputs, label = _choose(table, request, inputs_only)
    if any(isinstance(table[name][0], list | np.ndarray) for name in inputs):  # each cell holds a whole input
        unlabeled = replace(request, label=None, labelled=False)
        keys, _, _ = choose_fields({name: name for name in inputs}, unlabeled, table.source)
        fetch = from_arrays({key: list(table[name]) for key, name in keys.items()}).fetch
        return table_examples(table, request, list(keys.values()), label, fetch)
    matrix, rest = _take_numbers(table, inputs)
    examples = table_examples(rest, request, inputs, label, from_arrays({ONLY: matrix}).fetch)
    return replace(examples, features=tuple(inputs) if table.has_header else None)


def _take_numbers(table: DataTable, inputs: list[str]) -> tuple[Array, DataTable]:
    """The matrix of the inputs, and a table of all the other columns."""
    reader, numbers = _NumberReader(table.source, table.decimal_mark), array("f")
    all_places: list[str] = []
    rest = dict(zip(table.names, table.columns, strict=True))
    for name in inputs:
        del rest[name]
    later: dict[str, list[str]] = {name: [] for name in rest}
    for places, columns in chain([(table.places, table.columns)], table.more):
        named = dict(zip(table.names, columns, strict=True))
        numbers.frombytes(reader.matrix({name: named[name] for name in inputs}, places).tobytes())
        for name in later if all_places else ():
            later[name] += named[name]
        all_places += places
    reader.finish()
    columns = [[*rest[name], *cells] if cells else rest[name] for name, cells in later.items()]
    matrix = np.frombuffer(numbers, np.float32).reshape(-1, len(inputs))
    return matrix, replace(table, names=list(rest), places=all_places, columns=columns)


def _choose(table: DataTable, request: DataRequest, inputs_only: bool) -> tuple[list[str], str | None]:
    """The columns of the inputs, and that of the labels."""
    names, source = table.names, table.source
    features = request.features or () if table.has_header else ()
    if "" in names[1:]:
        raise InputError(f"Column {names.index('', 1) + 1} of {source} has no name. Name it, or delete it.")
    if missing := [name for name in features if name not in names]:
        raise InputError(f"The model reads the columns {listed(missing)}, which are not in {source}.")
    others = [name for name in names if name not in features and (name == request.label or not INDEX.fullmatch(name))]
    label = None if inputs_only else _label_column(others, request, source)
    if not (inputs := list(features or (name for name in others if name != label))):
        raise InputError(f"There are no inputs in {source}: its columns are {listed(names)}.")
    return inputs, label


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


class _NumberReader:
    """Reads one table's cells, and refuses in `finish` if a decimal mark could be a thousands separator.

    A cell's value never depends on the other cells. They decide only whether the table is refused.
    """

    def __init__(self, source: str, usual_mark: str = ".") -> None:
        self._source, self._usual_mark = source, usual_mark
        self._first: dict[str, str] = {}  # for each mark, the first cell that has it
        self._surely_decimal: set[str] = set()

    def matrix(self, columns: dict[str, Any], places: list[str]) -> Array:
        numbers = self._plain(columns.values()) or [self._column(*named, places) for named in columns.items()]
        with np.errstate(over="ignore"):
            return np.array(numbers, np.float32).reshape(len(columns), -1).T

    def _plain(self, columns: Collection[Any]) -> list[float] | None:
        """The quick way, where every cell is text that Python's `float` reads as `_cell` would."""
        with suppress(TypeError, ValueError):
            joined = "".join(map("".join, columns))
            if "_" not in joined and ("." not in joined or "." in self._surely_decimal):
                numbers = list(map(float, chain.from_iterable(columns)))
                return numbers if math.isfinite(sum(numbers)) else None
        return None

    def _column(self, name: str, cells: Any, places: list[str]) -> Any:
        if is_numeric(cells):
            return cells
        return [self._cell(cell_text(cell), f"{at}, column {name}") for cell, at in zip(cells, places, strict=True)]

    def _cell(self, cell: str, place: str) -> float:
        if not cell.strip():
            raise InputError(f"{self._source}, {place}: the cell is empty. Fill it in by a rule fixed beforehand.")
        if (text := number_text(cell)) is None:
            raise InputError(
                f"{self._source}, {place}: {cell[:40]!r} is not a number. Inputs are plain numbers, with no unit or "
                "thousands separator. If the column is no input, delete it; if it is the labels, name it with --label."
            )
        for mark in {".", ","}.intersection(text):
            self._first.setdefault(mark, f"{place} has {cell!r}")
            if mark == self._usual_mark or not _MAY_BE_THOUSANDS.fullmatch(text):
                self._surely_decimal.add(mark)
        return float(text.replace(",", "."))

    def finish(self) -> None:
        fix = "Save the table with decimal points, no thousands separators, and commas between the cells."
        if len(self._first) > 1:
            raise InputError(f"{self._source} mixes points and commas: {', and '.join(self._first.values())}. {fix}")
        for mark in self._first.keys() - self._surely_decimal:
            raise InputError(f"{self._source}, {self._first[mark]}, where {mark!r} may separate thousands. {fix}")
