"""The naive verifier's arguments for a case, and what it must have in common with the real one."""

import numpy as np
import pytest

from adlcert.certificate.state import tensors
from tests.second_verifier.architectures import builder
from tests.second_verifier.verifier import Evidence, verify


def naive(case, text):
    model, data = case.model if case.predictions is None else case.predictions, case.arguments()["data"]
    if callable(model):
        model = builder(model.__name__)
        model = (model(), case.weights) if case.weights and '"holdout"' in text else model
    if case.preprocess:  # it receives images as ToTensor gives them
        data = case.inputs[:, None] / np.float32(255), case.labels
    given = case.group, case.preprocess, case.reference, case.weights, case.unlabeled, case.other
    return verify(text, Evidence(model, data, *given))


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        scale = np.abs(values[np.isfinite(values)]).max(initial=0)
        np.testing.assert_allclose(values, theirs[name], rtol=2e-7, atol=1e-12 * scale, err_msg=name)


def assert_agree(found, verdict):
    """A replay's weights need no comparing: both have matched their fingerprint."""
    recount, proof = verdict.recount, verdict.recount.proof
    if proof.base.kind == "decoded":
        module = verdict.call.findings.networks["decoded"].module
        assert_same_weights(found.weights, {name: tensor.detach().numpy() for name, tensor in tensors(module).items()})
    assert (found.mistakes, found.disagreements) == (recount.mistakes, getattr(proof, "disagreements", None))
    if proof.kind == "estimator":
        assert found.nats == pytest.approx(proof.nats, rel=1e-9)
        assert found.loss == pytest.approx(proof.loss, abs=0.005)
    for ours, theirs, stated in zip(found.statements, recount.statements, verdict.claim.statements, strict=True):
        theirs = theirs.model_dump(exclude_none=True)
        # Float32 rounding may move a real loss's bound by a step. A binomial one goes by the stated counts.
        is_exact = "mistakes" in theirs and "groups" not in theirs and proof.base.kind != "estimator"
        bound = stated.bound if is_exact or proof.base.kind == "estimator" else theirs["bound"]
        steps = 3.1e-6 * theirs.get("cap", 1)
        assert float(ours["bound"]) == pytest.approx(bound, abs=steps * ("cap" in theirs), rel=1e-12)
        assert not theirs["examples"] or float(ours["observed"]) == pytest.approx(theirs["observed"], abs=steps)
        assert {key: ours[key] for key in ours.keys() - {"bound", "observed"}} == {
            key: theirs[key] for key in theirs.keys() - {"bound", "observed"}
        }
