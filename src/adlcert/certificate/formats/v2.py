"""Format 2, whose fields are also a claim's form in memory. docs/format.md gives it bit by bit."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from adlcert.certificate import fingerprints
from adlcert.certificate.bits import Bits, MessageError, Reader, natural
from adlcert.certificate.choices import NONE, read_choices
from adlcert.certificate.fields import MOST_BITS, Count, Digest, Share, Size, Strict, Terms
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.metrics.error import ERROR, Error
from adlcert.certificate.proofs.base import Covered, Proof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.sample import Sample

# The closed lists. A metric is named by its place, so a later release may only add to the end.
METRICS: list[type[Metric]] = [Error]
AnyProof = DecodedProof | EstimatorProof | DisagreementProof | ReplayProof
MOST_METRICS = 2**12
MOST_ARGUMENTS = 1000  # characters of JSON
Library = Literal["adlcert", "torch", "numpy", "pillow", "torchvision", "timm", "transformers", "peft"]


class ReadingOptions(Strict):
    """How the author's inputs were read. The first four stand in for options; the rest describe the result."""

    label: str | None = None
    classes: list[str] | None = None
    drop: list[str] | None = None
    model_arguments: Annotated[str, Field(max_length=MOST_ARGUMENTS)] | None = None
    columns: list[str] | None = None
    layout: dict[str, list[int]] | None = None  # the shape of each input
    types: dict[str, Literal["uint8", "float32", "int64", "bool"]] | None = None  # bytes are divided by 255
    day_first: bool | None = None  # in a table's dates, if they do not start with the year
    outputs: Literal["scores", "probabilities"] | None = None
    preprocess: bool | None = None


class Statement(Strict):
    """About one metric."""

    bound: Share
    examples: Size
    mistakes: Count

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.mistakes > self.examples:
            raise ValueError("a count exceeds its number of examples")
        return self


class Claim(Statement):
    """It is itself the statement about the message's first metric."""

    format: Annotated[int, Field(ge=1, le=2)] = 2
    covers: Covered
    delta: Annotated[float, Field(gt=0, lt=1)]
    bits: Annotated[int, Field(ge=1, le=MOST_BITS)]
    message: Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$")]
    proof: Annotated[AnyProof, Field(discriminator="kind")]
    further: Annotated[list[Statement], Field(max_length=MOST_METRICS)] = Field(default_factory=list)
    terms: Terms
    reading: ReadingOptions = ReadingOptions()
    versions: dict[Library, Annotated[str, Field(pattern=r"^[\w.+]{1,40}$")]] = Field(default_factory=dict)
    assumptions: Annotated[list[str], Field(max_length=100)]
    fingerprints: dict[str, Digest]

    @property
    def statements(self) -> list[Statement]:
        return [self, *self.further]


def read(fields: dict[str, Any]) -> Claim:
    claim = Claim.model_validate(fields)
    if claim.terms.unsaved is not None:
        raise ValueError("terms.unsaved belongs to format 1")
    if claim.terms.pretrained and claim.terms.reference != "given":
        raise ValueError("only a given reference can be pretrained")
    if claim.proof.trains and claim.terms.reference != "builtin" and not claim.terms.pretrained:
        raise ValueError("training starts from the built-in reference or a pretrained one")
    if claim.proof.builds and (claim.terms.pretrained or claim.reading.preprocess):
        raise ValueError("a built-in network takes neither a reference nor a preprocessing")
    return claim


def write_message(metrics: Sequence[Metric], proof: Proof, own: Bits, choices: Bits = NONE) -> Bits:
    if list(metrics) == [ERROR] and choices == NONE:
        return "0" + proof.code + own
    listed = [natural(METRICS.index(type(metric)), 1) + metric.write() for metric in metrics]
    return "".join(["1", natural(len(metrics) - 1), *listed, choices, proof.code, own])


def read_message(message: Bits, proof: Proof) -> tuple[list[Metric], Bits]:
    """The metrics, and the proof's own message."""
    metrics, _ = _read_head(reader := Reader(message))
    if reader.fixed(len(proof.code)) != int(proof.code, 2):
        raise MessageError("it belongs to another kind of proof")
    return metrics, reader.rest()


def states_choices(message: Bits, choices: Bits) -> bool:
    return _read_head(Reader(message))[1] == choices


def _read_head(reader: Reader) -> tuple[list[Metric], Bits]:
    if not reader.fixed(1):
        return [ERROR], NONE
    count = reader.natural(MOST_METRICS - 1) + 1
    return [METRICS[reader.natural(len(METRICS) - 1, 1)].read(reader) for _ in range(count)], read_choices(reader)


def examples_fingerprint(sample: Sample, labelled: bool) -> str:
    """Of the data as stored. Unlabeled inputs count as class 0."""
    return sha256(b"".join(sorted(sample.digests))).hexdigest()


reference_fingerprint = fingerprints.of_state
