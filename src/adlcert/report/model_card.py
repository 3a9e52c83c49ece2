"""A claim as a few lines of Markdown, to paste into a model card."""

import textwrap
from collections.abc import Sequence

from adlcert.report.document import Block, Code, Heading, Paragraph
from adlcert.report.terminal import printable

WIDTH = 76  # so that no terminal breaks a line


def model_card(statement: Sequence[Block], examples: int, command: str) -> str:
    """Users' names appear only in the command, an indented block, where Markdown reads nothing as markup."""
    claim = " ".join(block.text for block in statement if isinstance(block, Paragraph))
    text = (
        f"**Certified error.** {claim} The proof assumes that the {examples:,} training examples and new data are "
        "independent draws from one distribution; the certificate lists its other assumptions. To re-check it:"
    )
    return f"{textwrap.fill(text, WIDTH, break_on_hyphens=False)}\n\n    {printable(command)}"


def model_card_section(card: str) -> list[Block]:
    return [Heading("For a model card"), Code(card)]
