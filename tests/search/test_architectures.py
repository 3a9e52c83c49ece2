"""Every kind of layer gets a useful certificate, which verifies and exports."""

from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import adlcert
from adlcert.methods.decoded.journal import Journal
from adlcert.methods.decoded.search import find_message
from tests.common import blobs, mlp, quickly, trained
from tests.search.test_parts import problem_for

pytestmark = pytest.mark.usefixtures("brief")
X, Y = blobs(600)
TOKENS = torch.where(
    torch.rand(600, 12, generator=torch.Generator().manual_seed(0)) < 0.5,
    Y[:, None],
    torch.randint(6, (600, 12), generator=torch.Generator().manual_seed(1)),
)
UNITS = torch.tensor([1e3, 1e-2, 30, 1, 1, 1e2])


def around(*middle):
    return lambda: nn.Sequential(nn.Linear(6, 6), *(make() for make in middle), nn.ReLU(), nn.Linear(6, 3))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.out = nn.Embedding(6, 4), nn.LSTM(4, 4, batch_first=True), nn.Linear(4, 3)

    def forward(self, tokens):
        return self.out(self.lstm(self.embed(tokens))[0].mean(1))


class Attentive(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(6, 4), nn.Linear(4, 3)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, input_ids, attention_mask):
        return self.out(self.block(self.embed(input_ids), src_key_padding_mask=attention_mask == 0).mean(1))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(2, 1)
        self.second.weight = self.first.weight
        self.temperature = nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        return self.second(self.first(x).tanh())[:, :3] * self.temperature


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv2d(2, 4, (1, 3), padding=(0, 1)), nn.Linear(12, 3)

    def forward(self, x):
        return self.out(self.conv(x.view(-1, 2, 1, 3)).view(len(x), -1))


class Scaled(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.register_buffer("deviation", torch.ones(6))

    def forward(self, x):
        if self.training:
            self.deviation.copy_(x.std(0))
        return super().forward(x / self.deviation)


def frozen_first():
    model = around()()
    model[0].requires_grad_(False)
    return model


CASES = {
    "batch norm": (around(lambda: nn.BatchNorm1d(6)), X),
    "batch norm without affine": (around(lambda: nn.BatchNorm1d(6, affine=False)), X),
    "layer norm and dropout": (around(lambda: nn.LayerNorm(6), nn.Dropout), X),
    "group norm": (around(lambda: nn.GroupNorm(1, 6)), X),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)), X),
    "old weight norm": (lambda: nn.utils.weight_norm(nn.Linear(6, 3)), X),
    "lazy": (lambda: nn.LazyLinear(3), X),
    "frozen": (frozen_first, X),
    "tied, unused and scalar": (Tied, X),
    "view of a convolution": (Viewing, X),
    "one-dimensional convolution": (
        lambda: nn.Sequential(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 3, 6), nn.Flatten()),
        X,
    ),
    "fitted buffer": (Scaled, X * UNITS),
    "lstm": (Recurrent, TOKENS),
    "attention": (Attentive, {"input_ids": TOKENS, "attention_mask": torch.ones_like(TOKENS)}),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm.*is deprecated")
@pytest.mark.parametrize("case", CASES)
def test_certified_verified_and_exported(case, tmp_path):
    make, inputs = CASES[case]
    torch.manual_seed(0)
    certificate = quickly(trained(make(), inputs, Y), (inputs, Y))
    assert certificate.bound < 0.5 < certificate.setting.guessing_error
    assert adlcert.verify(certificate, make, (inputs, Y)).recount.mistakes <= certificate.mistakes

    fresh = make().eval()
    run = (lambda: fresh(**inputs)) if isinstance(inputs, dict) else lambda: fresh(inputs)
    run()  # shapes the lazy layer
    adlcert.export(certificate, fresh, out=tmp_path / "decoded.safetensors")
    fresh.load_state_dict(load_file(tmp_path / "decoded.safetensors"))
    assert certificate.mistakes - 3 <= int((run().argmax(1) != Y).sum()) <= certificate.mistakes


@cache
def with_logits(classes):
    return quickly(lambda: nn.Linear(6, classes), blobs(600, classes=classes))


@pytest.mark.parametrize(
    ("outputs", "ending"), [(3, nn.Softmax(1)), (3, nn.LogSoftmax(1)), (1, nn.Sigmoid()), (1, nn.Flatten(0))], ids=str
)
@pytest.mark.full_effort
def test_other_outputs_certify_as_well_as_logits(outputs, ending):
    data = blobs(600, classes=(classes := max(2, outputs)))
    assert quickly(lambda: nn.Sequential(nn.Linear(6, outputs), ending), data).bound < with_logits(classes).bound + 0.03


@pytest.mark.full_effort
def test_a_scikit_learn_pipeline_pays_for_its_scaler():
    data = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(*data)
    certificate = quickly(pipeline, data)
    assert np.isclose(certificate.original_error.error, 1 - pipeline.score(*data))
    assert adlcert.verify(certificate, pipeline, data).bound < certificate.setting.guessing_error


@pytest.mark.parametrize("reference", [None, "builtin"])
@pytest.mark.full_effort
def test_a_lone_layer_minds_neither_the_mean_nor_the_size_of_its_features(reference):
    def lone():
        return nn.Sequential(nn.Flatten(), nn.Linear(6, 3))

    inputs, labels = blobs(3000)
    plain = quickly(lone, (inputs, labels), reference=reference)
    for size in 0.01, 100:
        assert quickly(lone, (size * (inputs + 8), labels), reference=reference).bound < plain.bound + 0.025


@pytest.mark.parametrize("reference", [None, "builtin"])
@pytest.mark.parametrize("make", [lambda: nn.Linear(6, 3), mlp], ids=["linear", "hidden layer"])
def test_a_fresh_start_suits_inputs_in_the_thousands(make, reference):
    assert quickly(make, (1000 * X, Y), reference=reference).bound < 0.35


class Tempered(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.temperature = nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        return super().forward(x) / self.temperature


def test_a_divisor_does_not_start_from_zero():
    assert quickly(Tempered, (X, Y)).bound < 0.35


def test_scores_that_are_never_finite_are_refused():
    class Hopeless(nn.Linear):
        def forward(self, x):
            return super().forward(x) / (self.bias - self.bias)

    problem = problem_for(Hopeless(6, 3), X[:40], Y[:40])
    with pytest.raises(adlcert.InputError, match="NaN or infinite"):
        find_message(problem, None, "all", "quick", Journal(), lambda *_: None)


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_embeddings_may_be_sparse_but_have_no_max_norm(kind, monkeypatch):
    def make(**options):
        return lambda: nn.Sequential(kind(6, 3, **options), nn.Flatten(), nn.LazyLinear(3))

    assert quickly(make(sparse=True), (TOKENS, Y)).bound < 0.5
    monkeypatch.delattr("adlcert.methods.decoded.search.plan_groups")
    with pytest.raises(adlcert.InputError, match="max_norm"):
        quickly(make(max_norm=100), (TOKENS, Y))
