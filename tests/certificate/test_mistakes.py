"""Doubt counts against the claim, and every choice is paid for."""

import pytest
import torch
from torch import nn

from adlcert.api.extend import UNPINNED
from adlcert.certificate.budget import budget_of
from adlcert.certificate.claim import audit, issue
from adlcert.certificate.counting import Counted
from adlcert.certificate.fields import Terms, exact
from adlcert.certificate.given import Given
from adlcert.certificate.goal import PLAIN
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.mistakes import TOLERANCE
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.decoded.message import UNCHANGED
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.tails import binomial_bound
from adlcert.certificate.tallies import Tally
from adlcert.report.document import percent_up
from tests.common import evidence_of

ECHO = nn.Identity()  # its inputs are its scores
DELTA = exact(0.05)


def with_margins(*margins):
    return torch.tensor([[margin, 0.0] for margin in margins]), torch.zeros(len(margins), dtype=torch.int64)


def mistakes(model, x, y, **options):
    evidence = evidence_of(model, x, y, classes=2, **options)
    return evidence.count(evidence.architecture, evidence.sample, PLAIN).mistakes


def test_the_author_counts_with_twice_the_verifiers_tolerance():
    evidence = evidence_of(ECHO, *with_margins(-1, 0, TOLERANCE, 1.5 * TOLERANCE, 2 * TOLERANCE, 2.1 * TOLERANCE))
    claim, _ = issue(DecodedProof(), UNCHANGED, evidence, 0.05)
    assert (claim.mistakes, audit(claim, evidence)[0].mistakes) == (5, 3)


@pytest.mark.parametrize("scores", [[torch.nan, 0], [1, torch.nan], [torch.inf, 0], [1, -torch.inf]])
def test_an_output_that_is_not_finite_is_a_mistake(scores):
    assert mistakes(ECHO, torch.tensor([scores]), torch.tensor([0])) == 1


def test_a_doubt_of_either_network_is_a_disagreement():
    def disagreements(first, second):
        sample = evidence_of(first, *with_margins(1, -1, 3), classes=2).sample
        evidence = evidence_of(
            first, *with_margins(1), classes=2, unlabeled=sample, other=Given.of(Network(second), sample)
        )
        return DisagreementProof(inner=DecodedProof(), other=UNPINNED).recount(UNCHANGED, evidence).proof.disagreements

    timid = nn.Hardtanh(-TOLERANCE / 2, TOLERANCE / 2)
    assert [disagreements(*pair) for pair in [(ECHO, ECHO), (ECHO, timid), (timid, ECHO)]] == [0, 3, 3]


@pytest.mark.parametrize(("probabilities", "outputs"), [(False, [-0.2, 0.2, 0]), (True, [0.4, 0.6, 0.5])])
def test_one_output_decides_by_its_sign_or_by_a_half(probabilities, outputs):
    assert mistakes(ECHO, torch.tensor(outputs), torch.tensor([0, 1, 1]), probabilities=probabilities) == 1


def test_counting_ignores_the_callers_lower_precision():
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda _, __, out: seen.append((out.dtype, torch.backends.cuda.matmul.fp32_precision)))
    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    try:
        with torch.autocast("cpu"):
            mistakes(layer, *with_margins(1))
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.backends.cuda.matmul.fp32_precision = before
    assert seen == [(torch.float32, "ieee")]


def test_batches_are_drawn_at_random_and_results_come_in_the_samples_order():
    rows, batches = torch.arange(1000), []
    evidence = evidence_of(ECHO, rows[:, None].float(), rows // 500)
    found = evidence.measure(evidence.sample, lambda x, y: batches.append(y) or x[:, 0], "")
    assert found.equal(rows.float())
    assert all(0.3 < labels.float().mean() < 0.7 for labels in batches)


@pytest.mark.parametrize(
    ("terms", "bits"),
    [
        (Terms(tried=8, extra_bits=20, unsaved="built"), 3 + 20 + 1),
        (Terms(instance_bits=7, constants={"a": True, "b": False}), 7 + 2),
    ],
)
def test_every_choice_is_paid_for(terms, bits):
    assert Tally(1000, 10).upper(budget_of(0.05, terms).pay(50)) == binomial_bound(10, 1000, DELTA, 50 + bits)


def test_unlabeled_data_takes_half_of_delta_and_pays_for_every_try():
    proof, budget = (
        DisagreementProof(inner=DecodedProof(), examples=500, disagreements=7),
        budget_of(0.05, Terms(tried=4)).pay(50),
    )
    both = proof.bound(UNCHANGED, {}, Counted(ERROR, None, Tally(1000, 10)), budget)
    assert both == binomial_bound(10, 1000, DELTA / 8, 50) + binomial_bound(7, 500, DELTA / 8)


def test_a_printed_bound_is_rounded_up():
    assert [percent_up(bound) for bound in (0.070001, 0.07, 0.999999, 1e-6)] == ["7.01%", "7.00%", "100.00%", "0.01%"]
