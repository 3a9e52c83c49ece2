"""Merging scalings (BatchNorm among them) and padding into the layers next to them.

Every decision reads shapes, never values, so a network and its reference fold alike.
"""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from adlcert.norms.layers import Affine, Node, Pool, use_counts


def fold(layers: Sequence[Node]) -> list[Node]:
    uses = use_counts(layers)
    current: dict[Node, Node] = {}  # each original layer that is still there, as it now stands
    for original in layers:
        layer = replace(original, sources=tuple(current[source] for source in original.sources))
        if isinstance(layer, Affine) and uses[original.sources[0]] == 1 and (merged := _merge(layer.sources[0], layer)):
            del current[original.sources[0]]
            layer = merged
        current[original] = layer
    return list(current.values())


def _merge(first: Node, second: Affine) -> Affine | None:
    if isinstance(first, Pool) and first.padding:
        return _fold_padding(first, second, *first.padding)
    if not isinstance(first, Affine):
        return None
    if second.kind == "scaling" and first.out_shape == second.in_shape:
        return _fold_scaling_after(first, second)
    if first.kind == "scaling" and second.kind == "dense":
        return _fold_scaling_before(first, second)
    return None


def _fold_scaling_after(layer: Affine, scaling: Affine) -> Affine:
    scale = scaling.weight.flatten()
    weight = layer.weight * scale.reshape(-1, *[1] * (layer.weight.ndim - 1))
    bias = _total(None if layer.bias is None else layer.bias * scale, scaling.bias)
    return replace(layer, weight=weight, bias=bias, folded=(*layer.folded, scaling.name))


def _fold_scaling_before(scaling: Affine, dense: Affine) -> Affine:
    weight = dense.weight.double()
    shift = None if scaling.bias is None else weight @ scaling.bias.repeat_interleave(scaling.positions)
    weight = weight * scaling.weight.flatten().repeat_interleave(scaling.positions)
    folded = (scaling.name, *scaling.folded)
    return replace(dense, weight=weight, bias=_total(shift, dense.bias), sources=scaling.sources, folded=folded)


def _fold_padding(pad: Pool, layer: Affine, widths: Sequence[int], mode: str) -> Affine | None:
    sides = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    unpadded = layer.kind == "convolution" and not any(any(axis.padding) for axis in layer.axes)
    if not unpadded or pad.out_shape != layer.in_shape or len(sides) != len(layer.axes) or min(widths) < 0:
        return None
    sizes = pad.in_shape[1:]
    axes = tuple(replace(axis, size=sizes[i], padding=sides[i], mode=mode) for i, axis in enumerate(layer.axes))
    return replace(layer, axes=axes, sources=pad.sources, in_shape=pad.in_shape)


def _total(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second
