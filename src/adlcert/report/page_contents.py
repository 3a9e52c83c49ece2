"""What each page holds, in order: a result's own document, with the sections that only a page has room for."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from adlcert.certificate.claim import message_of
from adlcert.certificate.state import State
from adlcert.report.bounds_plots import plot_margins
from adlcert.report.bounds_result import Bounds
from adlcert.report.claims import ClaimInWords
from adlcert.report.confusion import MOST_CLASSES_SHOWN
from adlcert.report.document import Block, Bullets, Code, Heading, Paragraph, Table, duration
from adlcert.report.ladder import bounds_ladder, claim_ladder
from adlcert.report.model_card import CARD
from adlcert.report.page import PageBlock, Picture, as_page
from adlcert.report.page_forecast import bounds_forecast, claim_forecast

RECHECK = Heading("Re-check it")
VERIFICATION = "Verification of a certificate"


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """What a page says that a certificate does not record."""

    inputs: Sequence[tuple[str, str]]  # the model and the data, as the user named them
    day: date
    command: str
    seconds: float | None = None  # that the command will take


def claim_page(result: ClaimInWords, occasion: Occasion, shapes: State, norms: Bounds | str, card: str) -> bytes:
    claim, words, setting, classes = result.claim, result.words, result.setting, len(result.setting.classes)
    facts = [*occasion.inputs, *setting.facts(), ("Verified on" if result.recount else "Issued on", str(occasion.day))]
    proved = [
        f"The counts for {words.counted} on {words.where} are right. Given the assumptions, the claim follows.",
        *words.proved,
        "Automatic checks of the inputs found no broken assumption, though they cannot find every one.",
    ]
    every: list[Block] = [Heading("Every class"), *result.metrics_table(classes), *result.confusions(classes)]
    read: list[Block] = [Heading("How the data was read"), Bullets(setting.decisions)]
    blocks: list[PageBlock] = [
        *result.opening(),
        Heading("The model and the data"),
        Table(facts),
        Heading("Recomputed" if result.recount else "Counted by the author"),
        *result.metrics_table(),
        *[Table(result.counts())] * bool(result.counts()),
        *result.confusions(),
        *result.tested(),
        Heading("Proved" if result.recount else "Proved, once you re-check it"),
        Bullets(proved),
        Heading("Assumed, on the author's word"),
        Bullets(result.assumed),
        Paragraph(_terms(result)),
        *_recheck(occasion, trains=claim.proof.base.trains),
        Heading("Appendix", new_part=True),
        *(every if classes > MOST_CLASSES_SHOWN else []),
        *(read if setting.decisions else []),
        Heading("The certificate"),
        Table(result.workings()),
        Paragraph("It names its inputs by these fingerprints, of contents rather than of files."),
        Code("\n".join(f"{name:<12} {digest}" for name, digest in claim.fingerprints.items())),
        *claim_ladder(result, norms),
        *words.message(message_of(claim)[1], claim.bits, shapes),
        *claim_forecast(claim, shapes),
        CARD,
        Code(card),
    ]
    return as_page(VERIFICATION if result.recount else "Certificate of a model's performance", blocks)


def rejection_page(objections: Sequence[str], occasion: Occasion) -> bytes:
    blocks: list[Block] = [
        Paragraph("Rejected. The certificate does not prove its claim for these inputs.", prominent=True),
        Paragraph("Do not rely on the claim. Either these are not the author's inputs, or the certificate is wrong."),
        Heading("Objections"),
        Bullets(objections),
        Heading("What was checked"),
        Table([*occasion.inputs, ("Rejected on", str(occasion.day))]),
        *_recheck(occasion, trains=False),
    ]
    return as_page(VERIFICATION, blocks, alarming=True)


def _terms(result: ClaimInWords) -> str:
    terms = (
        "“New data” means further draws from the source of these examples; the claim says nothing about another "
        "place or time. The confidence is over the draw of the examples: the chance of a sample that leads to a false "
        f"claim is at most δ = {result.claim.delta:g}."
    )
    reference = " The reference is the weights that the network starts from."
    return terms + reference * any("reference" in text for text in result.assumed)


def _recheck(occasion: Occasion, *, trains: bool) -> list[Block]:
    said = f"This {'trains the network again and ' * trains}recomputes the claim. It fails unless the claim is proved."
    if (seconds := occasion.seconds) is not None:
        took = "under a minute" if seconds < 40 else f"about {duration(seconds + 10)}"  # ten to start
        said += f" It should take {took} on the machine that wrote this page, plus the time to read the data."
    if occasion.command.startswith("adlcert."):
        said += " It is Python, in which each bare name stands for your own copy of that input."
    said += " It runs the code that it names, so read that first." * (".py:" in occasion.command)
    return [RECHECK, Paragraph(said), Code(occasion.command)]


def bounds_page(result: Bounds, command: str) -> bytes:
    statement, *details = result.document()
    figure = plot_margins(result)
    figure.set_size_inches(4.6, 2.8)  # so that its text can be read on a phone
    figure.savefig(image := io.BytesIO(), format="png", dpi=200, metadata={"Software": None})
    blocks = [
        statement,
        *bounds_ladder(result),
        *details,
        Heading("Margins"),
        Picture(image.getvalue(), "A histogram of the training examples' margins. Those up to zero are mistakes."),
        *bounds_forecast(result),
        RECHECK,
        Code(command),
    ]
    return as_page("Bounds from a network's norms", blocks)
