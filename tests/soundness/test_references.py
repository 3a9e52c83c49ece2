"""A reference that saw the sample never gets into a claim unpaid, and honest initial weights are not refused."""

import numpy as np
import pytest
import torch
from torch import nn

import adlcert
from benchmarks.reference_alarms import refusals
from tests.common import blobs, digits, quickly, trained, trained_mlp
from tests.soundness.common import coins, edited, obstacles

pytestmark = pytest.mark.usefixtures("no_search")
X, Y = coins(400, 100)
CATEGORIES = torch.randint(4000, (400, 1), generator=torch.Generator().manual_seed(0))


def body_and_head():
    return nn.Sequential(nn.Linear(100, 16), nn.ReLU(), nn.Linear(16, 2))


def with_trained_head(model, data, head):
    reference = adlcert.snapshot(model)
    model.requires_grad_(False)
    head.requires_grad_(True)
    return trained(model, *data, rate=0.1), reference, data


def new_head(fitted):
    model = trained(body_and_head(), X, Y) if fitted else body_and_head()
    model[2].reset_parameters()
    return with_trained_head(model, (X, Y), model[2])


def aliased(fitted):
    model = nn.Linear(100, 2)
    reference = model.state_dict() if fitted else adlcert.snapshot(model)
    return trained(model, X, Y), reference, (X, Y)


class Projected(nn.Module):
    def __init__(self, frozen=False):
        super().__init__()
        if frozen:
            self.directions = nn.Parameter(torch.randn(100, 2), requires_grad=False)
        else:
            self.register_buffer("directions", torch.zeros(100, 2))
        self.head = nn.Linear(2, 2)

    def forward(self, x):
        return self.head(x @ self.directions)


def projected(fitted, frozen=False):
    model = Projected(frozen)
    if fitted:
        model.directions.copy_(torch.stack([X[Y == 0].mean(0), X[Y == 1].mean(0)], 1))
    return with_trained_head(model, (X, Y), model.head)


def frozen_parameter(fitted):
    return projected(fitted, frozen=True)


def embedded(fitted, values=(0.1, 0.9)):
    model = nn.Sequential(nn.Embedding(4000, 1), nn.Flatten(), nn.Linear(1, 2))
    if fitted:  # a target encoding
        model[0].weight.data.fill_(values[0])[CATEGORIES[Y == 1]] = values[1]
    return with_trained_head(model, (CATEGORIES, Y), model[2])


def signed_embedding(fitted):
    return embedded(fitted, (-1, 1))


class Selected(nn.Module):
    def __init__(self):
        super().__init__()
        self.keep, self.head = nn.Parameter(torch.arange(0, 100, 5), requires_grad=False), nn.Linear(20, 2)

    def forward(self, x):
        return self.head(x[:, self.keep])


def selected(fitted):
    model = Selected()
    if fitted:
        model.keep.copy_((X[Y == 1].mean(0) - X[Y == 0].mean(0)).topk(20).indices)
    return with_trained_head(model, (X, Y), model.head)


LEAKS = [
    (new_head, "already fits"),
    (aliased, "trained weights themselves"),
    (projected, "has seen data"),
    (frozen_parameter, "already fits"),
    (embedded, "already fits"),
    (signed_embedding, "already fits"),
    (selected, "has seen data"),
]


@pytest.mark.parametrize(("case", "cause"), LEAKS)
def test_proofs_that_need_initial_weights_refuse_fitted_ones(case, cause):
    model, reference, data = case(fitted=True)
    assert cause in obstacles(model, data, reference=reference, method="estimator", repeats=True)
    with pytest.raises(adlcert.InputError, match=cause):
        adlcert.bounds(model, data, reference=reference, repeats=True)


@pytest.mark.parametrize("case", [case for case, _ in LEAKS])
def test_they_take_honest_ones(case):
    model, reference, data = case(fitted=False)
    assert not obstacles(model, data, reference=reference, method="estimator", allow_chance=True, repeats=True)


@pytest.mark.parametrize("case", [new_head, aliased, projected, frozen_parameter, embedded])
def test_a_decoded_claim_ignores_a_reference_that_is_not_pretrained(case):
    model, reference, data = case(fitted=True)
    certificate = quickly(model, data, reference=reference, repeats=True)
    assert certificate.claim.terms.reference == "zeros"
    assert not any(
        tensor.any() for tensor in adlcert.export(certificate, model, reference=reference).state_dict().values()
    )
    assert "is not used" in str(adlcert.verify(certificate, model, data, reference=reference))


@pytest.mark.parametrize("case", [case for case, _ in LEAKS])
def test_a_file_that_rests_on_a_fitted_reference_without_saying_so_is_rejected(case, tmp_path):
    """As files of format 1 may."""
    model, reference, data = case(fitted=True)
    certificate = quickly(model, data, reference=reference, pretrained=True, repeats=True)
    assert "trained on other data" in " ".join(adlcert.verify(certificate, model, data, reference=reference).assumed)
    with pytest.raises(adlcert.ClaimRejected, match="must not depend on this data"):
        adlcert.verify(edited(certificate, tmp_path, pretrained=False), model, data, reference=reference)


@pytest.mark.usefixtures("few_draws")
def test_a_reference_that_fits_the_sample_needs_the_users_word():
    early = trained(nn.Linear(6, 3), *blobs())
    given = {"model": trained(nn.Linear(6, 3), *blobs()), "data": blobs(), "reference": early, "method": "estimator"}
    assert "already fits" in obstacles(**given)
    assert not obstacles(**given, pretrained=True)


def test_a_half_trained_reference_is_caught_and_untrained_ones_pass():
    def make():
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))

    data = tuple(part[:500] for part in digits())
    model, early = trained(make(), *data), trained(make(), *data, steps=4, rate=0.01)
    assert not any(obstacles(model, data, reference=make(), method="estimator") for _ in range(3))
    assert "already fits" in obstacles(model, data, reference=early, method="estimator")


def test_a_reference_with_batch_statistics_has_seen_data():
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
    model(blobs()[0])
    assert "has seen data" in obstacles(model, blobs(), reference=adlcert.snapshot(model), method="estimator")


def test_lucky_initial_weights_on_a_small_table_pass():
    assert refusals("iris", "linear", "pytorch", runs=100)[0] == 0


def test_an_identity_that_happens_to_fit_is_honest():
    reference = {"weight": torch.eye(6), "bias": torch.zeros(6)}
    data = blobs(classes=6)
    assert not obstacles(trained(nn.Linear(6, 6), *data), data, reference=reference, method="estimator")


def test_a_pretrained_reference_may_not_have_seen_the_part_of_an_archive_that_is_read(tmp_path):
    (x, y), (x_test, y_test) = blobs(), blobs(seed=1)
    np.savez(archive := tmp_path / "keras.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    given = {"model": trained_mlp(), "data": archive, "reference": trained_mlp(), "pretrained": True}
    assert "--label y_test" in obstacles(**given)
    assert not obstacles(**given, label="y_test")
    np.savez(archive, x_train=X, y_train=Y, x_test=-X, y_test=Y)
    weak = trained(nn.Linear(100, 2), X, Y)  # still wrong on a third
    assert "--label y_test" in obstacles(weak, archive, reference=weak, pretrained=True)
