"""Steps with nothing learned, read as layers: pooling, padding and rearranging, each with its Lipschitz constant."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from adlcert.norms.layers import Pool
from adlcert.norms.spectral import upward

_MATRICES = {"mean", "sum", "pad", "getitem", "permute", "transpose", "swapaxes", "movedim", "flip", "roll"}
_MATRICES |= {f"{kind}avg_pool{axes}d" for kind in ("", "adaptive_") for axes in (1, 2, 3)}
_MAXIMA = {"amax"} | {f"{kind}max_pool{axes}d" for kind in ("", "adaptive_") for axes in (1, 2, 3)}
POOLS = _MATRICES | _MAXIMA


def read_pool(operation: str, call: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Pool | None:
    """None unless the step treats every example alike and alone, and sends zero to zero."""

    def function(value: Tensor) -> Tensor:
        return call(value, *args, **kwargs)

    if not _acts_on_each_example(function, x.shape):
        return None
    shape, out_shape = tuple(x.shape[1:]), tuple(function(x).shape[1:])
    if operation in _MATRICES:
        window, squared_slope = 1, _squared_norm(function, x.shape)
    elif operation == "amax":
        window, squared_slope = math.prod(shape) // math.prod(out_shape), 1
    elif operation.startswith("adaptive"):
        window, squared_slope = _adaptive_windows(shape, out_shape)
    else:
        window, squared_slope = _sliding_windows(int(operation[-2]), *args, **kwargs)
    return Pool(
        kind=operation,
        arguments=_full_repr([args, sorted(kwargs.items())]),
        function=function,
        slope=upward(math.sqrt(squared_slope)),
        window=window,
        padding=_padding(*args, **kwargs) if operation == "pad" else None,
        in_shape=shape,
        out_shape=out_shape,
    )


def per_axis(setting: int | Sequence[int], axes: int) -> list[int]:
    values = list(setting) if isinstance(setting, Sequence) else [setting]
    return values * axes if len(values) == 1 else values


def _acts_on_each_example(function: Callable[[Tensor], Tensor], shape: torch.Size) -> bool:
    """Move one positive random example through a batch of zeros: its output must move with it."""
    batch = torch.zeros(shape, dtype=torch.float64)
    batch[0] = 1 + torch.rand(shape[1:], dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    first = function(batch)
    if first.shape[:1] != shape[:1] or first.dtype != batch.dtype or first[1:].any() or not (first >= 0).all():
        return False
    return all(torch.allclose(function(batch.roll(row, 0)), first.roll(row, 0)) for row in range(1, shape[0]))


def _squared_norm(matrix: Callable[[Tensor], Tensor], shape: torch.Size) -> float:
    """With no negative entry, ‖A‖² is at most the largest row sum of AᵀA."""
    with torch.enable_grad():
        ones = torch.ones(shape, dtype=torch.float64, requires_grad=True)
        return float(torch.autograd.grad(matrix(ones).square().sum() / 2, ones)[0].max())


def _sliding_windows(
    axes: int, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, *_: Any, **__: Any
) -> tuple[int, int]:
    """The size of a window, and the most windows that share a value. A maximum moves no more than its window."""
    sizes, strides, dilations = (per_axis(value, axes) for value in (kernel_size, stride or kernel_size, dilation))
    shared = [min(k, (k - 1) * d // s + 1) for k, s, d in zip(sizes, strides, dilations, strict=True)]
    return math.prod(sizes), math.prod(shared)


def _adaptive_windows(shape: Sequence[int], out_shape: Sequence[int]) -> tuple[int, int]:
    window = shared = 1
    for size, count in zip(shape, out_shape, strict=True):
        even = size % count == 0
        window *= size // count if even else -(-size // count) + 1
        shared *= 1 if even else -(-count // size) + 1
    return window, shared


def _padding(pad: Sequence[int], mode: str = "constant", value: float | None = None) -> tuple[Sequence[int], str]:
    return pad, mode


def _full_repr(value: object) -> str:
    """In full, where `repr` would shorten a tensor of indices."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_full_repr, value))}]"
    return repr(value.tolist() if hasattr(value, "tolist") else value)
