import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adlcert
from adlcert.certificate.claim import audit, issue
from adlcert.certificate.formats.files import MOST_BYTES, read_claim, write_claim
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, write
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from tests.common import blobs, evidence_of, mlp

EVIDENCE = evidence_of(mlp(), *blobs())
MESSAGE = write(Description({name: Part(Anchor.IDENTITY) for name in ("0.weight", "2.weight")}), EVIDENCE.reference)
CLAIM, _ = issue(DecodedProof(), MESSAGE, EVIDENCE, 0.05)
TEXT = write_claim(CLAIM).decode()
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.text("0123456789abcdef")
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        json.dumps(json.loads(TEXT), sort_keys=True).encode(),
    ],
    ids=["byte-order mark", "PowerShell's UTF-16", "CRLF", "reformatted"],
)
def test_a_resaved_file_is_the_same_certificate(content):
    assert read_claim(content) == CLAIM


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace('"bound"', '"bound": 0.9, "bound"'), "twice"),
        (TEXT.replace('"bound"', '"weights": [1], "bound"'), "Extra inputs"),
        (TEXT.replace('"format": 2', '"format": 3'), "nor format 2"),
        (TEXT.replace('"format": 2', '"format": 1'), "format 1 has no key"),
        (TEXT.replace('"tried"', '"unsaved": "built", "tried"'), "belongs to format 1"),
        (TEXT.replace('"bound"', '"x\\nVerified.": 1, "bound"'), "x Verified"),
        (TEXT.replace('"format": 2', '"format": true'), "format"),
        (TEXT.replace('"delta": 0.05', '"delta": NaN'), "delta"),
        (TEXT.replace('"delta": 0.05', '"delta": "0.05"'), "delta"),
        (TEXT.replace('"extra_bits": 0', '"extra_bits": -9'), "extra_bits"),
        (TEXT.replace('"examples": 400', '"examples": 1'), "exceeds"),
        (TEXT[:100], "JSON"),
        ("[" * 100_000, "JSON"),
        ("{}", "no `format`"),
        (" " * MOST_BYTES + TEXT, "at most"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(adlcert.InputError, match=cause):
        read_claim(content.encode())


@settings(max_examples=400)
@given(st.data(), values)
def test_no_value_in_any_field_crashes_or_buys_a_lower_bound(data, value):
    fields = json.loads(TEXT)
    holder = data.draw(st.sampled_from([fields, fields, fields["terms"], fields["fingerprints"], fields["proof"]]))
    holder[data.draw(st.sampled_from([*holder, "metrics", "reading", "unsaved"]))] = value
    with suppress(adlcert.InputError, adlcert.ClaimRejected):
        claim = read_claim(json.dumps(fields).encode())
        audit(claim, EVIDENCE)
        assert claim.bound >= CLAIM.bound and claim.delta >= CLAIM.delta


@settings(max_examples=300)
@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=6))
def test_any_bytes_give_a_verdict_or_a_clear_error(start, length, inserted):
    with suppress(adlcert.InputError, adlcert.ClaimRejected):
        claim = read_claim(TEXT.encode()[:start] + inserted + TEXT.encode()[start + length :])
        audit(claim, EVIDENCE)
        assert claim.bound >= CLAIM.bound
