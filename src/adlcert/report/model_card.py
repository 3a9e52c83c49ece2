"""A claim as a few lines of Markdown, to paste into a model card."""

import re

from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Block, Code, Heading
from adlcert.report.proofs import in_words
from adlcert.report.terminal import printable


def model_card(result: ClaimInWords, command: str) -> str:
    """Users' labels are escaped. The command is an indented block, where Markdown reads nothing as markup."""
    first, *others = (re.sub(r"([\\`*_\[\]<>&|~$!#@:])", r"\\\1", printable(text)) for text in result.sentences())
    draws = f"{groups:,} groups" if (groups := result.setting.groups) else f"{result.setting.examples:,} examples"
    lines = [
        f"**Certified error.** {first}",
        *(f"- {sentence}" for sentence in others),
        f"- {result.setting.guessing()}.",
        f"- {in_words(result.claim.proof).about}",
        f"- It assumes that new data and the {draws} are i.i.d. from one source.",
        "",
        "This re-checks the claim and lists its other assumptions:",
        "",
        f"    {printable(command)}",
    ]
    return "\n".join(lines)


def model_card_section(card: str) -> list[Block]:
    return [Heading("For a model card"), Code(card)]
