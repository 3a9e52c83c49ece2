"""What each page holds, in order: a result's own document, with the sections that only a page has room for."""

import io
from collections.abc import Sequence

from adlcert.certificate.claim import message_of
from adlcert.certificate.state import State
from adlcert.report.bounds_plots import plot_margins
from adlcert.report.bounds_result import Bounds
from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Block, Bullets, Code, Heading, Paragraph
from adlcert.report.ladder import bounds_ladder, claim_ladder
from adlcert.report.model_card import model_card_section
from adlcert.report.page import PageBlock, Picture, as_page
from adlcert.report.page_forecast import bounds_forecast, claim_forecast
from adlcert.report.proofs import in_words

RECHECK = Heading("Re-check it")


def claim_page(result: ClaimInWords, shapes: State, norms: Bounds | str, command: str, card: str) -> bytes:
    card_section = model_card_section(card)
    claim, (statement, details) = result.claim, _split([b for b in result.document() if b not in card_section])
    title = "Verification of a certificate"
    if not result.recount:
        title = "Certificate of error rate"
        details = [Heading("Computed by the author"), *details]
    digests = "\n".join(f"{name:<12} {digest}" for name, digest in claim.fingerprints.items())
    blocks = [
        *statement,
        Paragraph(
            "“New data” means further independent draws from the source of the training examples. The confidence is "
            "over the draw of those examples, and the claim rests on the assumptions below."
        ),
        *claim_ladder(result, norms),
        *details,
        *in_words(claim.proof).message(message_of(claim)[1], claim.bits, shapes),
        *claim_forecast(claim, shapes),
        RECHECK,
        Paragraph("This recomputes the claim, and fails if it is false. It runs the architecture's code: read that."),
        Code(command),
        Paragraph("The certificate names its inputs by these SHA-256 fingerprints, of contents rather than of files."),
        Code(digests),
        *card_section,
    ]
    return as_page(title, blocks)


def rejection_page(objections: Sequence[str], command: str) -> bytes:
    verdict = Paragraph("Rejected. The certificate does not prove its claim for these inputs.", prominent=True)
    blocks: list[PageBlock] = [verdict, Heading("Objections"), Bullets(objections), RECHECK, Code(command)]
    return as_page("Verification of a certificate", blocks, alarming=True)


def bounds_page(result: Bounds, command: str) -> bytes:
    statement, details = _split(result.document())
    figure = plot_margins(result)
    figure.set_size_inches(4.6, 2.8)  # so that its text can be read on a phone
    figure.savefig(image := io.BytesIO(), format="png", dpi=200, metadata={"Software": None})
    blocks = [
        *statement,
        *bounds_ladder(result),
        *details,
        Heading("Margins"),
        Picture(image.getvalue(), "A histogram of the training examples' margins. Those up to zero are mistakes."),
        *bounds_forecast(result),
        RECHECK,
        Code(command),
    ]
    return as_page("Bounds from a network's norms", blocks)


def _split(document: list[Block]) -> tuple[list[Block], list[Block]]:
    """The opening paragraphs, and the rest."""
    end = next(index for index, block in enumerate(document) if not isinstance(block, Paragraph | Bullets))
    return document[:end], document[end:]
