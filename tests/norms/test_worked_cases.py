"""Each bound against its formula, worked here from explicit matrices and with none of the package's code."""

from math import ceil, e, log, log2, prod, sqrt

import numpy as np
import pytest
import torch
from torch import nn

from tests.norms.helpers import filled, jacobian, randn, surveyed, top

N, DELTA, B = 60, 0.03, 9.0
TOLERANCE = 2.0**-9
norm = np.linalg.norm


class Worked:
    """A network, its reference and a sample, as NumPy arrays. `shapes` are those of the inputs of its layers."""

    def __init__(self, build, shapes):
        self.model, start = filled(build(), seed=1, scale=0.9), filled(build(), seed=2, scale=0.3)
        x = randn(N, *shapes[0])
        scores = self.model(x).detach()
        scores = scores if scores.shape[1] > 1 else torch.cat([0 * scores, scores], 1)
        y = scores.argmax(1)
        y[:3] = (y[:3] + 1) % scores.shape[1]
        self.found = surveyed(self.model, x, y, start, input_norm=B, delta=DELTA)
        self.X = x.flatten(1).double().numpy()
        self.margins = np.array([row[c] - np.delete(row, c).max() for row, c in zip(scores.double().numpy(), y)])  # noqa: B905
        self.margins -= TOLERANCE
        self.chance = 1 - max(np.bincount(y)) / N
        self.layers, self.starts = ([part for part in net if hasattr(part, "weight")] for net in (self.model, start))
        self.W, self.b = self._matrices(self.layers, shapes)
        self.W0, self.b0 = self._matrices(self.starts, shapes)

    @staticmethod
    def _matrices(layers, shapes):
        pairs = list(zip(layers, shapes, strict=True))
        biases = [layer(torch.zeros(1, *shape)).detach().flatten().double().numpy() for layer, shape in pairs]
        return [jacobian(layer, shape).numpy() for layer, shape in pairs], biases

    def check(self, name, gap):
        """`gap(γ, the price of γ)`, minimised over the margins at which the loss is below guessing."""
        losses = {j: np.mean(self.margins <= 1.05**j) for j in range(-200, 200)}
        best = min(loss + gap(1.05**j, price(j)) for j, loss in losses.items() if loss < self.chance)
        assert best <= self.found[name].value <= best * (1 + 1e-5)

    def check_star(self, name, rademacher, union):
        self.check(name, lambda g, u: 2 * rademacher(g) + 3 * sqrt((log(1 / DELTA) + union + u) / (2 * N)))


def price(j):
    return log(1.5 * (abs(j) + 1) * (abs(j) + 2))


def rounded(values):
    powers = [ceil(log(value) / log(1.05)) for value in values]
    return [1.05**j for j in powers], sum(map(price, powers))


def with_unit(matrices, biases):
    joined = [np.column_stack(pair) for pair in zip(matrices, biases, strict=True)]
    return [np.vstack([m, np.eye(m.shape[1])[-1]]) for m in joined[:-1]] + joined[-1:]


def mlp(*widths, activation=nn.ReLU, bias=True):
    def build():
        steps = [step for i in range(len(widths) - 1) for step in (nn.Linear(*widths[i : i + 2], bias), activation())]
        return nn.Sequential(*steps[:-1])

    return Worked(build, [(width,) for width in widths[:-1]])


@pytest.fixture(scope="module")
def plain():
    return mlp(3, 5, 4, 3, bias=False)


@pytest.fixture(scope="module")
def biased():
    return mlp(3, 5, 3)


@pytest.fixture(scope="module")
def convolutional():
    """Its windows do not overlap, so the certified operator norms are the true ones."""

    def build():
        first = nn.Conv2d(2, 3, 2, stride=2, bias=False)
        return nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2, 1), nn.Flatten(), nn.Linear(6, 3, bias=False))

    return Worked(build, [(2, 4, 6), (6,)])


def counted(stages):
    nats = sum(log(2) + p * log(2 * e * i * max(p, N * tests) / p) for i, p, tests in stages)
    return sqrt(2 * nats / N) + sqrt(log(1 / DELTA) / (2 * N))


def test_parameter_count(biased, convolutional):
    for case, stages in (biased, [(1, 20, 5), (2, 38, 2)]), (convolutional, [(1, 24, 18), (1, 24, 36), (2, 42, 2)]):
        assert case.found["parameter_count"].value == pytest.approx(np.mean(case.margins <= 0) + counted(stages))


@pytest.mark.parametrize(("name", "pooling", "w"), [("plain", 1, 5), ("convolutional", 2, 48)])
def test_bartlett_foster_telgarsky_as_published(name, pooling, w, request):
    c = request.getfixturevalue(name)
    s, u1 = rounded(map(top, c.W))
    b, u2 = rounded(norm(w - w0, axis=1).sum() for w, w0 in zip(c.W, c.W0, strict=True))
    T = norm(c.X) * pooling * prod(s) * sum((bi / si) ** (2 / 3) for bi, si in zip(b, s, strict=True)) ** 1.5
    c.check_star(
        "bartlett_foster_telgarsky", lambda g: (8 / N + 48 * log(N) * sqrt(log(2 * w**2)) * T / (g * N)) / 2, u1 + u2
    )


def test_bartlett_foster_telgarsky_with_biases_and_sigmoids():
    c = mlp(3, 5, 2, activation=nn.Sigmoid)
    (s1, s2), u1 = rounded(map(top, c.W))
    (b1, b2), u2 = rounded(norm(np.column_stack([c.W[i] - c.W0[i], c.b[i] - c.b0[i]]), axis=1).sum() for i in (0, 1))
    (bias, _), u3 = rounded(map(norm, c.b))
    D0 = norm(c.X)
    D1 = (s1 * D0 + sqrt(N) * bias) / 4 + sqrt(N) * sqrt(5) / 2
    T = ((b1 * sqrt(D0**2 + N) / 4 * s2) ** (2 / 3) + (b2 * sqrt(D1**2 + N)) ** (2 / 3)) ** 1.5
    c.check_star(
        "bartlett_foster_telgarsky", lambda g: 4 / N + 24 * log(N) * sqrt(log(2 * 6**2)) * T / (g * N), u1 + u2 + u3
    )


@pytest.mark.parametrize("name", ["plain", "biased"])
def test_frobenius_and_path_bounds(name, request):
    c = request.getfixturevalue(name)
    W, X = (with_unit(c.W, c.b), np.column_stack([c.X, np.ones(N)])) if name == "biased" else (c.W, c.X)
    L, d, C = len(W), X.shape[1], norm(X, axis=0).max()
    frobenius = rounded(norm(row) * prod(map(norm, W[:-1])) for row in W[-1])
    path = rounded(np.linalg.multi_dot([abs(m) for m in reversed(W)]).sum(axis=1))
    for bound, (each, union), factor in [
        ("neyshabur_2015_frobenius", frobenius, 2 ** (L - 1) * norm(X)),
        ("neyshabur_2015_path", path, 2 ** (L - 1) * C * sqrt(2 * log(2 * d))),
        ("golowich_2018_frobenius", frobenius, (1 + sqrt(2 * L * log(2))) * norm(X)),
        ("golowich_2018_path", path, 2 * C * sqrt(L + 1 + log(d))),
    ]:
        total = factor * sum(each)
        c.check_star(bound, lambda g, total=total: 2 / g * total / N, union)


def test_frobenius_bound_when_the_logits_are_pooled_from_a_convolution():
    def build():
        layers = nn.Conv1d(1, 2, 2), nn.ReLU(), nn.Conv1d(2, 3, 2), nn.AdaptiveAvgPool1d(1), nn.Flatten()
        return nn.Sequential(*layers)

    c = Worked(build, [(1, 5), (2, 4)])
    first, second = with_unit(c.W, c.b)
    each, union = rounded(norm(row) * norm(first) for row in second.reshape(3, 3, -1).mean(axis=1))
    c.check_star("neyshabur_2015_frobenius", lambda g: 2 / g * 2 * sum(each) * sqrt(norm(c.X) ** 2 + N) / N, union)


@pytest.mark.parametrize("name", ["plain", "biased"])
def test_pac_bayes(name, request):
    c = request.getfixturevalue(name)
    W, W0, reach, norms = c.W, c.W0, B, [top(w) for w in c.W]
    if name == "biased":
        W, W0, reach = with_unit(c.W, c.b), with_unit(c.W0, c.b0), sqrt(B**2 + 1)
        norms = [top(np.array([[norms[i], norm(c.b[i])], [0, 1 - i]])) for i in (0, 1)]
    assert all(bound >= top(w) for bound, w in zip(norms, W, strict=True))
    (s, union), L = rounded(norms), len(W)

    def gap(g, u):
        t = (1 + g / (4 * reach * prod(s))) ** (1 / L) - 1
        taus = [t * s[i] / (sqrt(W[i].shape[0]) + sqrt(W[i].shape[1]) + sqrt(2 * log(2 * L))) for i in range(L)]
        divergence = sum(norm(W[i] - W0[i]) ** 2 / (2 * taus[i] ** 2) for i in range(L))
        return 4 * sqrt((divergence + log(6 * N / DELTA) + union + u) / (N - 1))

    c.check("neyshabur_2018_pac_bayes", gap)


@pytest.mark.parametrize("widths", [(3, 5, 3), (8, 3, 1)])
def test_unit_wise(widths):
    c = mlp(*widths)
    (W1, W2), (start, _), X = with_unit(c.W, c.b), with_unit(c.W0, c.b0), np.column_stack([c.X, np.ones(N)])
    A = (norm(W1 - start) * norm(X) + norm(X @ start.T)) / sqrt(N) + 1
    h, k = len(W1), max(2, widths[-1])

    def gap(g, u):
        first = 3 * sqrt(2) * (sqrt(2 * k) + 1) * (norm(W2) + 1) * A / (g * sqrt(N))
        return first + 3 * sqrt((5 * h + log(max(1, g * sqrt(N)) / DELTA) + u) / N)

    c.check("neyshabur_2019_unit_wise", gap)


def test_graf(convolutional):
    c = convolutional
    moved = [(a.weight - b.weight).detach().double().numpy() for a, b in zip(c.layers, c.starts, strict=True)]
    (s, u1), (b, u2), K = rounded(map(top, c.W)), rounded(norm(m, axis=1).sum() for m in moved), [24, 18]

    def rademacher(g):
        cs = [4 * norm(c.X) * 2 * prod(s) * b[i] / (g * sqrt(N) * s[i]) for i in (0, 1)]
        harmonic = sum(1 / m for m in range(1, N))
        first = 4 / N + 12 * harmonic * sqrt(log(2 * 24) / N) * sum(ceil(ci ** (2 / 3)) for ci in cs) ** 1.5
        return min(first, 12 * sqrt(sum(2 * K[i] * (log(1 + ceil(4 * cs[i] ** 2)) + 2.7) for i in (0, 1)) / N))

    c.check_star("graf_2022", rademacher, u1 + u2)


def test_grafs_first_form_wins_when_many_weights_barely_move():
    start = filled(nn.Linear(400, 2, bias=False))
    model = filled(nn.Linear(400, 2, bias=False))
    model.weight.data += 1e-6
    x = randn(N, 400)
    bound = surveyed(model, x, reference=start)["graf_2022"]
    _, union = rounded([top(model.weight.data), float((model.weight - start.weight).detach().norm(dim=1).sum())])
    rademacher = 4 / N + 12 * sum(1 / m for m in range(1, N)) * sqrt(log(1600) / N)  # c is below 1
    nats = log(20) + union + price(round(log(bound.margin, 1.05)))
    assert 1 <= bound.value / (bound.training_loss + 2 * rademacher + 3 * sqrt(nats / (2 * N))) <= 1.002


def on_grid(radius):
    return 2 ** (ceil(4 * log2(radius)) / 4)


def test_theorem_5_1_literal():
    c = mlp(3, 5, 3, activation=nn.Tanh)
    seed, code, size = 0, 0, B * (1 + 1e-6)
    for i, (d, out) in enumerate([(3, 5), (5, 3)]):
        r, R, beta = map(on_grid, [top(c.W[i] - c.W0[i]), norm(c.W[i] - c.W0[i]), norm(c.b[i] - c.b0[i])])
        w0, D, R2 = top(c.W0[i]) * 1.0001, out * (d + 1), R**2 + beta**2
        bits = ceil(log2(D)) + ceil(log2(2 * ceil(sqrt(R2 * D)) + 1))
        moved = (ceil(2 * r**2) + 1) * code + ceil(2 * (d + size**2 + 1) * (2 * R2 + 1)) * bits
        code, size = 2 * (ceil(w0**2) * code + moved), (w0 + r) * size + beta + norm(c.b0[i])
        if i == 0:  # tanh: B = 1, and N₀ = 1 at width 5
            seed += 2 * ceil(log2(2 * out * N)) * 16 * 72 * code
            code, size = 2 * (72 * code + 1), min(size, sqrt(out))

    def gap(g):  # J = 1, so the only radius is 1/2
        cover = 5 * (seed + 2 * ceil(log2(2 * 3 * N)) * ceil(16 / (g / 4) ** 2) * code)
        return 1 + 6 * sqrt(log(2) * cover / N) + sqrt(2 * log(2 * 128**7 / DELTA) / N)

    losses = {2 ** (j / 4): np.clip(1 - c.margins / 2 ** (j / 4), 0, 1).mean() for j in range(-64, 64)}
    best = min(loss + gap(g) for g, loss in losses.items() if loss < c.chance)
    assert c.found["daniely_granot_literal"].value == pytest.approx(best, rel=1e-5)
    assert c.found["daniely_granot_tuned"].value < best / 10


def test_theorem_5_1_tuned_on_a_linear_model():
    """One sketch of log D + log(2⌈√D⌉ + 1) bits has variance (9/4)R²M². The union, over r, R and γ, shows here."""
    c = mlp(4, 1, bias=False)
    variance, bits = 9 / 4 * on_grid(norm(c.W[0] - c.W0[0])) ** 2 * (B * (1 + 1e-6)) ** 2, 2 + 3

    def gap(g):
        radii = [2.0 ** -(j + 1) for j in range(1, 41)]
        links = np.cumsum([12 * r * sqrt(log(2) * 2 * ceil(2 * variance / (g * r) ** 2) * bits / N) for r in radii])
        return min(2 * np.array(radii) + links) + sqrt(log(128**3 / DELTA) / (2 * N))

    losses = {2 ** (j / 4): np.clip(1 - c.margins / 2 ** (j / 4), 0, 1).mean() for j in range(-64, 64)}
    best = min(loss + gap(g) for g, loss in losses.items() if loss < c.chance)
    assert best <= c.found["daniely_granot_tuned"].value <= best * (1 + 1e-6)


def check_ramp(case, name, complexity, union):
    losses = {j: np.clip(1 - case.margins / 1.05**j, 0, 1).mean() for j in range(-200, 200)}
    best = min(
        loss + 2 * complexity / (1.05**j * sqrt(N)) + 3 * sqrt((log(1 / DELTA) + union + price(j)) / (2 * N))
        for j, loss in losses.items()
        if loss < case.chance
    )
    assert best <= case.found[name].value <= best * (1 + 1e-3)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_direct_bounds(k):
    c = mlp(3, 4, k)
    size = norm(c.X) / sqrt(N)
    (R1, R2, beta1, beta2), union = rounded(norm(a - b) for a, b in zip(c.W + c.b, c.W0 + c.b0, strict=True))
    A = 17 / 16 * sqrt(k) * (sqrt(k) * top(c.W0[1]) + R2) * (R1 * size + beta1)
    affine = sqrt(k) * (R2 * (top(c.W0[0]) * size + norm(c.b0[0])) + beta2)
    check_ramp(c, "daniely_granot_direct", min(k, 2) * (affine + A * (1 + sqrt(2 * log(2 * k * 4 * 32)))), union)

    V, bias = (np.diff(part, axis=0) if k == 2 else part for part in (c.W[1], c.b[1]))
    (*paths, offset), union = rounded([*abs(V) @ norm(np.column_stack([c.W[0], c.b[0]]), axis=1), norm(bias)])
    complexity = 1.5 * sum(paths) * sqrt(size**2 + 1) + sqrt(len(V)) * offset
    check_ramp(c, "direct_from_zero", min(len(V), 2) * complexity, union)


def test_one_rectifier_of_either_sign_costs_under_three_halves():
    rng, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 720)
    for angles in rng.uniform(0, 2 * np.pi, 50), np.resize([0, np.pi], 50), np.zeros(50):
        sums = rng.choice([-1, 1], (400, 50)) @ np.cos(angles[:, None] - turns).clip(min=0)
        assert 0.7 < abs(sums).max(axis=1).mean() / sqrt(50) < 1.5
