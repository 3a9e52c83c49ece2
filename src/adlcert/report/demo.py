"""The demo's story, on one screen."""

from dataclasses import asdict, dataclass
from typing import Any

from adlcert.norms.curve import Bound
from adlcert.report.claims import ClaimInWords
from adlcert.report.document import Block, Heading, Paragraph, Table, figure_up, percent_up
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
        found, sketched, theorem = self.certificate, self.sketched, self.class_bound
        assert self.verification.recount and found.original_error and theorem.value and theorem.examples_needed
        by_the_paper = [
            ("Sketched and encoded", f"{sketched.seed_bits:,} bits of seed and {sketched.code_bits:,} of code"),
            (
                f"Decoded on {sketched.images} images",
                f"scores off by {sketched.deviation:.2f}; the lemmas allow {figure_up(sketched.declared_deviation)}",
            ),
            (
                "Theorem 5.1",
                f"error at most {figure_up(theorem.value)}, where 1 is 100%; "
                f"useful from {figure_up(theorem.examples_needed, 2)} examples",
            ),
        ]
        by_a_certificate = [
            ("Message", f"{found.bits:,} bits, in a file of {self.file_bytes:,} bytes"),
            ("Decoded network", f"{found.mistakes / found.examples:.2%} training error"),
            ("Verified from the file", f"{self.verification.recount.mistakes:,} mistakes on a recount"),
            ("Bound", f"error at most {percent_up(found.bound)}; guessing errs on {found.setting.guessing_error:.2%}"),
        ]
        return [
            Paragraph(
                f"Trained a 64-16-10 sigmoid network on {found.examples:,} handwritten digits: "
                f"{found.original_error.error:.2%} training error."
            ),
            Heading("The paper: a code for every network with these norms"),
            Table(by_the_paper),
            Heading("The certificate: a code for one network of this architecture"),
            Table(by_a_certificate),
            Paragraph(
                f"With {1 - found.delta:.0%} confidence, the decoded network is wrong on at most "
                f"{percent_up(found.bound)} of new digits, if these are independent draws. No test set was used.",
                prominent=True,
            ),
        ]
