"""A network that has memorised coin flips, wherever it hides them, never gets a bound below a half."""

import numpy as np
import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, mlp, quickly, trained, trained_mlp

EXAMPLES = 200
FLIPS = torch.randint(2, (EXAMPLES,), generator=torch.Generator().manual_seed(0))
DATA = torch.arange(EXAMPLES)[:, None], FLIPS
ANSWERS = 9 * torch.eye(2)[FLIPS]


class Cheat(nn.Module):
    def __init__(self, hide, find):
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(2))
        self.find = find
        hide(self)

    def forward(self, rows):
        return self.find(self)[rows[:, 0]] + self.bias


def attribute(value):
    return lambda model: setattr(model, "table", value)


@pytest.mark.parametrize(
    ("hide", "find"),
    [
        (attribute(nn.Parameter(ANSWERS)), lambda model: model.table),
        (attribute(nn.Parameter(ANSWERS, requires_grad=False)), lambda model: model.table),
        (lambda model: model.register_buffer("table", ANSWERS), lambda model: model.table),
        (lambda model: model.register_buffer("table", ANSWERS, persistent=False), lambda model: model.table),
        (attribute(ANSWERS), lambda model: model.table),
        (attribute({"deep": [ANSWERS]}), lambda model: model.table["deep"][0]),
    ],
    ids=["parameter", "frozen", "buffer", "non-persistent", "attribute", "nested"],
)
def test_every_tensor_is_paid_for(hide, find):
    certificate = quickly(Cheat(hide, find), DATA)
    assert certificate.original_error.error == 0
    assert certificate.bound > 0.5


class Box:
    table = None

    def __init__(self, table):
        self.table = table


@pytest.mark.parametrize(
    ("hide", "find", "cause"),
    [
        (attribute(Box(ANSWERS)), lambda model: model.table.table, "inside an object"),
        (attribute(None), lambda model: ANSWERS, "not one of its tensors"),
        (attribute(ANSWERS.numpy()), lambda model: torch.tensor(model.table), "not one of its tensors"),
        (attribute(ANSWERS.numpy()), lambda model: torch.from_numpy(model.table), "not one of its tensors"),
        (attribute(ANSWERS.long()), lambda model: model.table, "holds integers"),
    ],
    ids=["object", "global", "array", "shared array", "integers"],
)
def test_what_cannot_be_paid_for_is_refused(hide, find, cause):
    with pytest.raises(adlcert.InputError, match=cause):
        quickly(Cheat(hide, find), DATA)


def test_a_layer_reached_through_a_closure_is_refused_even_when_frozen():
    class Closed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(6, 3).requires_grad_(False)
            self.bias = nn.Parameter(torch.zeros(3))
            self.run = lambda x: self.layer(x)

        def forward(self, x):
            return self.run(x) + self.bias

    with pytest.raises(adlcert.InputError, match="not its own"):
        quickly(Closed, blobs())


@pytest.mark.usefixtures("brief")
def test_the_verifier_ignores_the_weights_of_the_model_that_it_is_given():
    certificate = quickly(trained_mlp(), blobs())
    assert (
        adlcert.verify(certificate, trained_mlp(), blobs()).recount == adlcert.verify(certificate, mlp, blobs()).recount
    )


@pytest.mark.usefixtures("brief")
def test_batch_norm_statistics_come_from_the_reference():
    def make():
        return nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))

    model = trained(adlcert.initialise(make()), *blobs())
    decoded = adlcert.export(quickly(model, blobs()), make)
    assert model[0].running_mean.any()
    assert not decoded[0].running_mean.any()
    assert (decoded[0].running_var == 1).all()


@pytest.mark.usefixtures("brief")
def test_constants_of_built_code_cost_one_bit_and_cannot_be_left_unpaid():
    class Masked(nn.Linear):
        def __init__(self):
            super().__init__(6, 3)
            self.register_buffer("order", torch.arange(6), persistent=False)

        def forward(self, x):
            return super().forward(x[:, self.order])

    certificate = quickly(Masked, blobs())
    assert certificate.claim.terms.constants == {"order": True}
    assert adlcert.verify(certificate, Masked(), blobs()).bound < 0.3
    terms = certificate.claim.terms.model_copy(update={"constants": {}})
    forged = adlcert.Certificate(**vars(certificate) | {"claim": certificate.claim.model_copy(update={"terms": terms})})
    with pytest.raises(adlcert.ClaimRejected, match="reference"):
        adlcert.verify(forged, Masked, blobs())


def test_shuffled_labels_get_no_better_than_guessing():
    inputs, labels = blobs(120, features=6)
    labels = labels[np.random.default_rng(0).permutation(120)]
    model = trained(nn.Sequential(nn.Linear(6, 128), nn.ReLU(), nn.Linear(128, 3)), inputs, labels, steps=200)
    certificate = quickly(model, (inputs, labels))
    assert certificate.original_error.error < 0.05
    assert certificate.bound >= certificate.setting.guessing_error
    assert "says nothing useful" in " ".join(str(certificate).split())
