"""What `certify` and `verify` return."""

from dataclasses import dataclass
from pathlib import Path

from adlcert.api.outputs import Location, write_whole
from adlcert.api.subject import Subject
from adlcert.certificate.file import MOST_BYTES, Claim, read_claim, write_claim
from adlcert.errors import InputError
from adlcert.report.claims import Issued, Setting


@dataclass(frozen=True, repr=False)
class Certificate(Issued):
    def save(self, path: Location) -> None:
        write_whole(path, write_claim(self.claim))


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
