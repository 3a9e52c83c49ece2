"""The demo's story, on one screen."""

from dataclasses import asdict, dataclass
from typing import Any

from adlcert.norms.curve import Bound
from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Block, Heading, Paragraph, Table, figure_up, share
from adlcert.report.result import Result


@dataclass(frozen=True)
class Sketched:
    images: int
    seed_bits: int
    code_bits: int
    deviation: float  # of the decoded scores from the true ones
    declared_deviation: float


@dataclass(frozen=True, repr=False)
class Demo(Result):
    certificate: ClaimInWords
    verification: ClaimInWords
    file_bytes: int
    class_bound: Bound
    sketched: Sketched

    def to_dict(self) -> dict[str, Any]:
        papers = {"class_bound": asdict(self.class_bound), "sketch": asdict(self.sketched)}
        return self.certificate.to_dict() | self.verification.to_dict() | papers

    def document(self) -> list[Block]:
        made, recount, sketched, theorem = self.certificate, self.verification.recount, self.sketched, self.class_bound
        assert recount and theorem.value and theorem.examples_needed
        size = f"{self.file_bytes:,} bytes, in which {made.bits:,} bits name the training settings"
        verified = [
            ("Trained again", "the same weights, bit for bit, without the held-out examples"),
            ("Recounted", share(recount.mistakes or 0, recount.examples)),
        ]
        off = f"scores off by {sketched.deviation:.2f}; the lemmas allow {figure_up(sketched.declared_deviation)}"
        bound = f"error at most {figure_up(theorem.value)}, where 1 is 100%"
        by_the_paper = [
            ("Sketched and encoded", f"{sketched.seed_bits:,} bits of seed and {sketched.code_bits:,} of code"),
            (f"Decoded on {sketched.images} images", off),
            ("Theorem 5.1", f"{bound}; useful from {figure_up(theorem.examples_needed, 2)} examples"),
        ]
        return [
            Heading(f"train: a built-in network, for {made.setting.examples:,} handwritten digits"),
            Table([*reversed(made.counts()), ("Certificate", size)]),
            Heading("verify: from the certificate and the data alone"),
            Table(verified),
            self.verification.opening()[0],
            Heading("The idea is Daniely and Granot's: a short description cannot overfit."),
            Heading("Their own compressor, on a 64-16-10 sigmoid network for the same digits:"),
            Table(by_the_paper),
            Paragraph("With your own data: adlcert train --data FILE --out certificate.json --report report.html"),
        ]
