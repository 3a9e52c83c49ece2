"""The cells of a table in which every input is a number. They are held as float32, and never scaled."""

import math
import re
from array import array
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from adlcert.errors import InputError
from adlcert.inputs.data.delimited import number_text
from adlcert.inputs.data.examples import ONLY, Array, Fields
from adlcert.inputs.data.tables import DataTable, cell_text, is_numeric

_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def quantities(table: DataTable, name: str) -> Array:
    """A column of labels for regression, in float64."""
    if is_numeric(table[name]):
        return table[name].astype(np.float64)
    reader, values = NumberReader(table.source, table.decimal_mark), []
    for cell, place in zip(map(cell_text, table[name]), table.places, strict=True):
        if number_text(cell) is None:
            raise InputError(
                f"{table.source}, {place}, column {name}: the label {cell[:40]!r} is not a number. Write it with no "
                "unit or thousands separator, delete a row that has none, or name the labels with --label."
            )
        values.append(reader.cell(cell, f"{place}, column {name}"))
    reader.require_clear_marks()
    return np.array(values)


class NumberReader:
    """Reads one table's cells, and refuses in `finish` if a decimal mark could be a thousands separator.

    A cell's value never depends on the other cells. They decide only whether the table is refused.
    """

    def __init__(self, source: str, usual_mark: str = ".") -> None:
        self._source, self._usual_mark = source, usual_mark
        self._first: dict[str, str] = {}  # for each mark, the first cell that has it
        self._surely_decimal: set[str] = set()
        self._numbers = array("f")

    def add(self, columns: dict[str, Any], places: list[str]) -> None:
        numbers = self.plain(columns.values()) or [self._column(*named, places) for named in columns.items()]
        with np.errstate(over="ignore"):
            self._numbers.frombytes(np.array(numbers, np.float32).reshape(len(columns), -1).T.tobytes())

    def finish(self, names: list[str]) -> Fields:
        self.require_clear_marks()
        return {ONLY: np.frombuffer(self._numbers, np.float32).reshape(-1, len(names))}

    def plain(self, columns: Collection[Any]) -> list[float] | None:
        """The quick way, where every cell is text that Python's `float` reads as `cell` would."""
        with suppress(TypeError, ValueError):
            joined = "".join(map("".join, columns))
            if "_" not in joined and ("." not in joined or "." in self._surely_decimal):
                numbers = list(map(float, chain.from_iterable(columns)))
                return numbers if math.isfinite(sum(numbers)) else None
        return None

    def _column(self, name: str, cells: Any, places: list[str]) -> Any:
        if is_numeric(cells):
            return cells
        return [self.cell(cell_text(cell), f"{at}, column {name}") for cell, at in zip(cells, places, strict=True)]

    def cell(self, cell: str, place: str) -> float:
        if not cell.strip():
            raise InputError(f"{self._source}, {place}: the cell is empty. Fill it in by a rule fixed beforehand.")
        if (text := number_text(cell)) is None:
            raise InputError(
                f"{self._source}, {place}: {cell[:40]!r} is not a number. Inputs are plain numbers, with no unit or "
                "thousands separator. If the column is no input, leave it out with --drop; if it is the labels, name "
                "it with --label. Without --model, `train` reads any table."
            )
        for mark in {".", ","}.intersection(text):
            self._first.setdefault(mark, f"{place} has {cell!r}")
            if mark == self._usual_mark or not _MAY_BE_THOUSANDS.fullmatch(text):
                self._surely_decimal.add(mark)
        return float(text.replace(",", "."))

    def require_clear_marks(self) -> None:
        fix = "Save the table with decimal points, no thousands separators, and commas between the cells."
        if len(self._first) > 1:
            raise InputError(f"{self._source} mixes points and commas: {', and '.join(self._first.values())}. {fix}")
        for mark in self._first.keys() - self._surely_decimal:
            raise InputError(f"{self._source}, {self._first[mark]}, where {mark!r} may separate thousands. {fix}")
