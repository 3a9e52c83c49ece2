"""The cells of a table as it comes: numbers, dates, gaps and texts. What a cell becomes depends on it alone."""

import re
import unicodedata
import zlib
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from adlcert.certificate.builtin.table import DATE, FIRST_TEXT, GAP, KINDS, LARGEST, NUMBER, NUMBERS
from adlcert.errors import InputError
from adlcert.inputs.data.examples import Array, DataRequest, Fields
from adlcert.inputs.data.number_cells import NumberReader
from adlcert.inputs.data.spelling import GAPS, cell_text
from adlcert.inputs.data.tables import DataTable

_ROWS_AT_ONCE = 4096
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)((?:[ T]\d.*)?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<=/)\d\d)((?:[ T]\d.*)?)")


def plain_text(text: str) -> str:
    """Spaces around it, case and the spelling of accents make no difference."""
    return unicodedata.normalize("NFKC", text.strip()).casefold()


def text_kind(text: str) -> int:
    plain = plain_text(text)
    return GAP if plain in GAPS else FIRST_TEXT + zlib.crc32(plain.encode(errors="replace")) % (2**31 - FIRST_TEXT)


def from_numbers(values: Array) -> Fields:
    """Any that is not finite is a gap."""
    finite = np.isfinite(values)
    numbers = np.where(finite, values, 0).astype(np.float64).clip(-LARGEST, LARGEST).astype(np.float32) + 0  # not −0
    return {NUMBERS: numbers, KINDS: np.where(finite, NUMBER, GAP).astype(np.int32)}


class RawReader:
    """The other cells decide only whether the table is refused, and whether its dates give the day or month first."""

    def __init__(self, table: DataTable, request: DataRequest) -> None:
        self._source, self._marks, self.day_first = table.source, NumberReader(table, request), request.day_first
        self._waiting: dict[str, list[Any]] = defaultdict(list)
        self._places: list[str] = []
        self._read: dict[str, list[Fields]] = defaultdict(list)
        self._undecided: list[tuple[float | None, float | None, str]] = []  # dates, with the day or the month first
        self._dotted = True  # all of those are, and so give the day first unless one cannot
        self.texts: dict[str, tuple[float, int]] = {}  # each cell that is no number, with its number and kind

    def add(self, columns: dict[str, Any], places: list[str]) -> None:
        for name, cells in columns.items():
            if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufMm":
                self._read[name].append(_typed(cells))
            else:
                self._waiting[name].extend(cells)
        self._places += places
        if len(self._places) >= _ROWS_AT_ONCE:
            self._flush()

    def finish(self, names: list[str]) -> Fields:
        self._flush()
        self._marks.require_clear_marks()
        numbers, kinds = (
            np.column_stack([np.concatenate([part.pop(key) for part in self._read[name]]) for name in names])
            for key in (NUMBERS, KINDS)
        )
        if self._undecided:
            numbers[kinds < 0] = self._dates()[~kinds[kinds < 0]]
            kinds[kinds < 0] = DATE
        return {NUMBERS: numbers, KINDS: kinds}

    def _flush(self) -> None:
        for name, cells in self._waiting.items():
            if (numbers := self._marks.plain({name: cells})) is not None:
                self._read[name].append(from_numbers(np.array(numbers)))
            else:
                rows = zip(map(cell_text, cells), self._places, strict=True)
                values, kinds = zip(
                    *(self.texts.get(text) or self._cell(text, at, name) for text, at in rows), strict=True
                )
                self._read[name].append(from_numbers(np.array(values)) | {KINDS: np.array(kinds, np.int32)})
        self._waiting, self._places = defaultdict(list), []

    def _cell(self, text: str, place: str, name: str) -> tuple[float, int]:
        if (number := self._marks.number(text, place, name)) is not None:
            return max(-LARGEST, min(LARGEST, number)), NUMBER
        found = 0.0, text_kind(text)
        if (match := _YEAR_FIRST.fullmatch(_month_numbered(text.strip()))) and (
            days := _days(*match.groups())
        ) is not None:
            found = days, DATE
        elif match := _YEAR_LAST.fullmatch(text.strip()):
            first, mark, second, year, time = match.groups()
            year = year if len(year) == 4 else ("19" if year >= "69" else "20") + year
            day_first, month_first = _days(year, second, first, time), _days(year, first, second, time)
            if (day_first, month_first) != (None, None):
                self._dotted &= mark == "."
                found = 0.0, ~len(self._undecided)
                self._undecided.append((day_first, month_first, f"{place}, column {name} has {text!r}"))
        self.texts[text] = found
        return found

    def _dates(self) -> Array:
        day_first, month_first, places = zip(*self._undecided, strict=True)
        possible = {first: days for first, days in [(True, day_first), (False, month_first)] if None not in days}
        if len(possible) == 1 or (possible and self._dotted and self.day_first is None):
            self.day_first = next(iter(possible))
        if not possible or (self.day_first is None and day_first != month_first):
            doubt = "may give the day or the month first" if possible else "do not agree on whether the day comes first"
            raise InputError(f"The dates in {self._source} {doubt}: {places[0]}. Write them as YYYY-MM-DD.")
        return np.array(possible[bool(self.day_first)])


def _typed(cells: Array) -> Fields:
    if cells.dtype.kind != "M":
        return from_numbers(cells / np.timedelta64(1, "D") if cells.dtype.kind == "m" else cells)
    fields = from_numbers((cells - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
    return fields | {KINDS: np.where(fields[KINDS] == GAP, GAP, DATE).astype(np.int32)}


def _month_numbered(text: str) -> str:
    forms = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
    for form in forms if re.fullmatch(r"\w+[- ][^\W\d]+[- ]\d+|\w+ \d+, \d+", text) else ():
        with suppress(ValueError):
            return datetime.strptime(text, form).isoformat()
    return text


def _days(year: str, month: str, day: str, time: str) -> float | None:
    """Since 1970, in UTC unless the time names a zone. None if there is no such date."""
    with suppress(ValueError, OverflowError):
        if time[-2:].upper() in ("AM", "PM"):
            clock = time[1:-2].strip()
            time = datetime.strptime(clock + time[-2:], "%I:%M:%S"[: 2 + 3 * clock.count(":")] + "%p").strftime(
                " %H:%M:%S"
            )
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}" + re.sub(r"^[ T](?=\d:)", " 0", time))
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    return None
