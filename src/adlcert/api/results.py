"""What `certify` and `verify` return."""

from dataclasses import dataclass
from pathlib import Path

from adlcert.api.outputs import Location, write_whole
from adlcert.api.reports import Reported
from adlcert.api.subject import Subject
from adlcert.certificate.file import MOST_BYTES, Claim, read_claim, write_claim
from adlcert.errors import InputError
from adlcert.report.claims import Issued, Setting
from adlcert.report.document import Block
from adlcert.report.model_card import model_card_section


@dataclass(frozen=True, repr=False)
class Certificate(Issued, Reported):
    def save(self, path: Location) -> None:
        write_whole(path, write_claim(self.claim))
        self.origin.arguments["certificate"] = path  # the report and the model card name the file

    def document(self) -> list[Block]:
        return [*super().document(), *model_card_section(self.model_card())]


def claim_of(certificate: Certificate | Location) -> Claim:
    if isinstance(certificate, Certificate):
        return certificate.claim
    try:
        with Path(certificate).expanduser().open("rb") as file:
            return read_claim(file.read(MOST_BYTES + 1))
    except OSError as error:
        raise InputError(f"Cannot read {certificate}: {error.strerror}.") from None


def setting(subject: Subject) -> Setting:
    sample = subject.sample
    counts = sample.labels.bincount(minlength=len(sample.classes)).tolist()
    return Setting(dict(zip(sample.classes, counts, strict=True)), sample.guessing_error, sample.decisions)
