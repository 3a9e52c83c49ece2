"""A traced network beside its reference. Every norm is an upper bound, computed on first use and then shared."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.norms.convolution import operator_norm
from adlcert.norms.layers import Affine, Node
from adlcert.norms.spectral import upward
from adlcert.norms.tracing import Trace

ENTRIES_AT_ONCE = 2**17  # converted to float64 at a time, so that they stay in cache


class NotCovered(Exception):
    """A bound does not apply. The message says why, and names the layer."""


@dataclass(frozen=True)
class Norms:
    """Of one layer with weights W and bias b, whose reference is W⁰ and b⁰."""

    layer: Affine
    reference: Affine

    @cached_property
    def operator(self) -> float:
        """‖W‖, as an operator on whole inputs."""
        return self._operator_norm(_float64(self.layer.weight))

    @cached_property
    def reference_operator(self) -> float:
        return self._operator_norm(_float64(self.reference.weight))

    @cached_property
    def operator_distance(self) -> float:
        if self.reference_operator == 0:
            return self.operator
        return self._operator_norm(_float64(self.layer.weight) - self.reference.weight.numpy(force=True))

    @cached_property
    def frobenius(self) -> float:
        """Of the weights; for a convolution, of its kernel."""
        return _length(self._squares[0])

    @cached_property
    def frobenius_distance(self) -> float:
        return _length(self._squares[1])

    @cached_property
    def bias(self) -> float:
        return _length(_bias(self.layer) ** 2)

    @cached_property
    def reference_bias(self) -> float:
        return _length(_bias(self.reference) ** 2)

    @cached_property
    def bias_distance(self) -> float:
        return _length(self._bias_squares)

    @cached_property
    def unrolled_frobenius(self) -> float:
        """Of the whole matrix, with the bias as one more column."""
        return math.sqrt(self.layer.positions * (self.layer.repeats * self.frobenius**2 + self.bias**2))

    @cached_property
    def row_distance(self) -> float:
        """The (2,1) distance of the whole matrix: the sum of the lengths of its rows, bias included."""
        rows = np.sqrt(self.layer.repeats * self._squares[1].sum(axis=1) + self._bias_squares)
        return upward(self.layer.positions * rows.sum())

    @cached_property
    def tap_distance(self) -> float:
        """The (2,1) distance of the kernel: lengths over input channels, summed over output channels and taps."""
        return upward(np.sqrt(self._squares[1]).sum())

    @property
    def _bias_squares(self) -> NDArray:
        return (_bias(self.layer) - _bias(self.reference)) ** 2

    @cached_property
    def _squares(self) -> NDArray:
        """W² and (W − W⁰)², summed over input channels: shape (2, output channels, taps)."""
        rows = max(1, ENTRIES_AT_ONCE // self.layer.weight[0].numel())
        parts = []
        for weight, start in zip(self.layer.weight.split(rows), self.reference.weight.split(rows), strict=True):
            exact = _float64(weight).reshape(*weight.shape[:2], -1)
            moved = exact - start.numpy(force=True).reshape(exact.shape)
            parts.append([np.einsum("oit,oit->ot", values, values) for values in (exact, moved)])
        return np.concatenate(parts, axis=1)

    def _operator_norm(self, kernel: NDArray) -> float:
        return operator_norm(kernel, self.layer.axes, self.layer.groups)


@dataclass(frozen=True)
class MeasuredNetwork:
    trace: Trace
    norms: dict[Node, Norms]  # for each layer with finite weights, in order

    @property
    def layers(self) -> list[Node]:
        """Without the input. Raises unless they are known to be the network."""
        if self.trace.obstacle:
            raise NotCovered(self.trace.obstacle)
        return self.trace.layers[1:]

    @property
    def chain(self) -> list[Node]:
        """The layers, if each feeds only the next."""
        for layer in self.layers:
            if len(layer.sources) > 1:
                raise NotCovered(f"{layer} joins branches, and this bound needs a plain chain")
        return self.layers

    @property
    def bias_units(self) -> int:
        """Bounds stated without biases carry them on a unit that is always 1. This is how many each layer needs."""
        return 1 if any(norms.layer.bias is not None for norms in self.norms.values()) else 0

    @cached_property
    def path_norms(self) -> list[float]:
        """For each logit of a ReLU chain, the sum over its paths of the product of their absolute weights."""
        values = torch.ones(1, self.chain[0].inputs, dtype=torch.float64)
        for layer in self.chain:
            if isinstance(layer, Affine):
                layer = replace(layer, weight=layer.weight.abs(), bias=None if layer.bias is None else layer.bias.abs())
            values = layer(values)
        return values.flatten().tolist()


def measure(trained: Trace, reference: Trace) -> MeasuredNetwork:
    starts = {layer.name: layer for layer in reference.layers if isinstance(layer, Affine)}
    norms: dict[Node, Norms] = {
        layer: Norms(layer, _reference_for(starts.get(layer.name), layer))
        for layer in trained.layers
        if isinstance(layer, Affine) and layer.finite
    }
    obstacle = trained.obstacle or next(_changes(trained, reference), None)
    return MeasuredNetwork(replace(trained, obstacle=obstacle), norms)


def _reference_for(start: Affine | None, layer: Affine) -> Affine:
    """Zero stands in for a reference that has no value, as when weight normalisation divides zero by zero."""
    if start is not None and start.finite and start.settings == layer.settings:
        return start
    return replace(layer, weight=torch.zeros(layer.weight.shape), bias=None)


def _changes(trained: Trace, reference: Trace) -> Iterator[str]:
    """The bounds pay for weights only, so nothing else may differ from the reference."""

    def fixed(layer: Node) -> object:
        return layer.name, [source.name for source in layer.sources], layer.in_shape, layer.settings

    for position, layer in enumerate(trained.layers):
        if position >= len(reference.layers) or fixed(layer) != fixed(reference.layers[position]):
            yield f"{layer} is not the same in the reference, so more than its weights was learned"
    if len(reference.layers) > len(trained.layers):
        yield f"the reference goes on to {reference.layers[-1]}, so more than the weights was learned"


def _float64(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(tensor.numpy(force=True), dtype=np.float64)


def _bias(layer: Affine) -> NDArray:
    return np.zeros(len(layer.weight)) if layer.bias is None else _float64(layer.bias)


def _length(squares: NDArray) -> float:
    return upward(math.sqrt(squares.sum()))
