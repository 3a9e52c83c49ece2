"""The types of a certificate's fields, and the author's terms."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MOST_BITS = 2**22

Count = Annotated[int, Field(ge=0, le=10**10)]
Size = Annotated[int, Field(ge=1, le=10**10)]
BitCount = Annotated[int, Field(ge=0, le=MOST_BITS)]
Share = Annotated[float, Field(ge=0, le=1)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Terms(Strict):
    """What the author states. A verifier prices these and tests them where it can."""

    tried: Size = 1
    extra_bits: BitCount = 0
    instance_bits: BitCount = 0  # for the Python values of a model that was not built afresh
    reference: Literal["zeros", "builtin", "given"] = "zeros"
    constants: dict[str, bool] = {}  # for each buffer: is it what the code builds, rather than zero?
    unsaved: Literal["zeros", "built"] | None = None  # format 1's one such answer, for all the unsaved buffers
    pretrained: bool = False
    repeats: bool = False


def is_scale(number: float) -> bool:
    """For a cap, or a limit on an error."""
    return 1e-30 <= number <= 1e30


def exact(number: float) -> Fraction:
    """A number of the file means its shortest decimal: 0.05 is 1/20."""
    return Fraction(repr(float(number)))
