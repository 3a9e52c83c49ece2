"""Which of a model's outputs is its answer, and what it may do on the way there."""

import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, quickly, trained
from tests.soundness.common import obstacles

pytestmark = pytest.mark.usefixtures("no_search", "brief")
X, Y = DATA = blobs()


def train(model, data=DATA, **options):
    return adlcert.train(model, data, effort="quick", epochs=2, **options)


class Staged(nn.Module):
    def __init__(self, finish, width=8):
        super().__init__()
        self.body, self.head, self.finish, self.kept = nn.Linear(6, width), nn.Linear(width, 3), finish, None

    def forward(self, x):
        return self.finish(self, features := self.body(x), self.head(features))


@pytest.mark.parametrize("width", [3, 8])
def test_features_are_not_taken_for_scores(width):
    with pytest.raises(adlcert.InputError, match="several tensors"):
        train(lambda: Staged(lambda _, features, scores: (features, scores), width))
    assert not obstacles(lambda: Staged(lambda _, z, scores: (scores, z, scores.softmax(1), z.mean(1)), width), DATA)


def keeping(model, features, scores):
    model.kept = features.softmax(1)
    return scores


def remembering(model, features, scores):
    model.kept = features.mean() if model.kept is None else 0.999999 * model.kept + 1e-6
    return scores + 0 * model.kept


def test_a_tensor_may_be_kept_if_it_is_never_read(tmp_path):
    certificate = train(lambda: Staged(keeping), save=tmp_path / "w.safetensors")
    adlcert.verify(certificate, lambda: Staged(keeping), DATA, weights=tmp_path / "w.safetensors")
    assert "changes its own tensor kept" in obstacles(lambda: Staged(remembering), DATA)


FORMS = {
    "tuple": lambda rule, x: (x.sum(1), rule(x)),
    "dict": lambda rule, x: {"label": rule(x)},
    "loader": lambda rule, loader: torch.cat([rule(x) for x, _ in loader]),
    "one example": lambda rule, x: int(rule(x[None])),
}


def predicting(form, threshold):
    class Predicting(nn.Linear):
        def predict(self, x):
            return form(lambda x: (self(x) - threshold * torch.eye(3)[0]).argmax(1), x)

    return Predicting(6, 3)


@pytest.mark.parametrize("form", FORMS)
def test_predict_is_checked_in_its_plain_forms(form):
    assert "`predict` does" in obstacles(trained(predicting(FORMS[form], 3), X, Y), DATA, unlabeled=blobs(seed=1)[0])
    assert "`predict`" not in " ".join(train(lambda: predicting(FORMS[form], 0)).claim.assumptions)


@pytest.mark.parametrize("command", [train, lambda *given: quickly(*given, allow_chance=True)])
def test_a_predict_that_was_not_checked_is_not_covered(command):
    def make():
        return predicting(lambda rule, path: rule(torch.load(path + ".pt")), 3)

    certificate = command(make, DATA)
    assert "`predict` was not checked" in " ".join(certificate.claim.assumptions)
    assert "not checked" in " ".join(str(adlcert.verify(certificate, make, DATA)).split())


@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_train_refuses_spectral_norm_by_its_name(wrap):
    for model in (lambda: wrap(nn.Linear(6, 3)), wrap(nn.Linear(6, 3))):
        with pytest.raises(adlcert.InputError, match="`spectral_norm`"):
            train(model)
