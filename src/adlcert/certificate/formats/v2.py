"""Format 2, whose fields are also a claim's form in memory. docs/format.md gives it bit by bit."""

from hashlib import sha256
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from adlcert.certificate import fingerprints
from adlcert.certificate.bits import Bits, MessageError, Reader
from adlcert.certificate.choices import read_choices
from adlcert.certificate.fields import BitCount, Count, Digest, Size, Strict, Terms
from adlcert.certificate.goal import PLAIN, Goal, read_goal, write_goal
from adlcert.certificate.proofs.base import Covered, Proof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.holdout import HoldOutProof
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.sample import Sample

AnyProof = DecodedProof | EstimatorProof | DisagreementProof | ReplayProof | HoldOutProof
Amount = Annotated[float, Field(ge=0)]
MOST_STATEMENTS = 2**12
MOST_ARGUMENTS = 1000  # characters of JSON
Library = Literal["adlcert", "torch", "numpy", "pillow", "torchvision", "timm", "transformers", "peft"]


class ReadingOptions(Strict):
    """How the author's inputs were read. The first five stand in for options; the rest describe the result."""

    label: str | None = None
    classes: list[str] | None = None
    drop: list[str] | None = None
    group: str | None = None
    model_arguments: Annotated[str, Field(max_length=MOST_ARGUMENTS)] | None = None
    columns: list[str] | None = None
    layout: dict[str, list[int]] | None = None  # the shape of each input
    types: dict[str, Literal["uint8", "float32", "int64", "bool"]] | None = None  # bytes are divided by 255
    day_first: bool | None = None  # in a table's dates, if they do not start with the year
    outputs: Literal["scores", "probabilities"] | None = None
    preprocess: bool | None = None


class Statement(Strict):
    """About one metric, or one class of it."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9.+-]{1,40}$")] = "error"
    label: Count | None = None  # the class's number
    bound: Amount  # at most for an error, and at least for a recall, a precision or an AUC
    observed: Amount | None = None
    examples: Count
    mistakes: Count | None = None
    groups: Count | None = None
    cap: Amount | None = None
    capped: Count | None = None

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if max(self.mistakes or 0, self.groups or 0, self.capped or 0) > self.examples:
            raise ValueError("a count exceeds its number of examples")
        return self


class Claim(Strict):
    bound: Amount  # that of the first statement
    examples: Size  # all that were counted
    mistakes: Count | None = None  # None in regression
    groups: Size | None = None
    metrics: Annotated[list[Statement], Field(min_length=1, max_length=MOST_STATEMENTS)] | None = None  # None: error
    format: Annotated[int, Field(ge=1, le=2)] = 2
    covers: Covered
    delta: Annotated[float, Field(gt=0, lt=1)]
    bits: BitCount
    message: Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]
    proof: Annotated[AnyProof, Field(discriminator="kind")]
    terms: Terms
    reading: ReadingOptions = ReadingOptions()
    versions: dict[Library, Annotated[str, Field(pattern=r"^[\w.+]{1,40}$")]] = Field(default_factory=dict)
    assumptions: Annotated[list[str], Field(max_length=100)]
    fingerprints: dict[str, Digest]

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if max(self.mistakes or 0, self.groups or 0) > self.examples:
            raise ValueError("a count exceeds its number of examples")
        if self.metrics is None and (self.mistakes is None or self.bound > 1):
            raise ValueError("a bound on the error is at most 1, and comes with its mistakes")
        if self.bound != self.statements[0].bound:
            raise ValueError("the bound is not that of the first metric")
        return self

    @property
    def statements(self) -> list[Statement]:
        if self.metrics is not None:
            return self.metrics
        observed = (self.mistakes or 0) / self.examples
        return [Statement(bound=self.bound, observed=observed, examples=self.examples, mistakes=self.mistakes)]


def read(fields: dict[str, Any]) -> Claim:
    claim = Claim.model_validate(fields)
    if claim.terms.unsaved is not None:
        raise ValueError("terms.unsaved belongs to format 1")
    if claim.terms.pretrained and claim.terms.reference != "given":
        raise ValueError("only a given reference can be pretrained")
    if claim.proof.base.trains and claim.terms.reference != "builtin" and not claim.terms.pretrained:
        raise ValueError("training starts from the built-in reference or a pretrained one")
    if claim.proof.base.builds and (claim.terms.pretrained or claim.reading.preprocess):
        raise ValueError("a built-in network takes neither a reference nor a preprocessing")
    if (claim.reading.group or "").endswith(".npy"):
        raise ValueError("a certificate names no file")
    if claim.proof.base.opaque and claim.terms.reference != "zeros":
        raise ValueError("a hold-out bound rests on no reference")
    return claim


def write_message(goal: Goal, proof: Proof, own: Bits, choices: Bits = "") -> Bits:
    head = "" if goal == PLAIN and not choices else write_goal(goal, choices)
    return head if proof.base.opaque else ("1" if head else "0") + head + proof.base.code + own


def read_message(message: Bits, proof: Proof) -> tuple[Goal, Bits]:
    """The goal, and the proof's own message."""
    goal, _ = _read_head(reader := Reader(message), proof)
    if not reader.rest().startswith(proof.base.code):
        raise MessageError("it belongs to another kind of proof")
    return goal, reader.rest().removeprefix(proof.base.code)


def states_choices(message: Bits, proof: Proof, choices: Bits) -> bool:
    return _read_head(Reader(message), proof)[1] == choices


def _read_head(reader: Reader, proof: Proof) -> tuple[Goal, Bits]:
    if not (reader.rest() if proof.base.opaque else reader.fixed(1)):
        return PLAIN, ""
    goal, has_choices = read_goal(reader)
    return goal, read_choices(reader) if has_choices else ""


def examples_fingerprint(sample: Sample, labelled: bool) -> str:
    """Of the data as stored, and of its groups. The labels of unlabeled inputs are zeros."""
    if sample.hashes is None:
        return sha256(b"".join(sorted(sample.digests if sample.groups is None else sample.draws[0]))).hexdigest()
    rows = fingerprints.row_hashes([sample.hashes, *sample.label_words.T])
    if sample.groups is not None:
        np.add.at(totals := np.zeros(int(sample.groups.max()) + 1, np.uint64), sample.groups.numpy(), rows)
        rows = totals
    return fingerprints.of_rows([rows])


reference_fingerprint = fingerprints.of_state
