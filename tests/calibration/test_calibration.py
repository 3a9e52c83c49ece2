"""No guarantee fails more often than δ allows, and the same trials catch a core that leaves something unpaid."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import binom
from torch import nn

import adlcert
from adlcert.certificate import claim
from adlcert.certificate.file import exact
from adlcert.certificate.proofs.estimator.noise import Noise
from tests.calibration import adversaries as authors
from tests.calibration.adversaries import DELTA
from tests.common import trained

TRIALS = 40


def outcomes(author, trials=TRIALS):
    bounds, risks = np.array([author(np.random.default_rng(seed)) for seed in range(trials)]).T
    return bounds, risks


def calibrated(bounds, risks):
    return (bounds < risks).sum() <= binom.ppf(0.999, len(bounds), DELTA)


def leave_bits_unpaid(patch):
    patch.setattr(claim, "_price", lambda bits, delta, terms: (exact(delta) / terms.tried, 0))


def leave_choices_unpaid(patch):
    patch.setattr(claim, "_price", lambda bits, delta, terms: (exact(delta), bits))


def leave_information_unpaid(patch):
    leave_bits_unpaid(patch)
    patch.setattr(Noise, "nats", lambda *_: 0.0)


OVERFITTERS = [
    (authors.memoriser, leave_bits_unpaid),
    (authors.path_climber, leave_bits_unpaid),
    (authors.best_of_many_references, leave_choices_unpaid),
    (authors.memoriser_with_unlabeled_data, leave_bits_unpaid),
    (authors.best_of_many_on_the_unlabeled_data, leave_choices_unpaid),
    (authors.linear_estimator, leave_information_unpaid),
    (authors.erf_estimator, leave_information_unpaid),
    (authors.estimator_on_a_fitted_reference, leave_bits_unpaid),
]


@pytest.mark.parametrize(("author", "fault"), OVERFITTERS)
def test_overfitting_is_paid_for_and_would_be_caught_if_it_were_not(author, fault, monkeypatch):
    assert calibrated(*outcomes(author))
    fault(monkeypatch)
    assert not calibrated(*outcomes(author))


@pytest.mark.parametrize(
    "author",
    [
        authors.learner,
        authors.learner_with_unlabeled_data,
        authors.learning_linear_estimator,
        authors.learning_erf_estimator,
    ],
)
def test_bounds_that_say_something_are_calibrated(author):
    bounds, risks = outcomes(author)
    assert calibrated(bounds, risks)
    assert np.median(bounds) < 0.75


def test_a_one_bit_message_spends_its_half_of_delta():
    bounds, risks = outcomes(authors.no_choice, 300)
    assert DELTA / 5 < (bounds < risks).mean() <= binom.ppf(0.999, 300, DELTA / 2) / 300


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("guarantee", ["decoded", "unlabeled", "estimator"])
def test_from_end_to_end_on_a_network_that_overfits(guarantee, seed):
    """Gaussian inputs, labelled by their first sign with noise: a linear rule's risk follows from its angle."""
    generator, noise = torch.Generator().manual_seed(seed), 0.25
    x, unlabeled = torch.randn(60, 40, generator=generator), torch.randn(400, 40, generator=generator)
    y = ((x[:, 0] > 0) ^ (torch.rand(60, generator=generator) < noise)).long()
    model = trained(adlcert.initialise(nn.Linear(40, 2, bias=False)), x, y, rate=0.1)
    options = {"decoded": {}, "unlabeled": {"unlabeled": unlabeled}, "estimator": {"method": "estimator"}}[guarantee]
    certificate = adlcert.certify(model, (x, y), effort="quick", delta=DELTA, seed=seed, **options)
    covered = adlcert.export(certificate, model) if guarantee == "decoded" else model
    direction = nn.functional.normalize(covered.weight[1] - covered.weight[0], dim=0).detach()
    assert certificate.original_error.error < 0.1
    assert certificate.bound >= noise + (1 - 2 * noise) * math.acos(direction[0]) / math.pi
