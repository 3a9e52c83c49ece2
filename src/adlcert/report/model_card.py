"""A claim as a few lines of Markdown, to paste into a model card."""

import re

from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Heading
from adlcert.report.terminal import printable

CARD = Heading("For a model card")


def model_card(result: ClaimInWords, command: str) -> str:
    """The command is an indented block, where Markdown reads nothing as markup."""
    first, *others = map(_escaped, result.sentences())
    draws = f"{groups:,} groups" if (groups := result.setting.groups) else f"{result.setting.examples:,} examples"
    lines = [
        f"**Certified error.** {first}",
        *(f"- {sentence}" for sentence in others),
        f"- {result.setting.guessing()}.",
        f"- {result.words.about}",
        *(f"- {_escaped(text)}" for text in [result.threshold_in_words()] if text),
        f"- It assumes that new data and the {draws} are independent draws from one source.",
        "",
        "This re-checks the claim and lists its other assumptions:",
        "",
        f"    {printable(command)}",
    ]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&|~$!#@:])", r"\\\1", printable(text))
