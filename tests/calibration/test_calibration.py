"""No guarantee fails more often than δ allows, and the same trials catch a core that leaves something unpaid."""

import numpy as np
import pytest
import torch
from scipy.stats import binom, norm
from torch import nn

import adlcert
from adlcert.certificate.budget import Budget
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
    patch.setattr(Budget, "pay", lambda budget, bits: budget)


def leave_choices_unpaid(patch):
    patch.setattr(Budget, "split", lambda budget, ways: budget)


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


def test_a_three_bit_message_spends_its_eighth_of_delta():
    bounds, risks = outcomes(authors.no_choice, 400)
    assert DELTA / 20 < (bounds < risks).mean() <= binom.ppf(0.999, 400, DELTA / 8) / 400


@pytest.mark.parametrize(("distance", "features"), [(1.5, 3), (2, 10)])
@pytest.mark.parametrize(("guarantee", "slack"), [("decoded", 0.05), ("unlabeled", 0.08), ("estimator", 0.15)])
def test_from_end_to_end_the_bound_lies_just_above_the_true_error(guarantee, slack, distance, features):
    """Two Gaussian clouds, at ±distance on the first axis: a linear rule's risk follows from its direction."""
    generator = torch.Generator().manual_seed(features)
    labels = torch.randint(2, (2, 4000), generator=generator)
    x, unlabeled = inputs = torch.randn(2, 4000, features, generator=generator)
    inputs[..., 0] += distance * (2 * labels - 1)
    model = trained(adlcert.initialise(nn.Linear(features, 2, bias=False)), x, labels[0], rate=0.1)
    options = {"decoded": {}, "unlabeled": {"unlabeled": unlabeled}, "estimator": {"method": "estimator"}}[guarantee]
    certificate = adlcert.certify(model, (x, labels[0]), effort="quick", **options)
    covered = adlcert.export(certificate, model) if guarantee == "decoded" else model
    direction = nn.functional.normalize(covered.weight[1] - covered.weight[0], dim=0).detach()
    risk = norm.cdf(-distance * float(direction[0]))
    assert risk < certificate.bound < risk + slack
