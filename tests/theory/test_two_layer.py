"""Depth 2 with an activation that is only Lipschitz: its compressor and its direct bound."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from adlcert.errors import InputError
from adlcert.theory import neurons
from adlcert.theory.activations import RELU, entrywise, lipschitz_activation
from adlcert.theory.bound import class_bound, describe, direct_examples_needed, direct_gap, examples_needed
from adlcert.theory.calculus import network
from adlcert.theory.layers import Architecture, Radii, Residual, convolution, dense, multilayer
from adlcert.theory.losses import Lipschitz, Ramp
from adlcert.theory.measurement import measure
from adlcert.theory.members import Weights
from adlcert.theory.rules import LiteralRules, TunedRules
from adlcert.theory.specimens import on_sphere, random_member
from adlcert.theory.two_layer import TwoLayer
from adlcert.theory.windows import Window

AROUND = Radii(1, 1.5, reference=1, bias=0.7, reference_bias=0.5)
FROZEN = Radii(0, 0, reference=1, reference_bias=0.5)
ABS = lipschitz_activation("abs", np.abs, slope=1)
# Widths, activation, the two layers' radii and the number of inputs.
CASES = {
    "plain": ([4, 3, 1], "relu", [Radii(1, 1), Radii(1, 1)], 8),
    "one input": ([4, 2, 1], ABS, [Radii(1, 1), FROZEN], 1),
    "everything": ([3, 4, 3], "leaky_relu", [AROUND, AROUND], 5),
    "smooth": ([2, 3, 2], entrywise("sigmoid"), [Radii(3, 3, 1, 2), FROZEN], 3),
    "only biases": ([2, 3, 1], "relu", [Radii(0, 0, 1, 1), Radii(0, 0, 1)], 4),
    "frozen hidden layer": ([2, 3, 2], "relu", [FROZEN, AROUND], 4),
}


def built(name, rng, rules=None):
    widths, activation, radii, examples = CASES[name]
    architecture = multilayer(widths, activation, radii, input_norm=2)
    member, reference = random_member(architecture, rng)
    points = on_sphere(examples, widths[0], 2, rng)
    return architecture, points, network(architecture, points, rules or TunedRules(), reference), member


@pytest.mark.parametrize("name", CASES)
def test_the_decoded_bits_keep_to_the_declared_state(name, rng):
    architecture, points, compressor, (first, last) = built(name, rng)
    exact = architecture.layers[1](points @ first.weight.T + first.bias) @ last.weight.T + last.bias
    assert compressor.evaluate([first, last]) == pytest.approx(exact)
    found, declared = measure(compressor, [first, last], 60_000, rng), compressor.state
    assert found.bias < 4 and found.variance <= declared.variance and found.code <= declared.code
    assert found.seed == declared.seed == 0 and np.linalg.norm(exact, axis=1).max() <= declared.norm
    assert declared == describe(architecture, len(points), TunedRules())
    assert built(name, rng, LiteralRules())[2].state == describe(architecture, len(points), LiteralRules())


def test_the_declared_state_is_nearly_reached(rng):
    # One neuron takes all the weight, a sketch of its row is as noisy as can be, and |t| loses none of that.
    architecture = multilayer([64, 1, 1], ABS, [Radii(1, 1, reference_bias=50), Radii(0, 0, 1)], input_norm=1)
    reference, row = [Weights(np.zeros((1, 64)), [50]), Weights([[1]])], np.full((1, 64), 1 / 8)
    row[0, :16], row[0, 16:] = 1 / 4, 0
    points = np.tile(np.r_[np.resize([1, -1], 16), np.zeros(48)] / 4, (8, 1))
    compressor = network(architecture, points, reference=reference)
    found = measure(compressor, [Weights(row, [50]), reference[1]], 40_000, rng)
    assert 0.6 < found.variance / compressor.state.variance <= 1 and 0.9 < found.code / compressor.state.code <= 1


def test_the_check_catches_a_missing_last_level(rng, monkeypatch):
    _, _, compressor, member = built("one input", rng)
    monkeypatch.setattr(neurons, "round_randomly", lambda values, rng: np.zeros(len(values), dtype=int))
    assert measure(compressor, member, 20_000, rng).bias > 6


def test_the_constants_by_hand():
    # T = 9 and ⌈16√T⌉ = 48. D = 2·3 + 1, Φ = (0.5·3 + 0.25)/4 + 3/2, and V's rows are at most 0.5 + 1 long.
    radii = [Radii(1, 2, 0.5, 1, 0.25), Radii(1, 1.5, 0.5, 0.75, 9)]
    architecture = multilayer([15, 9, 4], entrywise("sigmoid"), radii, input_norm=3)
    features, classes = 1.9375, 2 * 4 * 9 * 48
    row, total = (17 / 16 * 7 / 4 * norm for norm in (1.5, 2 * (2 * 0.5 + 1.5)))
    state = describe(architecture, 1000, TunedRules())  # K = 10
    assert state.variance == pytest.approx(row * total * 54.5 + 2.25 * (1.5**2 + 0.75**2) * (features**2 + 1))
    assert state.code == 12 + 2 + (4 + 4) * 6 + 3.5 + (6 + 4)
    complexity = 2 * (1.5 * features + 0.75) + total * (1 + math.sqrt(2 * math.log(classes)))
    confidence = math.sqrt(math.log(10) / 2)
    for loss, gap in (Ramp(4), complexity + confidence), (Lipschitz(3, 5), 6 * 2**0.5 * complexity + 5 * confidence):
        assert direct_gap(architecture, 10**6, loss, delta=0.1) == pytest.approx(gap / 1000)


@pytest.mark.parametrize(("activation", "chained", "direct"), [("relu", 3.98e11, 451_562), ("sigmoid", 2e10, 32_482)])
def test_reference_examples_needed(activation, chained, direct):
    architecture = multilayer([784, 128, 1], entrywise(activation), Radii(1, 2))
    assert examples_needed(architecture, 1, Ramp(1)) == pytest.approx(chained, rel=0.01)
    assert direct_examples_needed(architecture, 1, Ramp(1)) == direct
    assert direct_gap(architecture, direct, Ramp(1)) < 1 <= direct_gap(architecture, direct - 1, Ramp(1))


def optimised_complexity(architecture, points, reference, activation, rng, draws=200):
    """√m times the mean, over random signs, of the best correlation that projected ascent finds in the class."""
    x, (hidden, _, last) = torch.tensor(points), architecture.layers
    signs = torch.tensor(rng.choice([-1.0, 1.0], (draws, len(x), last.outputs)))
    centres = [torch.tensor(part) for layer in reference for part in (layer.weight, layer.bias[None])]
    radii = [radius for layer in (hidden, last) for radius in (layer.radii.frobenius, layer.radii.bias)]
    units = [torch.tensor(rng.normal(size=(draws, *centre.shape))) for centre in centres]
    start = activation(x @ centres[0].T + centres[1]) @ centres[2].T + centres[3]
    for _ in range(25):
        units = [(unit / unit.norm(dim=(1, 2), keepdim=True)).detach().requires_grad_() for unit in units]
        w, b, v, c = (centre + radius * unit for centre, radius, unit in zip(centres, radii, units, strict=True))
        total = (signs * (activation(x @ w.mT + b) @ v.mT + c - start)).sum()
        slopes = torch.autograd.grad(total, units)
        units = [u + g / (2 * g.norm(dim=(1, 2), keepdim=True) + 1e-30) for u, g in zip(units, slopes, strict=True)]
    return total.item() / draws / math.sqrt(len(x))


@pytest.mark.parametrize(
    ("name", "outputs", "hidden", "last", "least"),
    [
        ("relu", 1, Radii(2, 2), Radii(1, 1), 1 / 10),
        ("relu", 3, Radii(2, 2, 1, 2, 1), Radii(1, 1, 1, 1, 1), 1 / 25),
        ("tanh", 2, Radii(0.1, 0.1, 0.1, 0.1), Radii(0, 0, 1), 1 / 15),
        ("sigmoid", 1, Radii(4, 4, 1, 1, 1), Radii(1, 1, 1, 1), 1 / 15),
        ("sigmoid", 4, Radii(0, 0), Radii(1, 1, bias=1), 0.85),  # affine in fixed features, where the bound is tight
    ],
)
def test_the_direct_bound_exceeds_an_optimised_complexity(name, outputs, hidden, last, least, rng):
    architecture, points = multilayer([6, 4, outputs], name, [hidden, last], input_norm=2), on_sphere(40, 6, 2, rng)
    found = optimised_complexity(architecture, points, random_member(architecture, rng)[1], getattr(torch, name), rng)
    assert least < found / TwoLayer.of(architecture).complexity < 1


def test_choosing_among_the_neurons_has_a_price(rng):
    # Far apart references make the neurons' slopes independent, so the best of them beats the bound for any one.
    zigzag = lipschitz_activation("zigzag", lambda t: np.abs(t % 200 - 100), slope=1)
    shape = TwoLayer.of(multilayer([1, 256, 1], zigzag, [Radii(1, 1, 1e7), Radii(1, 1)], input_norm=1))
    x, signs = rng.uniform(0.99, 1, 100), rng.choice([-1, 1], (50, 100))
    before = np.outer(x, rng.uniform(-5e5, 5e5, 256))
    found = np.abs(signs @ (zigzag(before + x[:, None]) - zigzag(before))).max(axis=1).mean() / 10
    assert 2.5 * shape.weight < found < shape.complexity - shape.feature_norm


@pytest.mark.parametrize("variant", ["literal", "tuned"])
def test_tiny_scales_never_lower_a_gap(variant):
    plain = multilayer([9, 9, 1], "relu", Radii(1, 1), input_norm=1)
    tiny = replace(plain, input_norm=1e-200)
    assert direct_gap(tiny, 10**9, Ramp(1e-200)) >= direct_gap(plain, 10**9, Ramp(1))
    gaps = [class_bound(each, 10**12, Ramp(each.input_norm), variant=variant).gap for each in (plain, tiny)]
    assert gaps[0] <= gaps[1]


def test_what_is_not_depth_2_is_refused(rng):
    square, (_, _, compressor, member) = dense(4, 4, Radii(1, 1)), built("plain", rng)
    shared = convolution(1, 1, Window((4,), kernel=1), Radii(1, 1))
    for layers in [square, RELU], [square, RELU, square, RELU, square], [shared, RELU, square], [Residual([RELU])]:
        with pytest.raises(InputError, match="only depth 2"):
            Architecture(4, 1, layers)
    for call, message in (
        (lambda: direct_gap(multilayer([4, 4, 4, 1], "tanh", Radii(1, 1)), 10, Ramp(1)), "needs depth 2"),
        (lambda: lipschitz_activation("double", lambda t: 2 * t, slope=1), "at most 1 times"),
        (lambda: compressor.encode([Weights(np.ones((3, 4))), member[1]], rng), "In layer 0"),
        (lambda: compressor.encode([member[0], Weights(np.ones((1, 3)))], rng), "In layer 1"),
        (lambda: compressor.decode(np.zeros(0, np.uint8), np.uint8([0] * 5 + [1] * 8 + [0] * 9)), "does not exist"),
    ):
        with pytest.raises(InputError, match=message):
            call()
