"""Narrow copies of a module that compute exactly what the decoder's widened tensors do.

Widths and gains are guessed from the kinds of layers, and every guess is tried against the whole network.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from torch import nn

from adlcert.certificate.network import Inputs, Network, full_precision
from adlcert.certificate.proofs.decoded.widths import Axis, Width, axes_by_length, blank, narrowed, widened
from adlcert.certificate.state import State
from adlcert.methods.decoded.layers import CONVOLUTIONS, EMBEDDINGS, Layer, lively

HEAD_SIZE = re.compile(r"head_?(dim|size)|(dim|d)_head|^d_k$")


@dataclass(frozen=True)
class Narrow:
    network: Network
    widths: tuple[Width, ...]
    gains: dict[str, int]  # in quarter octaves: what the message must multiply the narrow module's tensors by


class Narrower:
    def __init__(self, architecture: Network, reference: State, layers: list[Layer], inputs: Inputs) -> None:
        self._architecture, self._reference, self._layers, self._inputs = architecture, reference, layers, inputs
        self._spared = _fixed_axes(reference, layers)
        self._axes = axes_by_length(reference)
        matrices = {name for layer in layers for name in layer.matrices}
        self._blocks = {
            length: 1
            for length, axes in self._axes.items()
            if any(axis[0] in matrices and axis not in self._spared for axis in axes)
        }
        for before, layer in pairwise(layers):
            if isinstance(before.module, CONVOLUTIONS) and isinstance(layer.module, nn.Linear):
                block, rest = divmod(layer.module.in_features, before.module.out_channels)
                if block > 1 and not rest and layer is not layers[0]:
                    self._blocks[layer.module.in_features] = block

    def to(self, units: int) -> Narrow | None:
        """A network whose hidden layers have about this many units."""
        for widths, ratio in self._guesses(units):
            network = self._network(widths, ratio)
            for gains in self._gains(widths, ratio):
                if self._is_faithful(narrow := Narrow(network, widths, gains)):
                    return narrow
        return None

    def _guesses(self, units: int) -> Iterator[tuple[tuple[Width, ...], int]]:
        """Each with the ratio by which all its lengths shrink, or 1."""
        blocks = self._blocks
        capped = {length: units for length, block in blocks.items() if length // block > units}
        if not capped:
            return
        yield self._widths(capped), 1
        # Heads, gates and concatenations need one ratio throughout.
        ratio = 2 ** max(1, round(math.log2(min(length // blocks[length] for length in capped) / units)))
        if even := {n: n // block // ratio for n, block in blocks.items() if n // block % ratio == 0}:
            yield self._widths(even), ratio
        # Code may name the length of a flattened picture or of an embedding.
        named = {n for length, block in blocks.items() if block > 1 for n in (length, length // block)}
        named |= {layer.module.embedding_dim for layer in self._layers if isinstance(layer.module, EMBEDDINGS)}
        if named & capped.keys() and capped.keys() - named:
            yield self._widths({length: units for length in capped if length not in named}), 1

    def _widths(self, units: dict[int, int]) -> tuple[Width, ...]:
        return tuple(
            Width(length, count, self._blocks[length], tuple(filter(self._spared.__contains__, self._axes[length])))
            for length, count in sorted(units.items())
        )

    def _network(self, widths: tuple[Width, ...], ratio: int) -> Network:
        network = self._architecture.with_weights(blank(self._reference, widths))
        lengths = {width.length: width.units * width.block for width in widths}
        for module in network.module.modules():
            for key, value in vars(module).items():
                if key == "normalized_shape":
                    vars(module)[key] = tuple(lengths.get(length, length) for length in value)
                elif type(value) is int and HEAD_SIZE.search(key) and key != "all_head_size":
                    vars(module)[key] = value // ratio
                elif type(value) is int and not re.search("heads?$|^num_groups$|_idx$|^input_size$", key):
                    vars(module)[key] = lengths.get(value, value)
        return network

    def _gains(self, widths: tuple[Width, ...], ratio: int) -> Iterator[dict[str, int]]:
        small, octaves = narrowed(self._reference, widths), round(math.log2(ratio))
        # The decoder shares a column's weight among its copies. That is wrong where columns are outputs.
        summing = {
            name for layer in self._layers if not isinstance(layer.module, EMBEDDINGS) for name in layer.matrices
        }
        gains = {
            name: round(4 * math.log2(tensor.shape[1] / small[name].shape[1]))
            for name, tensor in self._reference.items()
            if name not in summing and tensor.shape[1:2] != small[name].shape[1:2]
        }
        yield gains
        # Repeating units multiplies attention's products by the ratio. Some code divides by the root of it again.
        if octaves and (of_attention := _attention_gains(self._layers, self._reference)):
            for power in (1, 2):
                yield gains | {name: gain * power * octaves for name, gain in of_attention.items()}

    def _is_faithful(self, narrow: Narrow) -> bool:
        with suppress(Exception), full_precision():
            state = lively(narrow.network.module, narrowed(self._reference, narrow.widths))
            ours = narrow.network.with_weights(state).scores(self._inputs).log_softmax(1)
            state |= {name: state[name] * 2 ** (gain / 4) for name, gain in narrow.gains.items()}
            whole = self._architecture.with_weights(widened(state, self._reference, narrow.widths))
            theirs = whole.scores(self._inputs).log_softmax(1)
            return ours.shape == theirs.shape and bool(
                (ours - theirs).abs().max() < 1e-3 * (ours - ours[0]).abs().max()
            )
        return False


def _fixed_axes(reference: State, layers: list[Layer]) -> set[Axis]:
    """Those that belong to the data, the classes or a kernel's window."""
    fixed = {(name, 0) for name in (*layers[-1].matrices, *layers[-1].vectors)}
    for layer in layers:
        fixed |= {(name, axis) for name in layer.matrices for axis in range(2, reference[name].ndim)}
        if isinstance(layer.module, EMBEDDINGS):
            fixed.add((layer.matrices[0], 0))
        elif layer.reads_data:
            fixed |= {(name, 1) for name in layer.matrices if name == layer.matrices[0] or "weight_ih_l0" in name}
    owned = {name for layer in layers for name in layer.matrices}
    # Of any other tensor, such as a table of positions, only the last axis that is longer than 1 counts units.
    for name, tensor in reference.items():
        if name not in owned:
            fixed |= {(name, axis) for axis in [axis for axis, n in enumerate(tensor.shape) if n > 1][:-1]}
    return fixed


def _attention_gains(layers: list[Layer], reference: State) -> dict[str, int]:
    """Gains that divide each product of a query and a key by √2, and leave the rest as it is."""
    gains: dict[str, int] = {}
    for index, layer in enumerate(layers[:-1]):
        first, shape = layer.matrices[0], reference[layer.matrices[0]].shape
        bias = [name for name in layer.vectors if name == first.removesuffix("weight") + "bias"]
        if shape[0] == 3 * shape[1] and not isinstance(layer.module, nn.RNNBase):
            output = (
                layer.matrices[1] if isinstance(layer.module, nn.MultiheadAttention) else layers[index + 1].matrices[0]
            )
            gains |= dict.fromkeys([first, *bias], -1) | {output: 1}
        elif [other.source for other in layers[index : index + 3]] == [layer.source] * 3:
            gains |= dict.fromkeys([first, *bias], -2)
    return gains
