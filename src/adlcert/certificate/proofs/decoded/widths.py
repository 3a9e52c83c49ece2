"""A message may describe a narrow network, whose units are then repeated to fill the architecture's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.bits import Bits, MessageError, Reader, natural
from adlcert.certificate.state import State

Axis = tuple[str, int]  # a tensor's name and one of its dimensions


@dataclass(frozen=True)
class Width:
    """What becomes of the axes of one length."""

    length: int
    units: int  # in the narrow network
    block: int = 1  # the entries of one unit, such as the pixels of a flattened channel
    spared: tuple[Axis, ...] = ()  # these keep their length


def describable(reference: Mapping[str, Tensor]) -> list[str]:
    return sorted(name for name, tensor in reference.items() if tensor.is_floating_point() and tensor.numel())


def axes_by_length(reference: Mapping[str, Tensor]) -> dict[int, list[Axis]]:
    found: dict[int, list[Axis]] = {}
    for name in describable(reference):
        for dimension, length in enumerate(reference[name].shape):
            found.setdefault(length, []).append((name, dimension))
    return {length: found[length] for length in sorted(found) if length > 1}


def write_widths(widths: Sequence[Width], reference: Mapping[str, Tensor]) -> Bits:
    fields, by_length = [], {width.length: width for width in widths}
    for length, axes in axes_by_length(reference).items():
        if (width := by_length.get(length)) is None:
            fields.append("0")
            continue
        fields += ["1", natural(width.block - 1), natural(width.units - 1, 3), natural(len(width.spared))]
        places = [axes.index(axis) for axis in width.spared]
        fields += [natural(place - before - 1) for before, place in zip([-1, *places], places, strict=False)]
    return "".join(fields)


def read_widths(reader: Reader, reference: Mapping[str, Tensor]) -> tuple[Width, ...]:
    widths = []
    for length, axes in axes_by_length(reference).items():
        if reader.fixed(1):
            block = reader.natural(length - 1) + 1
            if length % block:
                raise MessageError(f"blocks of {block} do not fill an axis of length {length}")
            units, spared, place = reader.natural(length // block - 2, 3) + 1, [], -1
            for _ in range(reader.natural(len(axes) - 1)):
                place += 1 + reader.natural(len(axes) - place - 2)
                spared.append(axes[place])
            widths.append(Width(length, units, block, tuple(spared)))
    if not widths:
        raise MessageError("its narrow network is no narrower")
    return tuple(widths)


def narrowed(reference: Mapping[str, Tensor], widths: Sequence[Width]) -> State:
    """The leading corner of each tensor."""
    state = dict(reference)
    for (name, dimension), width in _cut_axes(reference, widths):
        state[name] = state[name].narrow(dimension, 0, width.units * width.block)
    return state


def blank(reference: Mapping[str, Tensor], widths: Sequence[Width]) -> State:
    """The narrow network before any part. A tensor that was cut is zero, unless it is constant, as gains are."""
    state = narrowed(reference, widths)
    for name, tensor in state.items():
        if tensor.shape != reference[name].shape and tensor.min() != tensor.max():
            state[name] = torch.zeros(tensor.shape)
    return state


def widened(narrow: State, reference: Mapping[str, Tensor], widths: Sequence[Width]) -> State:
    """The copies of a column share its weight, so that a layer's sums stay the same."""
    state = dict(narrow)
    for (name, dimension), width in _cut_axes(reference, widths):
        places, tensor = torch.arange(width.length), state[name]
        sources = places // width.block * width.units // (width.length // width.block) * width.block
        sources += places % width.block
        if dimension == 1:
            tensor = tensor / sources.bincount().view(-1, *[1] * (tensor.ndim - 2))
        state[name] = tensor.index_select(dimension, sources)
    return state


def _cut_axes(reference: Mapping[str, Tensor], widths: Sequence[Width]) -> list[tuple[Axis, Width]]:
    axes = axes_by_length(reference)
    return [(axis, width) for width in widths for axis in axes[width.length] if axis not in width.spared]
