"""The text of a table's cell, read as a number."""

import math
import re

from adlcert.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TRUTHS = {"true": "1", "false": "0"}


def number_text(cell: str) -> str | None:
    """The number that a cell spells, with a decimal point or comma; None if it spells none."""
    text = cell.strip().replace("−", "-")
    text = _TRUTHS.get(text.lower(), text)
    return text if _NUMBER.fullmatch(text) else None


class NumberReader:
    """Reads one table's cells, and refuses in `finish` if a decimal mark could be a thousands separator.

    A cell's value never depends on the other cells. They decide only whether the table is refused.
    """

    def __init__(self, source: str, usual_mark: str = ".") -> None:
        self._source, self._usual_mark = source, usual_mark
        self._first: dict[str, str] = {}  # for each mark, the first cell that has it
        self._surely_decimal: set[str] = set()

    def row(self, cells: list[str], place: str, columns: list[str]) -> list[float]:
        joined = "".join(cells)
        if "_" not in joined and ("." not in joined or "." in self._surely_decimal):
            try:
                numbers = list(map(float, cells))
                if math.isfinite(sum(numbers)):
                    return numbers
            except ValueError:
                pass
        return [self.cell(cell, f"{place}, column {name}") for cell, name in zip(cells, columns, strict=True)]

    def cell(self, cell: str, place: str) -> float:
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
