"""The trusted core: a golden certificate, and forgeries of it."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from scipy.optimize import brentq
from scipy.special import ndtr, rel_entr
from torch import nn

from adlcert.certificate.claim import audit, issue, message_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.files import read_claim
from adlcert.certificate.proofs.base import NoProof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.estimator.header import Header, write_header
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.errors import ClaimRejected
from tests.estimator.common import erf_network, evidence

GOLDEN = Path(__file__).with_name("golden.json")
EXAMPLES, DRAWS = 3000, 8
TENSORS = ("0.bias", "0.weight", "2.bias", "2.weight")
HEADER = Header(moving=TENSORS, threshold=32, scales=(-28, -48), grid=(2, 3), tilts=(1, -2, 0), output=(-64, -64, 33))


def golden_case():
    """Whole-number arithmetic, so that the data is the same on every platform."""
    y = torch.arange(EXAMPLES) % 3
    scatter = torch.arange(EXAMPLES)[:, None] * torch.tensor([7, 11, 13, 17, 19, 23]) % 3001 - 1500
    x = scatter / 4096 + torch.eye(3, 6)[y] * 2
    model = erf_network()
    state = [torch.full((5,), -0.25), torch.eye(5, 6) * 2 - torch.eye(3, 6).sum(0) / 2, torch.zeros(3), torch.eye(3, 5)]
    model.load_state_dict(dict(zip(TENSORS, state, strict=True)))
    return model, x, y


def issued(header=HEADER, case=None, terms=None, seed=0):
    given = evidence(*case or golden_case(), terms=terms or Terms(), seed=seed)
    return issue(EstimatorProof(nats=0, loss=0, draws=DRAWS), write_header(header, given.reference), given, 0.05)[0]


def objections(claim, case=None):
    try:
        audit(claim, evidence(*case or golden_case()))
    except ClaimRejected as rejection:
        return str(rejection)
    return ""


def kl_inverse(q, rate):
    return brentq(lambda p: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - rate, q, 1 - 1e-12)


def test_the_golden_certificate_verifies_and_is_what_the_core_writes():
    golden, again = read_claim(GOLDEN.read_bytes()), issued()
    assert golden.bound < 2 / 3
    assert objections(golden) == ""
    assert message_of(again) == message_of(golden)
    assert again.fingerprints["weights"] == golden.fingerprints["weights"]
    assert again.proof.nats == pytest.approx(golden.proof.nats, rel=1e-9)
    assert again.bound == pytest.approx(golden.bound, abs=0.01)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("terms", [Terms(), Terms(tried=1000), Terms(extra_bits=30), Terms(unsaved="zeros")])
def test_the_bound_is_the_formula_of_the_format_page(terms, linear):
    model, x, y = golden_case()
    header = replace(HEADER, moving=("bias", "weight"), output=()) if linear else HEADER
    claim = issued(header, (model[0] if linear else model, x, y), terms)
    share, paid = 0.05 / terms.tried, claim.bits + terms.extra_bits + (terms.unsaved is not None)
    expected = kl_inverse(claim.proof.loss, math.log(2**40 / share) / (EXAMPLES * DRAWS))
    nats = claim.proof.nats + paid * math.log(2) + math.log(2 * math.sqrt(EXAMPLES) / (share * (1 - 2**-10)))
    formula = kl_inverse(expected, nats / EXAMPLES) / (ndtr(2) if linear else 4 / 5)
    assert formula <= claim.bound <= formula + 1e-5


def test_a_seed_fixes_the_certificate_but_never_the_verifiers_draws():
    claim = issued()
    assert claim == issued() != issued(seed=1)
    drawn = set()
    for _ in range(4):
        torch.manual_seed(0)
        drawn.add(audit(claim, evidence(*golden_case(), seed=0))[0].proof.loss)
    assert len(drawn) > 1


@pytest.mark.parametrize(
    ("field", "factor", "words"),
    [("nats", 0.99, "nats"), ("loss", 0.5, "fresh draws"), ("draws", 0.25, "prove only")],
)
def test_a_lowered_number_is_rejected(field, factor, words):
    claim = issued()
    value = getattr(claim.proof, field)
    forged = claim.proof.model_copy(update={field: type(value)(value * factor)})
    assert words in objections(claim.model_copy(update={"proof": forged}))


@pytest.mark.parametrize(
    "change",
    [
        lambda claim: {"bound": claim.bound - 1e-5},
        lambda claim: {"covers": "decoded"},
        lambda claim: {"proof": DecodedProof()},
        lambda claim: {"examples": 6000},
        lambda claim: {"delta": 0.01},
        lambda claim: {"terms": Terms(tried=2)},
    ],
)
def test_an_altered_claim_is_rejected(change):
    claim = issued()
    assert objections(claim.model_copy(update=change(claim)))


def test_other_weights_are_rejected():
    model, x, y = golden_case()
    model[2].bias.data[0] += 1e-6
    assert "weights are not the certificate's" in objections(issued(), (model, x, y))
    model[1] = nn.Tanh()
    model[2].bias.data[0] = golden_case()[0][2].bias[0]
    assert "tanh" in objections(issued(), (model, x, y))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"output": (-64, -64, 32)}, "further apart"),  # A = √2 exactly, which leaves no room for rounding
        ({"output": ()}, "other layers"),
        ({"grid": (2, 2)}, "other layers"),
        ({"moving": TENSORS[1:]}, "0.bias gets no noise"),
    ],
)
def test_a_header_that_does_not_fit_proves_nothing(change, words):
    with pytest.raises(NoProof, match=words):
        issued(replace(HEADER, **change))


def test_weights_that_are_not_finite_prove_nothing():
    model, x, y = golden_case()
    model[0].bias.data[4] = math.inf
    with pytest.raises(NoProof, match="not finite"):
        issued(case=(model, x, y))


def test_outputs_that_overflow_float32_count_against_the_claim():
    model = nn.Linear(1, 1, bias=False)
    model.weight.data.fill_(4)
    header, y = Header(moving=("weight",), threshold=16, scales=(-16, -200)), torch.ones(100, dtype=torch.int64)
    losses = [issued(header, (model, torch.full((100, 1), size), y)).proof.loss for size in (1e37, 1e38)]
    assert losses[0] < 0.2
    assert losses[1] == 1
