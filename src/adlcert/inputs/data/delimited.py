"""The rows of a CSV or TSV file, without its title, its header and its empty rows."""

import csv
import gzip
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from adlcert.errors import InputError
from adlcert.inputs.data.cells import number_text
from adlcert.inputs.data.examples import LABEL_NAMES
from adlcert.inputs.files import parsing

Row = tuple[int, list[str]]  # the line's number in the file, and its cells

_DELIMITERS = "\t;|, "  # the comma late, since it may be the decimal mark
_HEAD = 200  # how many lines decide the delimiter and the header


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    width: int
    header: list[str] | None
    rows: Iterator[Row]  # each has `width` cells


def text_lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with parsing(path, "text"), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        try:
            yield from file
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None


def read_delimited(path: Path, label: str | None) -> Delimited:
    lines = text_lines(path)
    head = list(islice(lines, _HEAD))
    delimiter, width = _shape(head, path)
    rows = _rows(chain(head, lines), delimiter, path)
    first = list(islice(rows, _HEAD))
    titles = next((index for index, (_, cells) in enumerate(first) if not _is_title(cells, width)), len(first))
    if titles == len(first):
        raise InputError(f"{path} has no rows.")
    line, cells = first[titles]
    if len(cells) == width and _is_header(cells, first[titles + 1 :], label, f"{path}, line {line}"):
        header = [cell.strip() for cell in (cells[0].removeprefix("#"), *cells[1:])]  # as NumPy's savetxt writes it
        return Delimited(delimiter, width, header, _even(chain(first[titles + 1 :], rows), width, path))
    # With no header to end the title, only lines that cannot be examples are passed over.
    body = [row for row in first[:titles] if len(_filled(row[1])) > 1 and not row[1][0].startswith("#")]
    return Delimited(delimiter, width, None, _even(chain(body, first[titles:], rows), width, path))


def _shape(head: list[str], path: Path) -> tuple[str, int]:
    """The first delimiter that splits most lines, and the commonest number of cells."""
    for delimiter in _DELIMITERS:
        widths = [len(cells) for _, cells in _rows(head, delimiter, path, strict=False)]
        if split := [width for width in widths if width > 1]:
            width, _ = Counter(split).most_common(1)[0]
            if 2 * len(split) > len(widths):
                return delimiter, width
    return ",", 1


def _rows(lines: Iterable[str], delimiter: str, path: Path, *, strict: bool = True) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _even(rows: Iterable[Row], width: int, path: Path) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) < width or _filled(cells[width:]):
            fault = f"column {len(cells) + 1} is missing" if len(cells) < width else f"column {width + 1} is extra"
            raise InputError(
                f"{path}, line {line}: {fault}. The row has {len(cells)} cells and the others have {width}. "
                "Mend the row, or delete it if it is not an example."
            )
        yield line, cells[:width]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _is_title(cells: list[str], width: int) -> bool:
    filled = _filled(cells)
    if number_text(filled[0]) is not None:
        return False
    return len(cells) != width or (width > 1 and len(filled) == 1) or 2 * len(filled) <= width - 1


def _is_header(cells: list[str], below: list[Row], label: str | None, place: str) -> bool:
    filled = _filled(cells)
    texts = [cell for cell in filled if number_text(cell) is None]
    if 2 * len(texts) > len(filled):
        return True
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
