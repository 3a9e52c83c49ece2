"""The rows of a CSV or TSV file or of a worksheet, without its title, its header and its empty rows.

Texts are split more strictly than numbers, since delimiters, spaces and quotation marks may be part of a text.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.headers import Row, among_numbers, among_texts, filled, fitted, named_row
from adlcert.inputs.data.spelling import cell_text
from adlcert.inputs.files import Text, kind_of, parsing, read_text

GRIDS = (".csv", ".txt", ".xlsx", ".xls", ".ods")
HEAD = 200  # how many lines decide the delimiter, the header and the decimal mark of a table of numbers
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_ESCAPED = re.compile(r'"((?:[^"]|\\")*)"')  # by R's write.table


class Grid(NamedTuple):
    header: list[str] | None
    first: list[Row]  # all of them, if they hold texts
    later: Iterator[Row]
    delimiter: str
    whole: Any  # the file's `Text`, or the worksheet's cells
    decisions: list[str]


def read_grid(path: Path, request: DataRequest, names: Collection[str] | None) -> Grid:
    """`names` is None for a table of numbers. For texts it holds the lower-case names that mark a header."""
    if kind_of(path) in (".csv", ".txt"):
        whole: Any = read_text(path)
        decisions = [] if whole.encoding.startswith("utf") else ["The file is not UTF-8, and is read as Windows-1252."]
        delimiter, width, rows = _texts(whole, path, request, names) if names else _numbers(whole, path, request)
    else:
        import pandas

        with parsing(path, "a workbook"):
            sheets = pandas.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
        whole = sheets[sheet := max(sheets, key=lambda name: sheets[name].size)].to_numpy()
        decisions = [f"Of the sheets {listed(sheets)}, the largest is read: {sheet}."] if len(sheets) > 1 else []
        delimiter, width, rows = "", whole.shape[1], enumerate(([*map(cell_text, cells)] for cells in whole), 1)
    rows = (row for row in rows if any(map(str.strip, row[1])) or (request.every_row and not names and row[1]))
    head = fitted(list(islice(rows, None if names else HEAD)), width, request)
    top, first = (None, head) if names else among_numbers(head, width, request, str(path))
    if names and (at := among_texts(head, names, request)) is not None:
        top, first = head[at], head[at + 1 :]
    if not first:
        raise InputError(f"{path} has no rows.")
    if passed := {line for line, _ in head} - {line for line, _ in (top or first[0], *first)}:
        decisions.append(f"Passed over, as neither header nor example: line {listed(sorted(passed))}.")
    header = top and next(_even([top], width, path, None, exactly=False))[1]
    even = partial(_even, width=width, path=path, header=header if request.format > 1 else None, exactly=bool(names))
    return Grid(header, list(even(first)), even(rows), delimiter, whole, decisions)


def _numbers(text: Text, path: Path, request: DataRequest) -> tuple[str, int, Iterator[Row]]:
    """Split by the first delimiter that shows the wanted header, or else splits most lines."""
    head, splits = list(islice(text.lines(), HEAD)), []
    for delimiter in "\t;|, ":  # the comma late, since it may be the decimal mark
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(row for row in _rows(head, delimiter, path) if any(map(str.strip, row[1])))
        widths = [len(cells) for _, cells in rows]
        if (at := named_row(rows, request)) is not None:
            splits = [(delimiter, widths[at + 1 :] or widths[at:])]
            break
        if 2 * len(split := [width for width in widths if width > 1]) > len(widths):
            splits.append((delimiter, split))
    delimiter, widths = splits[0] if splits else (",", [1])
    return delimiter, Counter(widths).most_common(1)[0][0], _rows(text.lines(), delimiter, path)


def _texts(text: Text, path: Path, request: DataRequest, names: Collection[str]) -> tuple[str, int, Iterator[Row]]:
    """Split in the first way that splits every row alike, or else every row from a header on."""
    lines = list(text.lines()) or [""]
    delimiters = ",;\t|" if kind_of(path) == ".csv" else "\t"
    has_names = sum(word in names for word in re.findall(r"\w+(?=\W*$|\"?[,;|]|\" )", lines[0].lower())) > 1
    if request.format > 1 and (request.labelled or has_names):
        delimiters += ",;|" * (delimiters == "\t") + " " * lines[0].startswith('"')
    limit = csv.field_size_limit(2**31 - 1)
    try:
        for has_title in (False, True):
            for delimiter, rows in _splits(lines, delimiters, path, request):
                rows = rows and fitted(rows, len(rows[-1][1]), request)
                body = rows[among_texts(rows, names, request) or 0 :] if has_title else rows
                if len(widths := {len(cells) for _, cells in body}) == 1 and (widths != {1} or delimiters == "\t"):
                    return delimiter, widths.pop(), iter(rows)
        rows = list(_rows(lines, delimiters[0], path, spaces=True))  # one column, or a faulty row to report
    finally:
        csv.field_size_limit(limit)
    return delimiters[0], len(rows[among_texts(rows, names, request) or 0][1]) if rows else 0, iter(rows)


def _splits(lines: list[str], delimiters: str, path: Path, request: DataRequest) -> Iterator[tuple[str, list[Row]]]:
    def unquoted(cell: str) -> str:
        if (found := _QUOTED.fullmatch(cell)) and (all_quoted or '""' in found[1]):
            return found[1].replace('""', '"')
        return (
            cell[1:-1].replace('\\"', '"') if all_quoted and request.format > 1 and _ESCAPED.fullmatch(cell) else cell
        )

    if delimiters[0] == "\t":
        # Most such files have one row a line, and quotation marks that belong to the text. pandas and R quote cells.
        rows = [(number, line.rstrip("\r\n").split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
        top = chain(rows[:1], islice((row for row in rows if len(filled(row[1])) > 1), 1))  # also below a title
        all_quoted = any(all(_QUOTED.fullmatch(cell) for cell in cells if cell) for _, cells in top)
        yield "\t", [(number, list(map(unquoted, cells))) for number, cells in rows]
    for delimiter in delimiters:
        is_padded = request.format > 1 and lines[0].count(delimiter) == lines[0].count(f"{delimiter} ") > 0
        with suppress(InputError):
            yield delimiter, list(_rows(lines, delimiter, path, spaces=not is_padded))


def _rows(lines: Iterable[str], delimiter: str, path: Path, *, spaces: bool | None = None) -> Iterator[Row]:
    """For texts, `spaces` says whether those after a delimiter belong to the cell."""
    strict = spaces is not None
    lines, escape = (map(str.strip, lines), "\\" if strict else None) if delimiter == " " else (lines, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not spaces, strict=strict, escapechar=escape)
    try:
        yield from ((reader.line_num, cells) for cells in reader if not strict or filled(cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. A quotation mark is left open, or a row has a cell too many."
        ) from None


def _even(rows: Iterable[Row], width: int, path: Path, header: list[str] | None, exactly: bool) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) < width or (cells[width:] if exactly else filled(cells[width:])):
            fault = f"column {len(cells) + 1} is missing" if len(cells) < width else f"column {width + 1} is extra"
            raise InputError(
                f"{path}, line {line}: {fault}. The row has {len(cells)} cells and the others have {width}. Put a "
                "cell that holds the delimiter in quotation marks, or delete a row that is not an example."
            )
        if cells != header:  # which files that were joined repeat
            yield line, cells[:width]
