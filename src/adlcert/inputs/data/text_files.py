"""The columns of a CSV or TSV file of texts, in which quotation marks and delimiters may be part of a text."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from adlcert.errors import InputError
from adlcert.inputs.data.cells import number_text
from adlcert.inputs.data.delimited import Row, text_lines

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_text_file(path: Path, suffix: str, names: Collection[str]) -> tuple[list[str] | None, list[Row]]:
    """The header, if any, and the rows. `names` are the lower-case names that mark a header."""
    lines = list(text_lines(path))
    rows = _comma_separated(lines, path) if suffix == ".csv" else _tab_separated(lines, path)
    if not rows:
        raise InputError(f"{path} has no rows.")
    columns = [[cells[index].strip() for _, cells in rows] for index in range(len(rows[0][1]))]
    # A class may be called `y` or `review`, so a name counts only if it does not come again below.
    is_named = any(first.lower() in names and first not in below for first, *below in columns)
    tops_numbers = any(not _are_numbers([first]) and _are_numbers(below) for first, *below in columns)
    if is_named or (tops_numbers and not any(_are_numbers(column[:1]) for column in columns)):
        return [column[0] for column in columns], rows[1:]
    return None, rows


def _comma_separated(lines: list[str], path: Path) -> list[Row]:
    """The first delimiter that splits every row alike."""
    for delimiter in ",;\t|":
        with suppress(InputError):
            if (rows := _quoted_rows(lines, delimiter, path)) and len(rows[0][1]) > 1:
                return rows
    return _quoted_rows(lines, ",", path)


def _tab_separated(lines: list[str], path: Path) -> list[Row]:
    """Most such files have one row a line, and quotation marks that belong to the text. pandas and R quote cells."""
    rows = [(number, line.rstrip("\r\n").split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
    if len({len(cells) for _, cells in rows}) > 1:
        return _quoted_rows(lines, "\t", path)
    all_quoted = bool(rows) and all(_QUOTED.fullmatch(cell) for cell in rows[0][1] if cell)

    def unquoted(cell: str) -> str:
        found = _QUOTED.fullmatch(cell)
        return found[1].replace('""', '"') if found and (all_quoted or '""' in found[1]) else cell

    return [(number, [unquoted(cell) for cell in cells]) for number, cells in rows]


def _quoted_rows(lines: list[str], delimiter: str, path: Path) -> list[Row]:
    reader, limit = csv.reader(lines, delimiter=delimiter, strict=True), csv.field_size_limit(2**31 - 1)
    try:
        rows = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. A quotation mark is left open, or a row has a cell too many."
        ) from None
    finally:
        csv.field_size_limit(limit)
    for line, cells in rows:
        if len(cells) != len(rows[0][1]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, and line {rows[0][0]} has {len(rows[0][1])}. "
                "Put a text that holds the delimiter in quotation marks, or save the data as JSON Lines."
            )
    return rows


def _are_numbers(cells: list[str]) -> bool:
    return bool(cells) and all(number_text(cell) is not None for cell in cells)
