"""The form is read from operations: what is accepted equals the module, and what merely resembles it is refused."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from adlcert.certificate.network import Network
from adlcert.certificate.proofs.estimator.measure import FormReader
from adlcert.certificate.proofs.estimator.symbols import FormError
from adlcert.certificate.reference import zero_reference
from adlcert.inputs.models.architecture import own_state
from adlcert.methods.estimator.search import moved
from tests.estimator.common import filled

X = torch.randn(7, 6, generator=torch.Generator().manual_seed(1))


class Written(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.a, self.b, self.one = nn.Linear(6, 5), nn.Linear(5, 3), nn.Linear(5, 1)
        self.gain, self.formula = nn.Parameter(torch.zeros(6)), formula

    def forward(self, x):
        return self.formula(self, x)


def reading(formula, probabilities=False, frozen=()):
    model = filled(Written(formula))
    weights = own_state(model)
    reference = zero_reference(model) | {name: weights[name] for name in weights if name.startswith(frozen)}
    return model, FormReader(Network(model, probabilities), moved(weights, reference), weights, reference)


SERVED = {
    "linear": (1, lambda m, x: m.a(x)),
    "two linear layers": (1, lambda m, x: m.b(m.a(x))),
    "by hand": (1, lambda m, x: x @ m.a.weight.T + m.a.bias),
    "a fitted scaler": (1, lambda m, x: m.a(x * m.gain.exp() - m.gain)),
    "fixed features": (1, lambda m, x: m.a(x.relu() ** 2 / x.norm(dim=1, keepdim=True))),
    "a frozen path beside it": (1, lambda m, x: m.b(x[:, :5].sin() + m.a(x))),
    "erf": (2, lambda m, x: m.b(torch.erf(m.a(x) / math.sqrt(2)))),
    "a tensor for the root": (2, lambda m, x: m.b(torch.special.erf(m.a(x) / torch.sqrt(torch.tensor(2.0))))),
    "another slope": (2, lambda m, x: m.b((-3 * m.a(x)).erf())),
    "the normal distribution function": (2, lambda m, x: m.b(0.5 * (1 + torch.erf(m.a(x) * 0.7071)))),
    "dropout": (2, lambda m, x: m.b(F.dropout(m.a(x).erf(), training=m.training))),
    "one output": (2, lambda m, x: m.one(m.a(x).erf()).squeeze()),
    "the last token": (1, lambda m, x: m.a(torch.stack([x, 2 * x], 1))[torch.arange(len(x)), (x[:, 0] > 0).long()]),
}


@pytest.mark.parametrize("rows", [1, 5, 7])
@pytest.mark.parametrize("name", SERVED)
def test_the_form_equals_the_module(name, rows):
    depth, formula = SERVED[name]
    model, read = reading(formula)
    form, _ = read(X[:rows], rows)
    assert len(form.layers) == depth
    assert torch.allclose(form.outputs().float(), model(X[:rows]).reshape(rows, -1), atol=1e-4)


@pytest.mark.parametrize(
    ("formula", "probabilities"),
    [
        (lambda m, x: m.b(m.a(x)).softmax(1), True),
        (lambda m, x: m.b(m.a(x)).log_softmax(-1), False),
        (lambda m, x: m.one(m.a(x)).sigmoid().view(-1), True),
    ],
)
def test_a_final_softmax_or_sigmoid_keeps_the_prediction(formula, probabilities):
    model, read = reading(formula, probabilities)
    outputs = read(X, 7)[0].outputs()
    predicted = outputs.argmax(1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0).long()
    assert predicted.equal(Network(model, probabilities).scores(X).argmax(1))


def overwritten(m, x):
    z = m.a(x)
    z[:, 0] = 0
    return z


REFUSED = {
    "relu": lambda m, x: m.b(m.a(x).relu()),
    "a close imitation of erf": lambda m, x: m.b(torch.tanh(0.85 * m.a(x))),
    "a clamp that no example reaches": lambda m, x: m.a(x).clamp(max=1e9),
    "a branch that no example takes": lambda m, x: m.a(x) if m.a(x).max() < 1e9 else -m.a(x),
    "a weight read as a number": lambda m, x: m.a(x * m.gain.tolist()[0]),
    "a weight read through NumPy": lambda m, x: m.a(x * float(m.gain.detach().numpy()[0])),
    "two erf layers": lambda m, x: m.b(m.a(x).erf()).erf(),
    "a skip connection": lambda m, x: m.b(m.a(x).erf() + m.a(x)),
    "a square": lambda m, x: m.a(x) * m.a(x),
    "a gate": lambda m, x: m.a(x) * x[:, :1],
    "an input added after erf": lambda m, x: m.a(x).erf() + x[:, :5],
    "a reciprocal": lambda m, x: torch.ones(5) / m.a(x),
    "a scaled sum": lambda m, x: torch.add(m.a(x), m.a.bias, alpha=2),
    "a write in place": overwritten,
    "a softmax over the batch": lambda m, x: m.a(x).log_softmax(0),
    "a softmax in the middle": lambda m, x: m.b(m.a(x).softmax(1)),
    "mixed examples": lambda m, x: m.a(x).T.reshape(len(x), -1),
    "no trained tensor": lambda m, x: x,
}


@pytest.mark.parametrize("name", REFUSED)
def test_other_operations_are_refused(name):
    with pytest.raises(FormError):
        reading(REFUSED[name])[1](X, 7)


def test_a_sigmoid_on_several_outputs_is_refused():
    with pytest.raises(FormError, match="sigmoid"):
        reading(lambda m, x: m.a(x).sigmoid(), probabilities=True)[1](X, 7)


def test_a_frozen_body_gives_the_features_and_a_frozen_last_layer_is_read():
    model, read = reading(lambda m, x: m.b(m.a(x).relu()), frozen="a.")
    assert torch.allclose(read(X, 7)[0].features.float(), model.a(X).relu())
    model, read = reading(SERVED["erf"][1], frozen="b.")
    form, reference = read(X, 7)
    assert form.layers[1].weight.equal(reference[1].weight)
    assert torch.allclose(form.outputs().float(), model(X), atol=1e-4)


def test_layers_that_depend_on_the_batch_are_refused():
    _, read = reading(lambda m, x: m.a(x) * (2 if x[0, 0] > 0 else 1))
    read(X.abs(), 7)
    with pytest.raises(FormError, match="one batch to the next"):
        read(-X.abs(), 7)


def test_a_tensor_without_noise_must_equal_the_reference():
    model = filled(nn.Linear(6, 3))
    with pytest.raises(FormError, match="bias gets no noise"):
        FormReader(Network(model), ["weight"], own_state(model), zero_reference(model))
