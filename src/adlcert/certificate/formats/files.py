"""A certificate as JSON, in any format."""

import json
from typing import Any

from pydantic import ValidationError

from adlcert.certificate.formats import v1, v2
from adlcert.certificate.formats.v2 import Claim
from adlcert.errors import InputError

FORMATS: dict[int, Any] = {1: v1, 2: v2}
MOST_BYTES = 2**21


def write_claim(claim: Claim) -> bytes:
    if claim.format != 2:
        raise InputError("Only format 2 is written. Keep the file that this certificate was read from.")
    fields = claim.model_dump(exclude_none=True)
    return (json.dumps({"format": claim.format, "covers": claim.covers} | fields, indent=2) + "\n").encode()


def read_claim(content: bytes) -> Claim:
    if len(content) > MOST_BYTES:
        raise InputError(f"This is not a certificate: one holds at most {MOST_BYTES:,} bytes.")
    try:
        fields = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not a certificate, because it is not plain JSON: {error}.") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise InputError("This is not a certificate: it has no `format`.")
    if fields["format"] not in list(FORMATS):
        raise InputError("This certificate is in neither format 1 nor format 2, which this adlcert reads.")
    try:
        return FORMATS[fields["format"]].read(fields)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))[:80] or 'counts'}: {fault['msg']}." for fault in error.errors()]
    except ValueError as error:
        faults = [f"{error}."]
    # A key is the file's own text, and must not start a line.
    raise InputError(" ".join(f"This is not a valid certificate. {' '.join(faults[:5])}".split()))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A person would read one of two equal keys and a parser the other.
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice")
    return fields
