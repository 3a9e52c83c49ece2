"""A claim as a few lines of Markdown, to paste into a model card."""

from adlcert.report.claims import Claimed
from adlcert.report.document import Block, Code, Heading
from adlcert.report.terminal import printable

COVERED = {
    "decoded": "The claim covers the weights that `adlcert export` writes, not the original ones.",
    "original": "The claim covers the trained weights, untouched.",
}


def model_card(result: Claimed, sentence: str, command: str) -> str:
    """Users' names appear only in the command, an indented block, where Markdown reads nothing as markup."""
    lines = [
        f"**Certified error.** {sentence}",
        f"- Always guessing the commonest class is wrong on {result.setting.guessing_error:.2%}.",
        f"- {COVERED[result.covers]}",
        f"- It assumes that new data and the {result.examples:,} training examples are i.i.d. from one source.",
        "",
        "This re-checks the claim and lists its other assumptions:",
        "",
        f"    {printable(command)}",
    ]
    return "\n".join(lines)


def model_card_section(card: str) -> list[Block]:
    return [Heading("For a model card"), Code(card)]
