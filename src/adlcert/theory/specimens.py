"""One small class for each compressor, with a member on the edge of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adlcert.theory import calculus
from adlcert.theory.activations import ACTIVATIONS, SIGMOID
from adlcert.theory.compressors import Compressor
from adlcert.theory.layers import (
    Architecture,
    Layer,
    LearnedMap,
    Radii,
    Residual,
    average_pool,
    convolution,
    dense,
    fixed_matrix,
    multilayer,
)
from adlcert.theory.members import Ball, Member, Weights
from adlcert.theory.rules import LiteralRules, Rules, TunedRules
from adlcert.theory.simplified import linear_class, polynomial_network
from adlcert.theory.windows import Window

POINTS = 3


@dataclass(frozen=True)
class Specimen:
    name: str
    variant: str
    draws: int
    build: Callable[[Generator], tuple[Compressor, Member]]


def on_sphere(rows: int, width: int, norm: float, rng: Generator) -> NDArray:
    points = rng.normal(size=(rows, width))
    return points * (norm / np.linalg.norm(points, axis=1, keepdims=True))


def learned_layers(layers: Sequence[Layer]) -> list[LearnedMap]:
    """In the order in which a member lists them."""
    found = []
    for layer in layers:
        if isinstance(layer, LearnedMap):
            found.append(layer)
        elif isinstance(layer, Residual):
            found += learned_layers([*layer.branch, *layer.shortcut])
    return found


def random_member(architecture: Architecture, rng: Generator) -> tuple[Member, Member]:
    """A member and its reference, in random directions and as far out as the radii allow."""
    member, reference = [], []
    for layer in learned_layers(architecture.layers):
        radii, ball = layer.radii, Ball(layer, 0)
        directions = on_sphere(2, layer.weights, 1, rng)
        operator = np.linalg.norm(ball.unfold(directions)[0], 2, axis=(1, 2))
        centre = directions[0] * (radii.reference / operator[0])
        moved = directions[1] * min(radii.frobenius, radii.spectral / operator[1])
        offset, shift = on_sphere(2, layer.biases, 1, rng) * [[radii.reference_bias], [radii.bias]]
        reference.append(Weights(centre.reshape(layer.biases, -1), offset))
        member.append(Weights((centre + moved).reshape(layer.biases, -1), offset + shift))
    return member, reference


def _network(architecture: Architecture, rules: Rules, rng: Generator) -> tuple[Compressor, Member]:
    member, reference = random_member(architecture, rng)
    points = on_sphere(POINTS, architecture.inputs, architecture.input_norm, rng)
    return calculus.network(architecture, points, rules, reference), member


def _linear(rng: Generator) -> tuple[Compressor, Member]:
    return linear_class(on_sphere(POINTS, 4, 1, rng), 3, radius=2), [Weights(on_sphere(1, 12, 2, rng)[0])]


def _polynomial(rng: Generator) -> tuple[Compressor, Member]:
    compressor = polynomial_network(on_sphere(POINTS, 4, 1, rng), [0.1, 0.2, -0.4, 0.3])
    return compressor, [Weights(on_sphere(4, 4, 1 / 2, rng))]


def specimens() -> list[Specimen]:
    unit, half, around = Radii(1, 1), Radii(1 / 2, 1 / 2), Radii(1, 1.5, reference=1, bias=0.5, reference_bias=0.5)
    small = Radii(0.15, 0.2, reference=0.1, bias=0.1, reference_bias=0.5)
    first, window = dense(2, 2, unit), Window((3, 3), kernel=2)
    # With the draws for the literal rules, whose codes are far longer, and for the tuned ones.
    classes: dict[str, tuple[Architecture, int, int]] = {
        "sum": (Architecture(2, 1, [Residual([first], [first])]), 4000, 20000),
        "fixed matrix": (Architecture(2, 1, [first, fixed_matrix([[1, 1], [0, 1], [1, -1]])]), 4000, 20000),
        "affine map": (Architecture(2, 1, [first, dense(2, 3, around)]), 2000, 20000),
        **{name: (Architecture(2, 1, [first, known]), 600, 10000) for name, known in ACTIVATIONS.items()},
        "convolution": (Architecture(9, 1, [convolution(1, 2, window, around)]), 1000, 20000),
        "average pooling": (Architecture(2, 1, [dense(2, 9, unit), average_pool(1, window)]), 4000, 20000),
        "residual block": (Architecture(2, 1, [first, SIGMOID, Residual([dense(2, 2, half)])]), 400, 10000),
        "depth 2": (multilayer([3, 3, 1], SIGMOID, unit), 400, 10000),
        "depth 3": (multilayer([2, 2, 2, 1], SIGMOID, Radii(0.7, 0.7)), 200, 4000),
        "depth 2, relu": (multilayer([3, 3, 1], "relu", half, input_norm=1), 2000, 60000),
        "depth 2, leaky_relu": (multilayer([2, 3, 2], "leaky_relu", [around, small], input_norm=1), 1000, 60000),
    }
    found = [
        Specimen("linear class", "section 3", 20000, _linear),
        Specimen("polynomial", "section 3", 20000, _polynomial),
    ]
    for name, (architecture, literal, tuned) in classes.items():
        found.append(Specimen(name, "literal", literal, partial(_network, architecture, LiteralRules())))
        found.append(Specimen(name, "tuned", tuned, partial(_network, architecture, TunedRules())))
    return found
