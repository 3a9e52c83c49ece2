"""Reading modules as people write them. The layers are the network, or there is a reason."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from adlcert.norms import calls
from adlcert.norms.activations import NONLINEARITIES
from adlcert.norms.layers import run
from tests.norms.helpers import Forward, filled, jacobian, measured, randn, surveyed, top

IMAGES, ROWS = randn(6, 2, 6, 6), randn(6, 4)


def dense(function, **parts):
    return filled(Forward(function, a=nn.Linear(4, 4), b=nn.Linear(4, 3), **parts))


def convolutional(function, **parts):
    return filled(Forward(function, a=nn.Conv2d(2, 2, 3, padding=1), b=nn.Linear(2, 3), **parts))


def kinds(network):
    return [layer.kind for layer in network.layers]


def in_place_block(m, x):
    out = m.a(x).relu_()
    out += x
    return m.b(out)


READABLE = {
    "functional": (dense(lambda m, x: m.b(F.leaky_relu(m.a(x), 0.1))), "dense leaky_relu(0.1) dense"),
    "method": (dense(lambda m, x: m.b(m.a(x).clamp(min=0))), "dense relu dense"),
    "matmul": (dense(lambda m, x: m.b(torch.tanh(x @ m.a.weight.T + m.a.bias))), "dense tanh dense"),
    "addmm": (dense(lambda m, x: m.b(torch.addmm(m.a.bias, x, m.a.weight).tanh())), "dense tanh dense"),
    "addmm, scaled": (dense(lambda m, x: m.b.bias[None].addmm(mat1=x, mat2=m.b.weight.T, beta=2, alpha=-3)), "dense"),
    "cast": (dense(lambda m, x: m.b(x.view_as(x) - m.a.bias.to(x))), "dense"),
    "in place": (dense(in_place_block), "dense relu residual sum dense"),
    "reused": (dense(lambda m, x: m.b(m.a(m.a(x).relu()).relu())), "dense relu dense relu dense"),
    "scaled": (dense(lambda m, x: m.b(torch.erf(m.a((1 - x) / 3) / 2**0.5)) * 2), "dense erf dense"),
    "unused branch": (dense(lambda m, x: (m.b(x), m.a(x).argmax(1))[0]), "dense"),
    "dropout": (dense(lambda m, x: m.b(m.drop(m.a(x))), drop=nn.Dropout()), "dense dense"),
    "joined": (dense(lambda m, x: m.c(torch.cat([x, m.a(x)], 1)), c=nn.Linear(8, 2)), "dense concatenation dense"),
    "norm after relu": (dense(lambda m, x: m.b(m.n(m.a(x).relu())), n=nn.BatchNorm1d(4)), "dense relu dense"),
    "mean": (convolutional(lambda m, x: m.b(m.a(x).mean((2, 3)))), "convolution mean dense"),
    "view": (convolutional(lambda m, x: m.b(F.max_pool2d(x, 6).view(x.size(0), -1))), "max_pool2d dense"),
    "norm first": (
        convolutional(lambda m, x: m.b(m.a(m.n(x)).amax((2, 3))), n=nn.BatchNorm2d(2, affine=False)),
        "scaling convolution amax dense",
    ),
    "norm shared": (
        convolutional(lambda m, x: m.b((m.n(h := m.a(x)) + h)[:, :, 0, 0]), n=nn.BatchNorm2d(2)),
        "convolution scaling residual sum getitem dense",
    ),
    "each row": (
        convolutional(lambda m, x: m.b(x.permute(0, 2, 3, 1)).mean((1, 2))),
        "permute transpose convolution transpose mean",
    ),
}


@pytest.mark.parametrize("name", READABLE)
def test_the_layers_compute_what_the_module_computes(name):
    model, expected = READABLE[name]
    x = ROWS if isinstance(model.a, nn.Linear) else IMAGES
    network = measured(model, x)
    assert " ".join(kinds(network)) == expected
    fresh = 5 * randn(9, *x.shape[1:], seed=3)
    torch.testing.assert_close(run(network.trace.layers, fresh), model(fresh), rtol=1e-4, atol=1e-4)


def write_through_a_view(m, x):
    hidden = m.a(x)
    hidden.view(len(x), 2, 2).clamp_(max=1e9)
    return m.b(hidden)


def write_to_data(m, x):
    hidden = m.a(x)
    hidden.data.clamp_(max=1e9)
    return m.b(hidden)


UNREADABLE = {
    "layer 'n' (layer_norm)": dense(lambda m, x: m.b(m.n(x)), n=nn.LayerNorm(4)),
    "layer 'n' (batch_norm)": dense(lambda m, x: m.b(m.n(x)), n=nn.BatchNorm1d(4, track_running_stats=False)),
    "layer 'n' (prelu)": dense(lambda m, x: m.b(m.n(x)), n=nn.PReLU()),
    "layer 'mul' (mul)": dense(lambda m, x: m.b(m.a(x) * x)),
    "layer 'addmm' (addmm)": dense(lambda m, x: torch.addmm(x, x, m.a.weight)),
    "'addmm' (addmm) is outside": dense(lambda m, x: torch.addmm(m.a.bias.repeat(len(x), 1), x, m.a.weight)),
    "layer 'dropout' (dropout)": dense(lambda m, x: m.b(F.dropout(x))),
    "layer 'softmax' (softmax)": dense(lambda m, x: m.b(x.softmax(1))),
    "layer 'mean' (mean)": dense(lambda m, x: m.b(x + x.mean(0, keepdim=True))),
    "layer 'flip' (flip)": dense(lambda m, x: m.b(x.flip(0))),
    "layer 'half' (half)": dense(lambda m, x: m.b(x.half().float())),
    "layer 'pad' (pad)": dense(lambda m, x: m.b(F.pad(x[:, :3], (0, 1), value=1.0))),
    "layer 'softplus' (softplus)": dense(lambda m, x: m.b(F.softplus(x, threshold=2))),
    "uses `bool`": dense(lambda m, x: m.b(x if x.sum() < 1e9 else -x)),
    "uses `numpy`": dense(lambda m, x: m.b(x + torch.from_numpy(x.numpy()))),
    "uses `data`": dense(write_to_data),
    "another view": dense(write_through_a_view),
    "do not reproduce": dense(lambda m, x: m.b(x * len(x))),
    "do not reproduce the module's": dense(lambda m, x: m.b(x).softmax(0)),
    "reproduce the module's outputs": dense(lambda m, x: m.b(x + torch.randn(4))),
}


@pytest.mark.parametrize("reason", UNREADABLE)
def test_every_bound_gives_the_reason(reason):
    state = torch.get_rng_state()
    found = surveyed(UNREADABLE[reason], ROWS, torch.arange(6) % 3, input_norm=100)
    assert all(bound.value is None and reason in bound.reason for bound in found.values())
    assert torch.equal(state, torch.get_rng_state())


def test_layers_are_still_measured_around_one_that_is_not_covered():
    model = dense(lambda m, x: m.b(m.n(m.a(x))), n=nn.GroupNorm(2, 4))
    norms = {layer.name: norms.operator for layer, norms in measured(model, ROWS).norms.items()}
    assert norms == pytest.approx({"a": top(model.a.weight.data), "b": top(model.b.weight.data)}, rel=1e-3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_and_tokens_get_reasons():
    assert "TorchScript" in measured(torch.jit.script(nn.Linear(4, 3)), ROWS).trace.obstacle
    tokens = nn.Sequential(nn.Embedding(5, 4), nn.Flatten(), nn.Linear(8, 2))
    assert "real numbers" in measured(tokens, torch.ones(4, 2).long()).trace.obstacle


def test_hooks_and_overridden_forwards_are_part_of_the_network():
    class Amplified(nn.Linear):
        def forward(self, x):
            return F.linear(x, 3 * self.weight)

    layer = filled(Amplified(4, 3))
    layer.register_forward_hook(lambda _, __, output: 5 * output)
    layer.register_forward_pre_hook(lambda _, inputs: 2 * inputs[0])
    (norms,) = measured(layer, ROWS).norms.values()
    assert norms.operator == pytest.approx(30 * top(layer.weight.data), rel=1e-3)
    assert len(layer._forward_hooks) == len(layer._forward_pre_hooks) == 1


def test_batch_norm_is_folded_and_counts_as_learned():
    start = filled(nn.Sequential(nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3)))
    model = copy.deepcopy(start)
    model[1].running_var /= 9
    model[1].running_mean += 1
    (norms,) = measured(model, IMAGES, start).norms.values()
    assert norms.layer.folded == ("1",)
    assert norms.operator >= top(jacobian(model, (2, 6, 6)))
    assert norms.operator_distance >= top(jacobian(model, (2, 6, 6)) - jacobian(start, (2, 6, 6))) > 1
    shift = (model(torch.zeros(1, 2, 3, 3)) - start(torch.zeros(1, 2, 3, 3))).detach()
    assert norms.bias_distance == pytest.approx(float(shift.norm()), rel=1e-5)


def test_a_computed_weight_is_measured_and_a_reference_without_a_value_is_zero():
    layer = filled(nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)))
    network = measured(nn.Sequential(layer), ROWS)
    (norms,) = network.norms.values()
    assert [layer.name for layer in network.layers] == ["0"]
    assert norms.frobenius_distance == pytest.approx(float(layer.weight.data.norm()), rel=1e-6)


@pytest.mark.parametrize(
    ("function", "trained", "start"),
    [
        (lambda m, x: m.b(F.leaky_relu(m.a(x), float(m.state))), 0.3, 0.1),
        (lambda m, x: m.b(x[:, m.state]), [3, 1, 2, 0], [0, 1, 2, 3]),
        (lambda m, x: m.b(m.a(x) if m.state else x), True, False),
    ],
)
def test_nothing_but_weights_may_be_learned(function, trained, start):
    model, reference = dense(function, state=torch.tensor(trained)), dense(function, state=torch.tensor(start))
    assert "more than its weights was learned" in measured(model, ROWS, reference).trace.obstacle
    assert measured(model, ROWS, model).trace.obstacle is None


def test_a_misread_layer_is_caught(monkeypatch):
    monkeypatch.setitem(calls._AFFINE, "linear", lambda x, weight, bias: calls._linear(x, 0.99 * weight, bias))
    assert "do not reproduce" in measured(dense(lambda m, x: m.b(x)), ROWS).trace.obstacle


def test_the_bounds_are_about_the_logits():
    for ending in nn.Softmax(1), nn.LogSoftmax(1):
        assert kinds(measured(nn.Sequential(nn.Linear(4, 3), ending), ROWS)) == ["dense"]
    assert kinds(measured(nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()), ROWS, probabilities=True)) == ["dense"]
    flipped = Forward(lambda m, x: 1 - m.a(x).sigmoid(), a=nn.Linear(4, 1))
    assert "not the sigmoid of a logit" in measured(flipped, ROWS, probabilities=True).trace.obstacle


SETTINGS = {"clamp": [(0.5, 2.0)], "clamp_min": [(0,)], "clip": [(None, -1.0)], "leaky_relu": [(0.2,), (-3.0,)]}
SETTINGS |= {"gelu": [(), ("tanh",)], "softplus": [(), (0.5,)], "elu": [(), (2.0,)]}


@pytest.mark.parametrize("name", NONLINEARITIES)
def test_each_activations_constants_match_a_scan(name):
    x = torch.linspace(-12, 12, 48_001, dtype=torch.float64)
    for arguments in SETTINGS.get(name, [()]):
        shape = NONLINEARITIES[name](*arguments)
        slopes = shape.apply(x).diff() / x.diff()
        assert 0.997 * shape.slope <= slopes.abs().max() <= shape.slope + 1e-9
        assert shape.at_zero == pytest.approx(abs(float(shape.apply(x[24_000]))), abs=1e-9)
        kinks = int((slopes.diff().abs() > 1e-7).sum())
        assert kinks == shape.pieces - 1 if shape.pieces else kinks > 100
