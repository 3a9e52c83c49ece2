"""A document as text for a terminal."""

import io
import shutil
from collections.abc import Iterable

from adlcert.report.document import Block, Bullets, Code, Heading, Paragraph, Table

WIDEST = 110


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a user's file cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_text(blocks: Iterable[Block]) -> str:
    text = ""
    for block in blocks:
        text += _block(block) + ("\n" if isinstance(block, Heading) else "\n\n")
    return text.rstrip()


def _block(block: Block) -> str:
    match block:
        case Heading(text) | Paragraph(text):
            return _grid([[text]], indent=0)
        case Bullets(items):
            return _grid([["-", item] for item in items], gap=1)
        case Table(rows, header):
            return _grid([header, *rows] if header else rows)
        case Code(text):
            return "\n".join(f"  {printable(line)}".rstrip() for line in text.splitlines())


def _grid(rows: Iterable[Iterable[str]], indent: int = 2, gap: int = 2) -> str:
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid.grid(padding=(0, gap))
    for row in rows:
        grid.add_row(*(Text(printable(cell), overflow="fold") for cell in row))
    written = io.StringIO()
    width = min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST) - indent
    Console(file=written, width=width, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(" " * indent + line.rstrip() for line in written.getvalue().splitlines())
