import json

import pytest
import torch
from torch import nn

import adlcert
from adlcert.certificate.formats.v2 import examples_fingerprint
from tests.common import blobs, evidence_of, mlp, quickly, trained_mlp
from tests.soundness.common import with_message

X, Y = blobs()
FRESH = blobs(seed=1)[0]


@pytest.fixture(scope="module")
def decoded():
    return quickly(trained_mlp(), (X, Y), reference="builtin", tried=4, extra_bits=10)


@pytest.fixture(scope="module")
def original():
    return quickly(trained_mlp(), (X, Y), reference="builtin", unlabeled=FRESH)


def verify_altered(certificate, folder, alter, **options):
    certificate.save(path := folder / "altered.json")
    alter(fields := json.loads(path.read_text()))
    path.write_text(json.dumps(fields))
    return adlcert.verify(path, mlp, (X, Y), reference="builtin", **options)


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda f: f.update(bound=round(f["bound"] - 1e-6, 6)), "prove only"),
        (lambda f: f.update(mistakes=0), "recount"),
        (lambda f: f.update(examples=4000), "4,000 examples"),
        (lambda f: f.update(delta=0.01), "prove only"),
        (lambda f: f.update(bits=f["bits"] - 9), "bits long"),
        (lambda f: f.update(covers="original"), "contents say otherwise"),
        (lambda f: f["terms"].update(tried=5), "prove only"),
        (with_message(lambda bits: bits[:-1] + "10"[int(bits[-1])], fingerprint=False), "altered"),
        (with_message(lambda bits: bits[:-4]), "ends too early"),
        (with_message(lambda bits: bits + "0"), "goes on"),
        (with_message(lambda bits: "010"), "recount"),
    ],
)
def test_an_altered_certificate_is_rejected_with_the_reason(decoded, tmp_path, alter, reason):
    with pytest.raises((adlcert.ClaimRejected, adlcert.InputError), match=reason):
        verify_altered(decoded, tmp_path, alter)


def test_a_claim_cannot_be_moved_to_the_original_network(decoded, tmp_path):
    with pytest.raises(adlcert.ClaimRejected, match="contents say otherwise"):
        verify_altered(decoded, tmp_path, lambda f: f.update(covers="original"), weights=trained_mlp())


def test_deleting_the_assumptions_hides_none(decoded, tmp_path):
    verified = verify_altered(decoded, tmp_path, lambda f: f.update(assumptions=[]))
    assert list(verified.assumptions) == decoded.claim.assumptions
    recomputed, assumed = str(verified).split("Assumed, on the author's word")
    assert "Training error" in recomputed
    assert "independent draws" in assumed
    assert "list of 4" in " ".join(assumed.split())


def test_the_order_of_the_examples_does_not_matter(decoded):
    assert adlcert.verify(decoded, mlp, (X.flip(0), Y.flip(0)), reference="builtin").bound == decoded.bound


@pytest.mark.parametrize(
    ("model", "data", "reference", "reason"),
    [
        (mlp, blobs(seed=2), "builtin", "data is not"),
        (mlp, (X[1:], Y[1:]), "builtin", "holds 399"),
        (mlp, (X, torch.cat([(Y[:1] + 1) % 3, Y[1:]])), "builtin", "data is not"),
        (lambda: nn.Linear(6, 3), (X, Y), "builtin", "architecture is not"),
    ],
)
def test_other_evidence_is_rejected_with_the_reason(decoded, model, data, reference, reason):
    with pytest.raises(adlcert.ClaimRejected, match=reason):
        adlcert.verify(decoded, model, data, reference=reference)


def test_a_reference_that_the_claim_does_not_rest_on_is_not_needed_and_not_used(decoded):
    assert adlcert.verify(decoded, mlp, (X, Y)).bound == decoded.bound
    assert "reference is not used" in str(adlcert.verify(decoded, mlp, (X, Y), reference=trained_mlp()))


def test_unlabeled_inputs_that_were_trained_on_are_rejected_whatever_the_file_says(original, tmp_path):
    digest = examples_fingerprint(evidence_of(mlp(), X, Y * 0).sample, labelled=False)
    with pytest.raises(adlcert.ClaimRejected, match="also in the training data"):
        verify_altered(
            original, tmp_path, lambda f: f["fingerprints"].update(unlabeled=digest), weights=trained_mlp(), unlabeled=X
        )


def test_a_claim_about_the_original_needs_those_very_weights_and_inputs(original, tmp_path):
    evidence = {"weights": trained_mlp(), "unlabeled": FRESH}
    assert verify_altered(original, tmp_path, dict, **evidence).covers == "original"
    for change, reason in [
        ({"weights": mlp()}, "weights are not"),
        ({"unlabeled": FRESH + 1}, "unlabeled data is not"),
    ]:
        with pytest.raises(adlcert.ClaimRejected, match=reason):
            verify_altered(original, tmp_path, dict, **evidence | change)
    for missing in evidence:
        with pytest.raises(adlcert.InputError, match=f"--{missing}"):
            verify_altered(original, tmp_path, dict, **evidence | {missing: None})
    for alter in (lambda f: f["proof"].update(disagreements=0), lambda f: f.update(proof={"kind": "decoded"})):
        with pytest.raises(adlcert.ClaimRejected):
            verify_altered(original, tmp_path, alter, **evidence)


def test_the_search_sees_neither_unlabeled_nor_test_data(original):
    other = quickly(trained_mlp(), (X, Y), reference="builtin", unlabeled=blobs(99, seed=3)[0], test=blobs(seed=4))
    assert other.claim.message == original.claim.message
