"""Doubt counts against the claim."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from adlcert.certificate.claim import Evidence, audit, issue, proved_bound
from adlcert.certificate.file import Terms, Unlabeled, exact
from adlcert.certificate.mistakes import TOLERANCE, count_disagreements, count_mistakes
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.decoded.message import UNCHANGED
from adlcert.certificate.tails import binomial_bound
from adlcert.report.document import percent_up

ECHO = Network(nn.Identity())  # its inputs are its scores
DELTA = exact(0.05)


def with_margins(*margins):
    return torch.tensor([[margin, 0.0] for margin in margins]), torch.zeros(len(margins), dtype=torch.int64)


def test_the_author_counts_with_twice_the_verifiers_tolerance():
    batch = with_margins(-1, 0, TOLERANCE, 1.5 * TOLERANCE, 2 * TOLERANCE, 2.1 * TOLERANCE)
    evidence = Evidence(architecture=ECHO, reference={}, examples=[batch])
    claim = issue(UNCHANGED, evidence, 0.05, Terms(), [])
    verdict = audit(claim, evidence)
    assert (claim.mistakes, verdict.recomputed.mistakes, verdict.objections) == (5, 3, [])


@pytest.mark.parametrize("scores", [[torch.nan, 0], [1, torch.nan], [torch.inf, 0], [1, -torch.inf]])
def test_an_output_that_is_not_finite_is_a_mistake(scores):
    assert count_mistakes(ECHO, [(torch.tensor([scores]), torch.tensor([0]))], TOLERANCE).failures == 1


def test_a_doubt_of_either_network_is_a_disagreement():
    timid = Network(nn.Hardtanh(-TOLERANCE / 2, TOLERANCE / 2))
    inputs = [with_margins(1, -1, 3)[0]]
    assert count_disagreements(ECHO, ECHO, inputs, TOLERANCE).failures == 0
    assert count_disagreements(ECHO, timid, inputs, TOLERANCE).failures == 3
    assert count_disagreements(timid, ECHO, inputs, TOLERANCE).failures == 3


@pytest.mark.parametrize(("probabilities", "outputs"), [(False, [-0.2, 0.2, 0]), (True, [0.4, 0.6, 0.5])])
def test_one_output_decides_by_its_sign_or_by_a_half(probabilities, outputs):
    batch = torch.tensor(outputs), torch.tensor([0, 1, 1])
    assert count_mistakes(replace(ECHO, probabilities=probabilities), [batch], TOLERANCE).failures == 1


def test_counting_ignores_the_callers_lower_precision():
    layer, seen = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda _, __, out: seen.append((out.dtype, torch.backends.cuda.matmul.fp32_precision)))
    before, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    try:
        with torch.autocast("cpu"):
            count_mistakes(Network(layer), [with_margins(1)], TOLERANCE)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    finally:
        torch.backends.cuda.matmul.fp32_precision = before
    assert seen == [(torch.float32, "ieee")]


def test_every_choice_is_paid_for():
    paid = proved_bound(10, 1000, 50, 0.05, Terms(tried=8, extra_bits=20, unsaved="built"))
    assert paid == binomial_bound(10, 1000, DELTA, 50 + 3 + 20 + 1)


def test_unlabeled_data_takes_half_of_delta_and_pays_for_every_try():
    both = proved_bound(10, 1000, 50, 0.05, Terms(tried=4), Unlabeled(examples=500, disagreements=7))
    assert both == binomial_bound(10, 1000, DELTA / 8, 50) + binomial_bound(7, 500, DELTA / 8)


def test_a_printed_bound_is_rounded_up():
    assert [percent_up(bound) for bound in (0.070001, 0.07, 0.999999, 1e-6)] == ["7.01%", "7.00%", "100.00%", "0.01%"]
