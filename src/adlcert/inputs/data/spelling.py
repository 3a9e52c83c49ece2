"""How a table's cells spell numbers and gaps."""

import re
from collections.abc import Iterable
from typing import Any

GAPS = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "inf", "-inf"}
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_ASCII = str.maketrans("．－−\xa0\u202f", ".--  ")


class Typed(str):
    """A cell that was not stored as text, so that its point is surely a decimal point."""


def cell_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else "" if cell is None or str(cell) in ("nan", "<NA>", "NaT") else Typed(cell)


def number_text(cell: str) -> str | None:
    """The number that a cell spells, with a decimal point or comma; None if it spells none."""
    text = cell.strip().replace("−", "-")
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return text if _NUMBER.fullmatch(text) else None


def shown_number(cell: str, thousands: str = "") -> str | None:
    """Also as a spreadsheet shows it: with a currency, in per cent, negative in brackets, or in groups of digits."""
    if (text := number_text(cell)) and not (thousands and thousands in text):
        return text
    cell = cell if cell.isascii() else re.sub(r"\d", lambda digit: str(int(digit[0])), cell)  # as `float` reads them
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", re.sub(" ?[$€£¥] ?", "", cell.translate(_ASCII).strip(), count=1))
    if (found := _GROUPED.fullmatch(text)) and (found[2] or found[1] not in ".," or found[1] == thousands):
        text = text.replace(found[1], "")
    return number_text(re.sub(" ?%$", "e-2", text))


def thousands_mark(columns: Iterable[Iterable[Any]]) -> str:
    """The other one, if the columns of numbers show beyond doubt whether the point or the comma is the decimal mark."""
    shown: set[str] = set()
    for column in columns:
        numbers = [shown_number(cell) for cell in column if type(cell) is str and cell.strip().lower() not in GAPS]
        if all(numbers):  # among texts, `1,2` is a list
            shown |= {text for text in numbers if text and not MAY_BE_THOUSANDS.fullmatch(text)}
    marks = {mark for text in shown for mark in ".," if mark in text}
    return ".,".strip(marks.pop()) if len(marks) == 1 else ""
