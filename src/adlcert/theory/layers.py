"""A class of networks, described by its shapes and radii alone (Definition 4.9 and section 5)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.activations import Activation, Entrywise, any_activation, too_deep
from adlcert.theory.state import floor_tiny_bounds, require_count, require_size
from adlcert.theory.windows import Window, nest


@dataclass(frozen=True)
class Radii:
    """The ball that x ↦ Wx + b lies in, around a reference (W⁰, b⁰) that was fixed before seeing data."""

    spectral: float  # r ≥ ‖W − W⁰‖, as an operator
    frobenius: float  # R ≥ ‖W − W⁰‖_F, over the distinct weights
    reference: float = 0.0  # w₀ ≥ ‖W⁰‖, as an operator
    bias: float = 0.0  # β ≥ ‖b − b⁰‖, over the distinct biases
    reference_bias: float = 0.0  # b₀ ≥ ‖b⁰‖, over the distinct biases

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_size(f"The {name.replace('_', ' ')} radius", value)
        floor_tiny_bounds(self, *vars(self))

    @property
    def displacement(self) -> float:
        """R̄: the bias is one more column of weights, which reads an exact 1."""
        return math.hypot(self.frobenius, self.bias)


@dataclass(frozen=True)
class LearnedMap:
    """A learned affine map whose weights may be shared. `dense` and `convolution` fill it in."""

    inputs: int  # d, all coordinates
    outputs: int  # d′, all coordinates
    radii: Radii
    weights: int  # distinct weights
    biases: int  # distinct biases; they are described only if radii.bias > 0
    reads: int = 1  # χ: the most output positions that read one input coordinate
    positions: int = 1  # P: the output positions, which share the weights
    # For each output and input, the index of the weight that joins them, or −1. Only a running compressor needs it.
    weight_index: Callable[[], NDArray] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("inputs", "outputs", "weights", "biases", "reads", "positions"):
            require_count(f"A layer's number of {name}", getattr(self, name))

    @property
    def is_dense(self) -> bool:
        return (self.weights, self.biases, self.positions) == (self.inputs * self.outputs, self.outputs, 1)

    @property
    def described(self) -> int:
        """D: how many numbers the sketch chooses among."""
        return self.weights + (self.biases if self.radii.bias else 0)


@dataclass(frozen=True)
class FixedMap:
    """x ↦ Ax + c, with A and c fixed before seeing data. `fixed_matrix` and `average_pool` fill it in."""

    inputs: int
    outputs: int
    norm: float  # at least ‖A‖
    offset: float = 0.0  # at least ‖c‖
    matrix: Callable[[], NDArray] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        require_count("A fixed map's number of inputs", self.inputs)
        require_count("A fixed map's number of outputs", self.outputs)
        require_size("A fixed map's norm", self.norm)
        require_size("A fixed map's offset", self.offset)
        floor_tiny_bounds(self, "norm")


@dataclass(frozen=True)
class Residual:
    """x ↦ branch(x) + shortcut(x). An empty shortcut is the identity."""

    branch: Sequence["Layer"]
    shortcut: Sequence["Layer"] = ()


Layer = LearnedMap | FixedMap | Activation | Entrywise | Residual


@dataclass(frozen=True)
class Architecture:
    """A class of networks: the size of its inputs, and its layers with the balls that their weights lie in."""

    inputs: int
    input_norm: float  # M₀ ≥ ‖x‖ over the whole distribution, not just the sample
    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        require_count("The number of inputs", self.inputs)
        require_size("The input norm", self.input_norm)
        _ = self.outputs  # refuses layers that do not fit together

    @property
    def outputs(self) -> int:
        return width_after(self.layers[::2] if self.two_layers else self.layers, self.inputs)

    @property
    def two_layers(self) -> tuple[LearnedMap, Activation | Entrywise, LearnedMap] | None:
        """The layers, if they are dense, an activation, and dense."""
        match self.layers:
            case [LearnedMap(is_dense=True) as first, Activation() | Entrywise() as between, LearnedMap() as last]:
                return (first, between, last) if last.is_dense else None
        return None

    @property
    def analytic(self) -> bool:
        """Whether the paper's own compressor serves. If not, the class has depth 2."""
        return not any(isinstance(layer, Entrywise) for layer in self.layers)


def width_after(layers: Sequence[Layer], width: int) -> int:
    for layer in layers:
        if isinstance(layer, LearnedMap | FixedMap):
            if layer.inputs != width:
                raise InputError(f"A layer takes {layer.inputs} inputs, but the one before it gives {width}.")
            width = layer.outputs
        elif isinstance(layer, Residual):
            width, other = width_after(layer.branch, width), width_after(layer.shortcut, width)
            if width != other:
                raise InputError(f"A residual block's branch gives {width} outputs, but its shortcut gives {other}.")
        elif isinstance(layer, Entrywise):
            raise too_deep(layer)
        elif not isinstance(layer, Activation):
            raise InputError(f"{layer!r} is not a layer. Use a LearnedMap, FixedMap, Activation or Residual.")
    return width


def dense(inputs: int, outputs: int, radii: Radii) -> LearnedMap:
    """A fully connected layer that lies within `radii` of its reference."""

    def weight_index() -> NDArray:
        return np.arange(inputs * outputs).reshape(outputs, inputs)

    return LearnedMap(inputs, outputs, radii, inputs * outputs, outputs, weight_index=weight_index)


def convolution(channels_in: int, channels_out: int, window: Window, radii: Radii, groups: int = 1) -> LearnedMap:
    """With zero padding. Inputs, outputs and the kernel are flattened in PyTorch's order, channels first."""
    require_count("The number of groups", groups)
    if channels_in % groups or channels_out % groups:
        raise InputError(f"{groups} groups do not divide {channels_in} and {channels_out} channels.")
    per_group, positions = channels_in // groups, math.prod(window.output_size)

    def weight_index() -> NDArray:
        out, into = np.arange(channels_out)[:, None], np.arange(channels_in)
        same_group = out // (channels_out // groups) == into // per_group
        return nest(np.where(same_group, out * per_group + into % per_group, -1), window.taps(), window.area)

    inputs, outputs = channels_in * math.prod(window.size), channels_out * positions
    weights = channels_out * per_group * window.area
    return LearnedMap(inputs, outputs, radii, weights, channels_out, window.overlap, positions, weight_index)


def fixed_matrix(matrix: ArrayLike) -> FixedMap:
    """A linear map that is chosen before seeing data."""
    entries = np.array(matrix, dtype=float)
    if entries.ndim != 2 or not entries.size or not np.isfinite(entries).all():
        raise InputError(f"A fixed matrix needs two axes and finite entries; this one has shape {entries.shape}.")
    return FixedMap(entries.shape[1], entries.shape[0], float(np.linalg.norm(entries, 2)), matrix=lambda: entries)


def average_pool(channels: int, window: Window) -> FixedMap:
    """Padding counts in the mean. Rows sum to at most 1 and columns to overlap/area, which bounds the squared norm."""
    inputs, outputs = channels * math.prod(window.size), channels * math.prod(window.output_size)
    norm = math.sqrt(window.overlap / window.area)
    return FixedMap(inputs, outputs, norm, matrix=lambda: np.kron(np.eye(channels), window.taps() >= 0) / window.area)


def multilayer(
    widths: Sequence[int],
    activation: str | Activation | Entrywise,
    radii: Radii | Sequence[Radii],
    input_norm: float | None = None,
) -> Architecture:
    """The class of Theorem 5.1. The last layer is affine. Without `input_norm`, inputs lie in the cube [−1, 1]^d.

    ReLU, and any other activation that is only Lipschitz, needs three widths.
    """
    if len(widths) < 2:
        raise InputError(f"The widths must name the inputs and at least one layer, as in 784,128,10; got {widths}.")
    for width in widths:
        require_count("Every width", width)
    each = [radii] * (len(widths) - 1) if isinstance(radii, Radii) else radii
    if len(each) != len(widths) - 1:
        raise InputError(f"{len(widths) - 1} layers need as many radii, got {len(each)}.")
    between = any_activation(activation)
    layers: list[Layer] = []
    for (inputs, outputs), ball in zip(pairwise(map(int, widths)), each, strict=True):
        layers += [dense(inputs, outputs, ball), between]
    return Architecture(widths[0], math.sqrt(widths[0]) if input_norm is None else input_norm, tuple(layers[:-1]))
