"""Each slip is refused before the search, with its cause; its honest twin is not."""

import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, quickly, trained, trained_mlp
from tests.soundness.common import obstacles

X, Y = blobs()


class Wrapped(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.layer, self.change = nn.Linear(6, 3), change
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return self.change(self, self.layer(x))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _, h: h - h.mean(0), "rest of the batch"),
        (lambda _, h: h.cumsum(0), "rest of the batch"),
        (lambda _, h: nn.functional.batch_norm(h, None, None, training=True), "rest of the batch"),
        (lambda _, h: nn.functional.dropout(h), "chance"),
        (lambda _, h: h + 0.1 * torch.randn_like(h), "chance"),
        (lambda model, h: h + 0 * model.calls.add_(1), "changes its own tensor"),
    ],
)
def test_a_network_must_be_a_function_of_one_input(change, cause):
    assert cause in obstacles(lambda: Wrapped(change), (X, Y))


@pytest.mark.usefixtures("brief")
def test_the_verifier_also_refuses_a_network_that_reads_the_batch():
    certificate = quickly(lambda: Wrapped(lambda _, h: h), (X, Y))
    sharpened = Wrapped(lambda _, h: h * len(h))  # the same predictions, so only the guard can object
    with pytest.raises(adlcert.ClaimRejected, match="rest of the batch"):
        adlcert.verify(certificate, sharpened, (X, Y))


def test_a_model_no_better_than_chance_stops_unless_allowed():
    assert "--preprocess" in obstacles(trained_mlp(), (X, (Y + 1) % 3))
    assert not obstacles(trained_mlp(), (X, (Y + 1) % 3), allow_chance=True)


@pytest.mark.usefixtures("few_draws")
def test_all_obstacles_come_at_once():
    model = trained(nn.Linear(6, 3), X, Y)
    repeated = torch.cat([X, X[:40]]), torch.cat([Y, Y[:40]])
    with pytest.raises(adlcert.InputError, match=r"(?s)3 things.*already fits.*repeats.*also in"):
        quickly(model, repeated, reference=trained(nn.Linear(6, 3), X, Y), test=(X, Y), method="estimator")
