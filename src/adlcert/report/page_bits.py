"""Where a message's bits went, read from the message and the tensors' shapes alone."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.proofs.decoded.decoder import coordinate_shape
from adlcert.certificate.proofs.decoded.message import STAGE_BITS, Anchor, Description, read, write_part
from adlcert.certificate.proofs.decoded.widths import narrowed
from adlcert.certificate.proofs.estimator.header import read_header
from adlcert.certificate.proofs.replay.recipe import Recipe, read_recipe
from adlcert.report.document import Bullets, Heading, Paragraph, Table
from adlcert.report.page import Bar, Chart, PageBlock

HEADING = Heading("Where the bits went")
STARTS = {
    Anchor.ZERO: "zero",
    Anchor.REFERENCE: "the reference",
    Anchor.IDENTITY: "the identity",
    Anchor.RANDOM: "fixed random values",
    Anchor.LISTED: "listed values",
    Anchor.CENTRE: "the identity",
}


@dataclass(frozen=True)
class Spending:
    tensor: str
    shape: tuple[int, ...]
    anchor: Anchor
    header_bits: int
    coded_values: int

    @property
    def layer(self) -> str:
        return self.tensor.rpartition(".")[0] or self.tensor


def bits_of_a_network(message: Bits, total: int, shapes: Mapping[str, Tensor]) -> list[PageBlock]:
    description = read(message, shapes)
    if not description.parts:
        return [HEADING, Paragraph("The message only says that the reference is used unchanged.")]
    spent = _spending(description, narrowed(shapes, description.widths))
    path, headers = STAGE_BITS * len(description.path), sum(each.header_bits for each in spent)
    framing = total - path - headers
    summary = (
        f"Of {total:,} bits, {headers:,} are headers that say how each tensor is built, {path:,} are one path "
        f"that gives all the coded values, and {framing:,} say what is claimed, which tensors change and how long "
        "the path is. A tensor that is not listed equals the reference."
    )
    if description.widths:
        cuts = ", ".join(f"{width.length:,} to {width.units * width.block:,}" for width in description.widths)
        summary += (
            f" The message describes a narrow network, with widths cut from {cuts}, and repeats its units to fill "
            "the architecture. The shapes below are the narrow ones. A matrix that was cut and is not listed is zero."
        )
    rows = [
        [
            each.tensor,
            " × ".join(map(str, each.shape)) or "scalar",
            STARTS[each.anchor],
            f"{each.header_bits:,}",
            f"{each.coded_values:,}",
        ]
        for each in spent
    ]
    table = Table(rows, ["tensor", "shape", "starts from", "header bits", "coded values"])
    return [HEADING, Paragraph(summary), _by_layer(spent, path, total), table]


def bits_of_a_recipe(message: Bits, total: int, shapes: Mapping[str, Tensor]) -> list[PageBlock]:
    words = f"The {total:,} bits name the recipe, and so pay for any others that were tried. They describe no weights."
    return [HEADING, Paragraph(words)]


def recipe_rows(message: Bits) -> list[tuple[str, str]]:
    usual = asdict(Recipe())
    chosen = [f"{key} {value}".lower() for key, value in asdict(read_recipe(message)).items() if value != usual[key]]
    return [("Recipe", f"the usual one, but for {', '.join(chosen)}" if chosen else "the usual one")]


def bits_of_an_estimator(nats: float, message: Bits, header: int, shapes: Mapping[str, Tensor]) -> list[PageBlock]:
    trained = read_header(message, shapes).moving
    information = math.ceil(nats / math.log(2))
    parts = {"Message": header, "Information in the weights": information}
    bars = [Bar(label, f"{bits:,} bits", bits / (header + information), "bound") for label, bits in parts.items()]
    caption = (
        "The message only names a noise. The weights are charged for their squared distance from the reference, in "
        "units of that noise; a nat is 1.44 bits. The certificate records the total, not each layer's share."
    )
    return [HEADING, Chart(bars, caption), Paragraph("These tensors may differ from the reference:"), Bullets(trained)]


def _spending(description: Description, shapes: Mapping[str, Tensor]) -> list[Spending]:
    spent = []
    for name in filter(description.parts.__contains__, shapes):
        part, shape = description.parts[name], tuple(shapes[name].shape)
        values = math.prod(coordinate_shape(shape, part.spread)) if part.spread else 0
        spent.append(Spending(name, shape, part.anchor, len(write_part(part, shape)), values))
    return spent


def _by_layer(spent: list[Spending], path: int, total: int) -> Chart:
    per_value = path / max(1, sum(each.coded_values for each in spent))
    bars = []
    for layer in dict.fromkeys(each.layer for each in spent):
        header = sum(each.header_bits for each in spent if each.layer == layer)
        share = per_value * sum(each.coded_values for each in spent if each.layer == layer)
        value = f"{'≈ ' if share else ''}{header + share:,.0f} bits"
        bars.append(Bar(f"Layer {layer}", value, (header + share) / total, "estimate", exact_length=header / total))
    return Chart(
        bars,
        "Dark: header bits, which are exact. Light: the path's bits, shared out in proportion to the number of coded "
        "values. That is only a convention: each step of the path serves every layer at once, and the message does "
        "not record which one gained most from it.",
    )
