"""The certificate as a JSON file. It is only data: reading one runs nothing and imports nothing."""

import json
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from adlcert.errors import InputError

FORMAT = 1
MOST_BYTES = 2**21
MOST_BITS = 2**22
MOST_DRAWS = 2**12

Count = Annotated[int, Field(ge=0, le=10**10)]
Size = Annotated[int, Field(ge=1, le=10**10)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Terms(Strict):
    """What the author states. A verifier prices these, but cannot know that they are true."""

    tried: Size = 1
    extra_bits: Annotated[int, Field(ge=0, le=MOST_BITS)] = 0
    reference: Literal["zeros", "builtin", "given"] = "zeros"
    unsaved: Literal["zeros", "built"] | None = None  # the source of the tensors that the reference lacked
    pretrained: bool = False
    repeats: bool = False


class Fingerprints(Strict):
    message: Digest
    architecture: Digest
    reference: Digest
    examples: Digest
    weights: Digest | None = None
    unlabeled: Digest | None = None


class Unlabeled(Strict):
    examples: Size
    disagreements: Count


class Estimator(Strict):
    """Ceilings on what a verifier will find."""

    nats: Annotated[float, Field(ge=0)]
    loss: Annotated[float, Field(ge=0, le=1)]
    draws: Annotated[int, Field(ge=1, le=MOST_DRAWS)]  # for each example


class Claim(Strict):
    format: Annotated[int, Field(ge=FORMAT, le=FORMAT)] = FORMAT
    covers: Literal["decoded", "original"]
    bound: Annotated[float, Field(ge=0, le=1)]
    delta: Annotated[float, Field(gt=0, lt=1)]
    examples: Size
    mistakes: Count
    bits: Annotated[int, Field(ge=1, le=MOST_BITS)]
    message: Annotated[str, Field(pattern=r"^([0-9a-f]{2})+$")]
    unlabeled: Unlabeled | None = None
    estimator: Estimator | None = None
    terms: Terms
    assumptions: Annotated[list[str], Field(max_length=100)]
    fingerprints: Fingerprints

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.mistakes > self.examples or (self.unlabeled and self.unlabeled.disagreements > self.unlabeled.examples):
            raise ValueError("a count exceeds its number of examples")
        return self


def exact(number: float) -> Fraction:
    """A number of the file means its shortest decimal: 0.05 is 1/20."""
    return Fraction(repr(number))


def write_claim(claim: Claim) -> bytes:
    return (claim.model_dump_json(indent=2, exclude_none=True) + "\n").encode()


def read_claim(content: bytes) -> Claim:
    if len(content) > MOST_BYTES:
        raise InputError(f"This is not a certificate: one holds at most {MOST_BYTES:,} bytes.")
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not a certificate, because it is not plain JSON: {error}.") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise InputError("This is not a certificate: it has no `format`.")
    if fields["format"] != FORMAT:
        raise InputError(f"This certificate is not in format {FORMAT}, the one that this adlcert reads.")
    try:
        return Claim.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"This is not a valid certificate. {explained(error)}") from None


def explained(error: ValidationError) -> str:
    faults = error.errors()[:5]
    return " ".join(f"{'.'.join(map(str, fault['loc']))[:80] or 'counts'}: {fault['msg']}." for fault in faults)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A person would read one of two equal keys and a parser the other.
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice")
    return fields
