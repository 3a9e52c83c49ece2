"""A claim as a few lines of Markdown, to paste into a model card."""

from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Block, Code, Heading
from adlcert.report.proofs import in_words
from adlcert.report.terminal import printable


def model_card(result: ClaimInWords, command: str) -> str:
    """Users' names appear only in the command, an indented block, where Markdown reads nothing as markup."""
    examples = sum(result.setting.class_counts.values())
    lines = [
        f"**Certified error.** {result.sentence()}",
        f"- Always guessing the commonest class is wrong on {result.setting.guessing_error:.2%}.",
        f"- {in_words(result.claim.proof).about}",
        f"- It assumes that new data and the {examples:,} examples are i.i.d. from one source.",
        "",
        "This re-checks the claim and lists its other assumptions:",
        "",
        f"    {printable(command)}",
    ]
    return "\n".join(lines)


def model_card_section(card: str) -> list[Block]:
    return [Heading("For a model card"), Code(card)]
