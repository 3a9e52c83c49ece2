"""Which of a table's first rows are its title, its header and its examples."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise, takewhile

from adlcert.errors import InputError
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.roles import LABEL_NAMES
from adlcert.inputs.data.spelling import GAPS, number_text, shown_number

Row = tuple[int, list[str]]  # the line's number in the file, and its cells


def filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def fitted(rows: list[Row], width: int, request: DataRequest) -> list[Row]:
    """With a header as wide as the rows, despite a stray delimiter, NumPy's `#`, or R's unnamed column of row names."""
    if request.format == 1 or not (at := next((at for at, row in enumerate(rows) if len(row[1]) == width), 0)):
        return rows
    (line, cells), body = rows[at - 1], [cells for _, cells in rows[at:] if len(cells) == width]
    if cells[0] == "#" and len(cells) > width:
        cells = cells[1:]
    elif not any(filled(row[min(len(cells), width) :]) for row in (cells, *body)):
        cells = (cells + [""] * width)[:width]
    elif 1 < len(filled(cells)) == width - 1 and not any(map(_is_value, cells)) and _is_example(body[0], rows):
        cells = ["", *cells] if len({row[0] for row in body if "." not in row[0]}) == len(body) > 2 else cells
    return [*rows[: at - 1], (line, cells), *rows[at:]]


def among_numbers(rows: list[Row], width: int, request: DataRequest, source: str) -> tuple[Row | None, list[Row]]:
    """The header if there is one, and the examples."""
    if (at := named_row(rows, request)) is not None:
        return rows[at], rows[at + 1 :]
    names: list[int] = []  # rows with words where the others have numbers: names, groups of names, and units
    for at, (_, cells) in enumerate(rows[:20] if request.format > 1 else ()):
        is_wordy = not _is_example(cells, rows) and any(_holds_values(column) for _, column in _tops(cells, rows))
        if is_wordy and len(cells) == width and (not request.every_row if names else 2 * len(filled(cells)) > width):
            names.append(at)
        elif len(cells) == width and cells[-1].strip():
            break
    if names:
        return max((rows[at] for at in names), key=lambda row: len(set(filled(row[1])))), rows[names[-1] + 1 :]
    at = _count_titles(rows, width)
    if rows[at:] and len(rows[at][1]) == width and _heads_numbers(rows[at], rows[at + 1 :], request, source):
        return rows[at], rows[at + 1 :]

    def may_be_example(cells: list[str]) -> bool:
        is_sparse = request.format > 1 and len(cells) == width and (request.every_row or _is_example(cells, rows))
        return is_sparse or (len(filled(cells)) > 1 and not cells[0].startswith("#"))

    return None, [row for row in rows[:at] if may_be_example(row[1])] + rows[at:]


def named_row(rows: list[Row], request: DataRequest) -> int | None:
    """A few rows to predict on are too little to guess a header from, so the certificate's columns mark it."""
    wanted = set(request.features or ()) if request.every_row else None
    return next((at for at, (_, cells) in enumerate(rows) if wanted and wanted <= set(filled(cells))), None)


def among_texts(rows: list[Row], names: Collection[str], request: DataRequest) -> int | None:
    """The header's position. A title looks like a text without a label, so it is one only if a header follows."""
    named = [at for at, row in enumerate(rows[:20]) if sum(cell.lower() in names for cell in filled(row[1])) > 1]
    for place in (0, _count_titles(rows, len(rows[-1][1])), *named[: request.format - 1]) if rows else ():
        cells, below = list(map(str.strip, rows[place][1])), [row for _, row in rows[place + 1 :]]
        if (below and len(cells) != len(below[-1])) or (place and any(map(number_text, cells))):
            continue
        tops = [(cell, [row[at].strip() for row in below if at < len(row)]) for at, cell in enumerate(cells)]
        # A class may be called `y` or `review`, so a name counts only if it does not come again below.
        if (below or not place) and any(cell.lower() in names and cell not in column for cell, column in tops):
            return place
        is_short = request.format > 1 and all(len(cell.split()) < 3 for cell in cells)
        unlike = any(all(map(number_text, rest or "-")) or (is_short and _is_alone(top, rest)) for top, rest in tops)
        if unlike and not any(map(number_text, cells)):
            return place
    return None


def _count_titles(rows: list[Row], width: int) -> int:
    def is_title(row: Row) -> bool:
        count = len(full := filled(row[1]))
        is_short = len(row[1]) != width or (width > 1 and count == 1) or 2 * count < width
        return count > 0 and is_short and number_text(full[0]) is None

    return len(list(takewhile(is_title, rows)))


def _heads_numbers(top: Row, below: list[Row], request: DataRequest, source: str) -> bool:
    cells, unclear = top[1], "could be a header or an example. Put a header with names above the examples."
    texts = {cell for cell in filled(cells) if number_text(cell) is None}
    numbers = [cell for cell in filled(cells) if cell not in texts]
    if all(texts.isdisjoint(filled(row)) for _, row in below):
        if len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):  # as pandas numbers an array's columns
            if len(cells) == len(numbers) < 4:
                raise InputError(f"{source}, line {top[0]} {unclear}")
            return True
        if any(text.lower() in LABEL_NAMES or text == request.label for text in texts):
            return True
    if request.format == 1:
        return len(filled(cells)) > 2 * len(numbers)
    words = [(cell, column) for cell, column in _tops(cells, below) if not _is_value(cell)]
    new = sum(_holds_values(column) or _is_alone(cell, column) for cell, column in words)
    again = sum(cell in column for cell, column in words)
    if not any(map(_is_value, cells)):  # unless they are categories, which come again in their own columns
        return new >= again and bool(new or request.features or not request.every_row)
    # Wavelengths and years make headers of numbers. They are in order, and often evenly spaced.
    steps = [b - a for a, b in pairwise(float(str(number_text(cell)).replace(",", ".")) for cell in numbers)]
    is_even = len(steps) > 2 and len(set(steps[:-1])) == 1 and steps[0] > 0 and len(below) > 9 and not texts & GAPS
    if new <= again and not (is_even and sum(cell in column for cell, column in _tops(cells, below)) < 2):
        return False
    if new < 2 and not (len(steps) > 1 and (min(steps) > 0 or max(steps) < 0)):
        raise InputError(f"{source}, line {top[0]} {unclear}")
    return True


def _tops(cells: list[str], rows: list[Row]) -> list[tuple[str, list[str]]]:
    """Up to 60 of a row's cells, each with the rest of its column, without gaps or repeats of a header."""
    may_head = sum(row == cells for _, row in rows) < 4 and not any(map(_is_value, cells[:60]))
    others = [row for _, row in rows if len(row) == len(cells) and not (may_head and row == cells)]
    columns = (
        [row[at].strip() for row in (cells, *others)] for at in range(len(cells)) if not 50 <= at < len(cells) - 10
    )
    return [(top, [x for x in rest if x.lower() not in GAPS]) for top, *rest in columns if top.lower() not in GAPS]


def _is_value(cell: str) -> bool:
    return bool(shown_number(cell) or re.fullmatch(r"\d+[-/.]\d+[-/.]\d+([ T]\d.*)?", cell.strip()))


def _holds_values(column: list[str]) -> bool:
    return 2 * sum(map(_is_value, column)) >= len(column) > 0


def _is_example(cells: list[str], rows: list[Row]) -> bool:
    return any(_is_value(cell) or cell in column for cell, column in _tops(cells, rows))


def _is_alone(cell: str, column: list[str]) -> bool:
    return len(column) > 5 and cell not in column and min(Counter(column).values()) > 1
