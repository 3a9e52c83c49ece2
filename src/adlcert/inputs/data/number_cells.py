"""The cells of a table in which every input is a number. They are held as float32, and never scaled."""

import math
from array import array
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from adlcert.errors import InputError
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Fields
from adlcert.inputs.data.spelling import GAPS, MAY_BE_THOUSANDS, Typed, cell_text, shown_number
from adlcert.inputs.data.tables import DataTable, is_numeric


def quantities(table: DataTable, name: str) -> Array:
    """A column of labels for regression, in float64."""
    if is_numeric(table[name]):
        return table[name].astype(np.float64)
    reader, values = NumberReader(table, DataRequest()), []
    for cell, place in zip(map(cell_text, table[name]), table.places, strict=True):
        if (value := reader.number(cell, place, name)) is None:
            fix = "Write it with no unit, delete a row that has none, or name the labels with --label."
            raise InputError(f"{table.source}, {place}, column {name}: the label {cell[:40]!r} is not a number. {fix}")
        values.append(value)
    reader.require_clear_marks()
    return np.array(values)


class NumberReader:
    """Reads one table's cells, and refuses in `finish` if a decimal mark could be a thousands separator.

    If the table keeps to one decimal mark, a cell gets its right value or the table is refused.
    """

    def __init__(self, table: DataTable, request: DataRequest) -> None:
        self._source, self._usual_mark, self._thousands = table.source, table.decimal_mark, table.thousands
        self._request, self._numbers = request, array("f")
        self._surely_decimal = set(".,".strip(table.thousands or ".,"))
        self.marks = {mark: f"the first rows have {mark!r}" for mark in self._surely_decimal}  # each with its place
        self._whole: set[str] = set()  # the columns that have a number without a mark
        self._doubtful: dict[str, str] = {}  # and those that have one such as 2.040

    def add(self, columns: dict[str, Any], places: list[str]) -> None:
        numbers = self.plain(columns) or [self._column(*named, places) for named in columns.items()]
        with np.errstate(over="ignore"):
            self._numbers.frombytes(np.array(numbers, np.float32).reshape(len(columns), -1).T.tobytes())

    def finish(self, names: list[str]) -> Fields:
        self.require_clear_marks()
        return {ONLY: np.frombuffer(self._numbers, np.float32).reshape(-1, len(names))}

    def plain(self, columns: dict[str, Any]) -> list[float] | None:
        """The quick way, where every cell is text that Python's `float` reads as `number` would."""
        with suppress(TypeError, ValueError):
            joined = "".join(map("".join, columns.values()))
            if "_" not in joined and ("." not in joined or "." in self._surely_decimal):
                numbers = list(map(float, chain.from_iterable(columns.values())))
                self._whole.update(columns)
                return numbers if math.isfinite(sum(numbers)) else None
        return None

    def _column(self, name: str, cells: Any, places: list[str]) -> Any:
        if is_numeric(cells):
            return cells
        rows = zip(map(cell_text, cells), places, strict=True)
        return self.plain({name: cells}) or [self._cell(cell, place, name) for cell, place in rows]

    def _cell(self, cell: str, place: str, name: str) -> float:
        if (value := self.number(cell, place, name)) is not None:
            return value
        if self._request.keeps_gaps and cell.strip().lower() in GAPS:
            return float(cell) if "inf" in cell.lower() else math.nan
        fault = f"{cell[:40]!r} is not a number" if cell.strip() else "the cell is empty"
        raise InputError(
            f"{self._source}, {place}, column {name}: {fault}. Inputs are numbers with no unit, and gaps need a fixed "
            "rule in --preprocess. If the column is no input, leave it out with --drop; if it is the labels, name it "
            "with --label. Without --model, `train` reads any table."
        )

    def number(self, cell: str, place: str, name: str) -> float | None:
        if (text := shown_number(cell, self._thousands)) is None or isinstance(cell, Typed):
            return None if text is None else float(text)
        mark, where = "." if "." in text else "," * ("," in text), f"{place}, column {name} has {cell!r}"
        if not mark:
            self._whole.add(name)
        elif self.marks.setdefault(mark, where) and MAY_BE_THOUSANDS.fullmatch(text):
            self._doubtful.setdefault(name, where)
        else:
            self._surely_decimal.add(mark)
        return float(text.replace(",", "."))

    def require_clear_marks(self) -> None:
        fix = "Save the table with decimal points, no thousands separators, and commas between the cells."
        if len(self.marks) > 1:
            raise InputError(f"{self._source} mixes points and commas: {', and '.join(self.marks.values())}. {fix}")
        for mark in self.marks.keys() - self._surely_decimal:
            for name, where in self._doubtful.items():
                if mark != self._usual_mark or (name in self._whole and self._request.format > 1):
                    fix += " If it is a decimal mark, write a fourth digit after it in one cell."
                    raise InputError(f"{self._source}, {where}, where {mark!r} may separate thousands. {fix}")
