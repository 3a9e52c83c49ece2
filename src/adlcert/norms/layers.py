"""The few kinds of layer that a traced network is made of.

Shapes leave out the batch. Every layer reshapes what it receives, so flattening needs no layer of its own.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from adlcert.norms.activations import Nonlinearity
from adlcert.norms.convolution import Axis


@dataclass(eq=False, kw_only=True)
class Node:
    """A layer, with the layers that feed it."""

    kind: str  # what it is, in a word or two for people
    name: str = ""
    sources: tuple["Node", ...] = ()
    in_shape: tuple[int, ...] = ()
    out_shape: tuple[int, ...] = ()

    @property
    def settings(self) -> object:
        """Everything about it that the bounds take as fixed before training."""
        return self.kind

    @property
    def inputs(self) -> int:
        return math.prod(self.in_shape)

    @property
    def outputs(self) -> int:
        return math.prod(self.out_shape)

    def apply(self, *values: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, *values: Tensor) -> Tensor:
        return self.apply(*(value.reshape(len(value), *self.in_shape) for value in values))

    def __str__(self) -> str:
        return f"layer '{self.name}' ({self.kind})"


@dataclass(eq=False, kw_only=True)
class Affine(Node):
    """A convolution over any number of axes: with none it is dense, and with one input a group it is a scaling."""

    weight: Tensor  # (output channels, input channels / groups, *taps)
    bias: Tensor | None
    axes: tuple[Axis, ...] = ()
    groups: int = 1
    folded: tuple[str, ...] = ()  # the layers merged into it

    @property
    def settings(self) -> object:
        return self.weight.shape, self.bias is None, self.axes, self.groups

    @property
    def positions(self) -> int:
        return self.outputs // len(self.weight)

    @property
    def reads(self) -> int:
        return math.prod(axis.reads for axis in self.axes)

    @property
    def repeats(self) -> int:
        return math.prod(axis.repeats for axis in self.axes)

    @property
    def parameters(self) -> int:
        return self.weight.numel() + (0 if self.bias is None else len(self.bias))

    @cached_property
    def finite(self) -> bool:
        tensors = [self.weight] if self.bias is None else [self.weight, self.bias]
        return all(math.isfinite(extreme) for tensor in tensors for extreme in tensor.detach().aminmax())

    @cached_property
    def _single_precision(self) -> Tensor:
        return self.weight.float()

    def apply(self, *values: Tensor) -> Tensor:
        (x,) = values
        weight = self._single_precision if x.dtype == torch.float32 else self.weight.to(x.dtype)
        bias = None if self.bias is None else self.bias.to(x.dtype)
        if self.kind == "scaling":
            shape = (-1, *[1] * len(self.axes))
            return x * weight.reshape(shape) + (0 if bias is None else bias.reshape(shape))
        if not self.axes:
            return functional.linear(x, weight, bias)
        padding = [axis.padding[0] for axis in self.axes]
        if any(axis.mode != "constant" or axis.padding[0] != axis.padding[1] for axis in self.axes):
            x = functional.pad(x, [side for axis in reversed(self.axes) for side in axis.padding], self.axes[0].mode)
            padding = [0] * len(self.axes)
        strides, dilations = [axis.stride for axis in self.axes], [axis.dilation for axis in self.axes]
        convolve = getattr(functional, f"conv{len(self.axes)}d")
        return convolve(x, weight, bias, strides, padding, dilations, self.groups)


@dataclass(eq=False, kw_only=True)
class ActivationLayer(Node):
    function: Nonlinearity

    def apply(self, *values: Tensor) -> Tensor:
        return self.function.apply(*values)


@dataclass(eq=False, kw_only=True)
class Pool(Node):
    """A map with nothing learned: a matrix of non-negative entries, or maxima over windows."""

    arguments: str
    function: Callable[[Tensor], Tensor]
    slope: float  # a Lipschitz constant
    window: int = 1  # the most values that a maximum compares; 1 for a matrix
    padding: tuple[Sequence[int], str] | None = None  # widths and mode, if it only pads

    @property
    def settings(self) -> object:
        return self.kind, self.arguments

    def apply(self, *values: Tensor) -> Tensor:
        return self.function(*values)


@dataclass(eq=False, kw_only=True)
class Sum(Node):
    kind: str = "residual sum"

    def apply(self, *values: Tensor) -> Tensor:
        return values[0] + values[1]


@dataclass(eq=False, kw_only=True)
class Join(Node):
    """Concatenation along the first axis after the batch."""

    kind: str = "concatenation"

    def __call__(self, *values: Tensor) -> Tensor:
        return torch.cat([value.reshape(len(value), -1) for value in values], dim=1)


class Opaque(Node):
    """A step that no bound covers."""


def use_counts(layers: Sequence[Node]) -> Counter[Node]:
    """How many times each layer's output is used."""
    return Counter(source for layer in layers for source in layer.sources)


def run(layers: Sequence[Node], inputs: Tensor) -> Tensor:
    """The last layer's output, of shape (examples, outputs). The first layer is the input."""
    values, unread = {layers[0]: inputs}, use_counts(layers)
    for layer in layers[1:]:
        values[layer] = layer(*(values[source] for source in layer.sources))
        unread.subtract(layer.sources)
        values = {source: value for source, value in values.items() if unread[source] or source is layer}
    return values[layers[-1]].reshape(len(inputs), -1)
