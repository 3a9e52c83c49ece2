"""Certificates that users already hold must verify, and decode to the same weights, in every later release."""

import json

import numpy as np
import pytest

from tests.golden.cases import CASES, DECODED
from tests.golden.make import PINS, exported, pins, verdict


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_verifies_as_committed(case):
    stated = json.loads(case.path.read_text())
    recomputed = verdict(case.name).recount
    assert (recomputed.format, recomputed.proof.kind) == (case.format, case.kind)
    assert recomputed.fingerprints == stated["fingerprints"]
    # The verifier's tolerance is half the author's, so it may forgive an example or two.
    assert stated.get("mistakes", 0) - 3 <= (recomputed.mistakes or 0) <= stated.get("mistakes", 0)
    for theirs, ours in zip(stated.get("metrics", []), recomputed.metrics or [], strict=True):
        assert ours.bound == pytest.approx(theirs["bound"], abs=0.02 * (ours.cap or 1))


@pytest.mark.parametrize("case", DECODED.values(), ids=DECODED)
def test_decodes_to_the_pinned_weights(case):
    pinned, found = json.loads(PINS.read_text())[case.name], pins(exported(case))
    assert found.keys() == pinned.keys()
    for name, values in pinned.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-6, atol=1e-6, err_msg=name)
