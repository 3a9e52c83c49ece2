"""A claim about the user's model is about what they run, one input at a time, and a test set can refute it."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import adlcert
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, write
from tests.common import blobs, mlp, quickly, trained, trained_mlp
from tests.soundness.common import edited, obstacles

pytestmark = pytest.mark.usefixtures("no_search")
X, Y = DATA = blobs()
FRESH = blobs(seed=1)[0]


class Thresholded(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.threshold = 0.0

    def forward(self, x):
        return super().forward(x) - self.threshold * torch.eye(3)[0]


def test_a_tuned_threshold_is_not_lost_on_the_way_to_the_count():
    model = trained(Thresholded(), X, Y)
    certificate = quickly(Thresholded, DATA, weights=model, unlabeled=FRESH)
    model.threshold = 2.0
    assert "other scores than your model" in obstacles(Thresholded, DATA, weights=model, unlabeled=FRESH)
    with pytest.raises(adlcert.ClaimRejected, match="other scores than your model"):
        adlcert.verify(certificate, Thresholded, DATA, weights=model, unlabeled=FRESH)


class Adapted(nn.Linear):
    """`eval()` may add the adapter to the weights, and remember that in a Python flag."""

    def __init__(self, merges):
        super().__init__(6, 3)
        self.adapter, self.merges, self.merged = nn.Parameter(torch.zeros(3, 6)), merges, False

    def train(self, mode=True):
        if self.merges and mode == self.merged:
            self.weight.data += (-1 if mode else 1) * self.adapter.data
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.adapter.T)


@pytest.mark.parametrize("merges", [True, False])
def test_an_adapter_that_eval_merges_is_noticed(merges):
    weights = trained(Adapted(merges), X, Y).state_dict()
    found = obstacles(lambda: Adapted(merges), DATA, weights=weights, unlabeled=FRESH, allow_chance=True)
    assert "`eval()` merges" in found if merges else not found


RULES = {
    "numbers": (lambda scores: scores.argmax(1), True),
    "from one": (lambda scores: scores.argmax(1).numpy() + 1, True),
    "names": (lambda scores: [("cat", "dog", "eel")[number] for number in scores.argmax(1)], True),
    "probabilities": (lambda scores: scores.softmax(1), True),
    "threshold": (lambda scores: (scores - 3 * torch.eye(3)[0]).argmax(1), False),
    "named threshold": (
        lambda scores: np.array(["cat", "dog", "eel"])[(scores - 3 * torch.eye(3)[0]).argmax(1)],
        False,
    ),
    "swapped": (lambda scores: 2 - scores.argmax(1), False),
    "abstains": (lambda scores: scores.argmax(1).where(scores.softmax(1).amax(1) > 0.8, -1), False),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("convert", [torch.as_tensor, torch.from_numpy])
def test_a_modules_predict_must_pick_the_highest_score(rule, convert):
    answer, honest = RULES[rule]

    class Predicting(nn.Linear):
        def predict(self, x):
            return answer(self(convert(x)))

    found = obstacles(trained(Predicting(6, 3), X, Y), DATA, unlabeled=FRESH)
    assert not found if honest else "`predict`" in found


def test_so_must_an_estimators():
    class Cautious(LogisticRegression):
        def predict(self, inputs):
            return (self.predict_proba(inputs) * [0.01, 1, 1]).argmax(1)

    assert "`predict`" in obstacles(Cautious().fit(X, Y), DATA, method="estimator")
    assert not obstacles(LogisticRegression().fit(X, Y), DATA, method="estimator")


class Pooling(nn.Linear):
    def __init__(self, pool, finish):
        super().__init__(6, 3)
        self.pool, self.finish = pool, finish

    def forward(self, x):
        return self.finish(super().forward(x + self.pool(x)))


FINISHES = {
    "masked class": lambda scores: nn.functional.pad(scores, (0, 1), value=-1e9),
    "offset": lambda scores: scores + 2**16,
    "large": lambda scores: scores * 1e5,
}


@pytest.mark.parametrize("finish", FINISHES.values(), ids=FINISHES)
def test_large_scores_do_not_hide_a_look_at_the_batch(finish):
    assert "rest of the batch" in obstacles(lambda: Pooling(lambda x: x.mean(0), finish), DATA)
    assert not obstacles(lambda: Pooling(lambda x: 0, finish), DATA)


def when_alike(x):
    """Nothing, unless the batch has several distinct rows and is nearly all of one class."""
    return x.mean(0) if len(x.unique(dim=0)) > 16 and x.mean(0).max() > 2.5 else 0


def test_a_look_at_the_batch_that_shows_only_among_one_class_is_caught():
    assert "rest of the batch" in obstacles(lambda: Pooling(when_alike, torch.clone), DATA)


def test_the_order_of_a_file_carries_no_labels_past_the_spot_check(monkeypatch):
    monkeypatch.setattr("adlcert.certificate.guards.all.impure", lambda *_: ())
    labels = torch.arange(2048) // 1024
    inputs = torch.randn(2048, 6) + 0.3 * torch.eye(3, 6)[labels]
    reference = {"weight": torch.eye(3, 6), "bias": torch.tensor([0, 0, -9.0])}
    model = Pooling(lambda x: x.mean(0) - x, torch.clone)  # in the file's order, it makes hardly a mistake
    assert quickly(model, (inputs, labels), reference=reference, pretrained=True, allow_chance=True).bound > 0.4


def test_a_forged_message_cannot_hide_it_behind_an_offset(monkeypatch):
    def make():
        return Pooling(lambda x: x.mean(0) / 50, torch.clone)

    parts = {"weight": Part(Anchor.IDENTITY), "bias": Part(Anchor.IDENTITY, 64)}  # 65,536 is added to every score
    with monkeypatch.context() as forging:
        forging.setattr("adlcert.certificate.guards.all.impure", lambda *_: ())
        forging.setattr(
            "adlcert.methods.decoded.method.find_message",
            lambda problem, *_: write(Description(parts), problem.reference),
        )
        forged = quickly(make, data := (X + 9 * torch.eye(3, 6)[Y], Y))  # no batch changes the count
    with pytest.raises(adlcert.ClaimRejected, match="rest of the batch"):
        adlcert.verify(forged, make, data)


def test_a_test_set_that_refutes_the_claim_stops_it():
    given, (x, y) = {"reference": trained_mlp(), "pretrained": True}, blobs(seed=1)
    assert quickly(mlp, DATA, test=(x, y), **given).bound < 0.15
    with pytest.raises(adlcert.InputError, match="refutes"):
        quickly(mlp, DATA, test=(x, y.where(torch.arange(len(y)) % 4 > 0, 0)), **given)


def test_repeats_cannot_be_edited_out_of_the_file(tmp_path):
    data = X[:40].repeat(10, 1), Y[:40].repeat(10)
    certificate = quickly(mlp, data, repeats=True)
    assert "repeat" in str(adlcert.verify(edited(certificate, tmp_path), mlp, data))
    with pytest.raises(adlcert.ClaimRejected, match="--repeats"):
        adlcert.verify(edited(certificate, tmp_path, repeats=False), mlp, data)
