"""The rows of a CSV or TSV file, without its title, its header and its empty rows.

Texts are split more strictly than numbers, since delimiters, spaces and quotation marks may be part of a text.
"""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path

from adlcert.errors import InputError
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.roles import LABEL_NAMES
from adlcert.inputs.files import parsing, table_suffix

Row = tuple[int, list[str]]  # the line's number in the file, and its cells

GAPS = {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "inf", "-inf"}
_HEAD = 200  # how many lines decide the delimiter and the header of a table of numbers
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def number_text(cell: str) -> str | None:
    """The number that a cell spells, with a decimal point or comma; None if it spells none."""
    text = cell.strip().replace("−", "-")
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return text if _NUMBER.fullmatch(text) else None


def text_lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with parsing(path, "text"), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        try:
            yield from file
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None


def read_delimited(
    path: Path, request: DataRequest, text_names: Collection[str] | None
) -> tuple[str, list[str] | None, Iterator[Row]]:
    """The delimiter, the header if there is one, and rows of one width.

    `text_names` is None for a table of numbers. For texts it holds the lower-case names that mark a header.
    """
    if request.every_row and (found := _for_answers(path, request, of_texts=text_names is not None)):
        return found
    delimiter, width, rows = _split_numbers(path) if text_names is None else _split_texts(path, text_names)
    first = list(islice(rows, _HEAD if text_names is None else None))
    titles = _count_titles(first, width) if text_names is None else _text_header(first, text_names) or 0
    if titles == len(first):
        raise InputError(f"{path} has no rows.")
    (line, cells), *below = first[titles:]
    if text_names is not None:
        header = cells if _heads_texts(cells, below, text_names) else None
    elif len(cells) == width and _heads_numbers(cells, below, request.label, f"{path}, line {line}"):
        header = [cells[0].removeprefix("#"), *cells[1:]]  # as NumPy's savetxt writes it
    else:
        header = None
    if header is None:  # with no header to end the title, only lines that cannot be examples are passed over
        kept = [row for row in first[:titles] if len(_filled(row[1])) > 1 and not row[1][0].startswith("#")]
        below = kept + first[titles:]
    return delimiter, header, _even(chain(below, rows), width, path, exactly=text_names is not None)


def _for_answers(
    path: Path, request: DataRequest, of_texts: bool
) -> tuple[str, list[str] | None, Iterator[Row]] | None:
    """A few rows are too little to guess a file's form from, so the certificate's columns decide where they can."""
    head, wanted = list(islice(text_lines(path), _HEAD)), set(request.features or ())
    for delimiter in "" if of_texts or not wanted else "\t;|, ":
        with suppress(InputError):
            for line, cells in _rows(head, delimiter, path):
                if wanted <= {cell.strip() for cell in cells}:
                    later = (row for row in _rows(text_lines(path), delimiter, path, empty=True) if row[0] > line)
                    return delimiter, cells, _even(later, len(cells), path, exactly=False)
    if of_texts or wanted:
        return None
    delimiter, width, _ = _split_numbers(path)
    rows = _rows(text_lines(path), delimiter, path, empty=True)
    if not (first := list(islice(rows, _HEAD))):
        return None
    (line, cells), below = first[0], first[1:]
    words = [at for at, cell in enumerate(cells) if number_text(cell) is None and cell.strip().lower() not in GAPS]
    if any(at < len(row) and number_text(row[at]) for at in words for _, row in below):
        return None  # a header
    if all(map(number_text, _filled(cells))) and _heads_numbers(cells, below, request.label, f"{path}, line {line}"):
        return None
    return delimiter, None, _even(chain(first, rows), width, path, exactly=False)


def _split_numbers(path: Path) -> tuple[str, int, Iterator[Row]]:
    """By the first delimiter that splits most lines, into the commonest number of cells."""
    lines = text_lines(path)
    head = list(islice(lines, _HEAD))
    for delimiter in "\t;|, ":  # the comma late, since it may be the decimal mark
        widths: list[int] = []
        with suppress(InputError):
            widths.extend(len(cells) for _, cells in _rows(head, delimiter, path))
        if 2 * len(split := [width for width in widths if width > 1]) > len(widths):
            return delimiter, Counter(split).most_common(1)[0][0], _rows(chain(head, lines), delimiter, path)
    return ",", 1, _rows(chain(head, lines), ",", path)


def _split_texts(path: Path, names: Collection[str]) -> tuple[str, int, Iterator[Row]]:
    """In the first way that splits every row alike, or else every row from a header on."""
    lines = list(text_lines(path))
    delimiters = ",;\t|" if table_suffix(path) == ".csv" else "\t"
    limit = csv.field_size_limit(2**31 - 1)
    try:
        for has_title in (False, True):
            for delimiter, rows in _text_splits(lines, delimiters, path):
                body = rows[_text_header(rows, names) or 0 :] if has_title else rows
                if len(widths := {len(cells) for _, cells in body}) == 1 and (widths != {1} or delimiters == "\t"):
                    return delimiter, widths.pop(), iter(rows)
        rows = list(_rows(lines, delimiters[0], path, verbatim=True))  # one column, or a faulty row to report
    finally:
        csv.field_size_limit(limit)
    return delimiters[0], len(rows[_text_header(rows, names) or 0][1]) if rows else 0, iter(rows)


def _text_splits(lines: list[str], delimiters: str, path: Path) -> Iterator[tuple[str, list[Row]]]:
    if delimiters == "\t":
        # Most such files have one row a line, and quotation marks that belong to the text. pandas and R quote cells.
        rows = [(number, line.rstrip("\r\n").split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
        top = chain(rows[:1], islice((row for row in rows if len(_filled(row[1])) > 1), 1))  # also below a title
        all_quoted = any(all(_QUOTED.fullmatch(cell) for cell in cells if cell) for _, cells in top)
        yield "\t", [(number, [_unquoted(cell, all_quoted) for cell in cells]) for number, cells in rows]
    for delimiter in delimiters:
        with suppress(InputError):
            yield delimiter, list(_rows(lines, delimiter, path, verbatim=True))


def _unquoted(cell: str, all_quoted: bool) -> str:
    found = _QUOTED.fullmatch(cell)
    return found[1].replace('""', '"') if found and (all_quoted or '""' in found[1]) else cell


def _rows(
    lines: Iterable[str], delimiter: str, path: Path, *, verbatim: bool = False, empty: bool = False
) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not verbatim, strict=verbatim)
    try:
        yield from ((reader.line_num, cells) for cells in reader if (cells if empty else any(map(str.strip, cells))))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. A quotation mark is left open, or a row has a cell too many."
        ) from None


def _even(rows: Iterable[Row], width: int, path: Path, *, exactly: bool) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) < width or (cells[width:] if exactly else _filled(cells[width:])):
            fault = f"column {len(cells) + 1} is missing" if len(cells) < width else f"column {width + 1} is extra"
            raise InputError(
                f"{path}, line {line}: {fault}. The row has {len(cells)} cells and the others have {width}. Put a "
                "cell that holds the delimiter in quotation marks, or delete a row that is not an example."
            )
        yield line, cells[:width]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _count_titles(rows: list[Row], width: int) -> int:
    def is_title(row: Row) -> bool:
        cells, filled = row[1], _filled(row[1])
        if not filled or number_text(filled[0]) is not None:
            return False
        return len(cells) != width or (width > 1 and len(filled) == 1) or 2 * len(filled) <= width - 1

    return len(list(takewhile(is_title, rows)))


def _text_header(rows: list[Row], names: Collection[str]) -> int | None:
    """The header's position. A title looks like a text without a label, so it is one only if a header follows."""
    for place in (0, _count_titles(rows, len(rows[-1][1]))) if rows else ():
        if below := rows[place + 1 :]:
            cells = rows[place][1]
            may_head = len(cells) == len(below[-1][1]) and (place == 0 or not any(map(number_text, cells)))
            if may_head and _heads_texts(cells, below, names):
                return place
    return None


def _heads_texts(cells: list[str], below: list[Row], names: Collection[str]) -> bool:
    tops_numbers = False
    for index, cell in enumerate(cells):
        column = [row[index].strip() for _, row in below if index < len(row)]
        # A class may be called `y` or `review`, so a name counts only if it does not come again below.
        if cell.strip().lower() in names and cell.strip() not in column:
            return True
        tops_numbers |= bool(column) and all(map(number_text, column))
    return tops_numbers and not any(map(number_text, cells))


def _heads_numbers(cells: list[str], below: list[Row], label: str | None, place: str) -> bool:
    filled = _filled(cells)
    texts = [cell for cell in filled if number_text(cell) is None]
    if 2 * len(texts) > len(filled):  # unless they are categories, which come again in their own columns
        rows = [row for _, row in below if row != cells and len(row) == len(cells)]
        again = [
            cell for at, cell in enumerate(cells) if cell.strip() in texts and any(row[at] == cell for row in rows)
        ]
        return 2 * len(again) <= len(texts)
    is_a_value = any(text in _filled(row) for text in texts for _, row in below)
    if not is_a_value and any(text.lower() in LABEL_NAMES or text == label for text in texts):
        return True
    # pandas calls the columns of an array 0, 1, 2 …
    numbers = [cell for cell in filled if cell not in texts]
    if is_a_value or len(numbers) < 2 or numbers != [str(number) for number in range(len(numbers))]:
        return False
    if not texts and len(cells) == len(numbers) < 4:
        raise InputError(f"{place} could be a header or an example. Put a header with names above the examples.")
    return True
