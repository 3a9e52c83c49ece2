"""Convolution, pooling and batch normalisation that are quick in float64. They compute what torch's own do.

All keep the batch last in memory, so that every copy moves long runs and a convolution is one matrix product.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from adlcert.certificate.proofs.replay.windows import Geometry, bands
from adlcert.certificate.proofs.replay.winograd import Winograd

STACK = 32  # rows that make a product efficient
WIDE = 32  # channels from which Winograd's method repays its transforms


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    size, dilation = tuple(weight.shape[2:]), _pair(dilation)
    if padding == "same" and all(length % 2 for length in size):
        padding = [gap * (length // 2) for gap, length in zip(dilation, size, strict=True)]
    if isinstance(padding, str) or input.ndim != 4 or input.shape[1] != weight.shape[1] * groups:
        return F.conv2d(input, weight, bias, stride, padding, dilation, groups)
    window, x = Geometry(size, _pair(stride), _pair(padding), dilation), input.permute(1, 2, 3, 0)
    if groups == 1 and x.shape[1] * x.shape[2] < size[0] * size[1]:
        output = _dense(x, weight, window)
    elif groups == 1 and window == (size, (1, 1), (1, 1), (1, 1)) and size == (3, 3) and min(weight.shape[:2]) >= WIDE:
        output = Winograd.apply(x, weight)
    elif groups == 1 and window.stride[0] == dilation[0] == 1:
        output = _stacked(x, weight, window)
    else:
        output = _Convolution.apply(x, weight, window, groups)
    output = output if bias is None else output.add_(bias.view(-1, 1, 1, 1))
    return output.permute(3, 0, 1, 2)


def pooling(pool: Callable[..., Any]) -> Callable[..., Any]:
    """Pooling treats batch and channels alike, and is quick along whichever comes last in memory."""

    def swapped(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if input.ndim != 4 or input.stride(0) != 1:
            return pool(input, *args, **kwargs)
        return pool(input.transpose(0, 1), *args, **kwargs).transpose(0, 1)

    return swapped


def batch_norm(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if input.ndim != 4 or input.stride(0) != 1:
        return F.batch_norm(input, *args, **kwargs)
    x = input.permute(1, 2, 3, 0)
    return F.batch_norm(x.reshape(1, len(x), -1), *args, **kwargs).view(x.shape).permute(3, 0, 1, 2)


def _dense(x: Tensor, weight: Tensor, window: Geometry) -> Tensor:
    """On an image smaller than the kernel, most of a patch is padding, and the layer's whole matrix is cheaper."""
    channels, rows, columns, batch = x.shape
    pixels = torch.eye(rows * columns, dtype=x.dtype, device=x.device).view(1, rows, columns, -1)
    meets = window.patches(window.pad(pixels))[0].flatten(0, 1)  # which tap joins which output to which pixel
    matrix = (weight.flatten(2) @ meets.flatten(1)).view(len(weight), channels, -1, rows * columns).transpose(1, 2)
    output = matrix.reshape(-1, channels * rows * columns) @ x.reshape(-1, batch)
    return output.view(len(weight), *meets.shape[1:3], batch)


def _stacked(x: Tensor, weight: Tensor, window: Geometry) -> Tensor:
    """With few output channels, neighbouring rows are computed as further channels, from one taller patch."""
    rows = x.shape[1] + 2 * window.padding[0] - window.size[0] + 1
    count = next((count for count in (4, 2) if count * len(weight) <= STACK and not rows % count), 1)
    if count == 1 or window.size[0] == 1:
        return _Convolution.apply(x, weight, window, 1)
    weight = torch.stack([F.pad(weight, (0, 0, row, count - 1 - row)) for row in range(count)], 1).flatten(0, 1)
    output = _Convolution.apply(x, weight, window._replace(size=weight.shape[2:], stride=(count, window.stride[1])), 1)
    return output.unflatten(0, (-1, count)).transpose(1, 2).reshape(-1, rows, *output.shape[2:])


class _Convolution(torch.autograd.Function):
    """The patches are copied a band of rows at a time, and again for the gradient, so that memory stays small."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, window: Geometry, groups: int) -> Tensor:
        padded, matrices = window.pad(x), weight.reshape(groups, len(weight) // groups, -1)
        ctx.save_for_backward(padded, weight)
        ctx.window, ctx.groups = window, groups
        patches = window.patches(padded)
        output = x.new_empty(len(weight), *patches.shape[3:])
        for rows in bands(patches):
            columns = patches[:, :, :, rows].reshape(groups, matrices.shape[2], -1)
            _multiply(output[:, rows].view(*matrices.shape[:2], -1), matrices, columns, keep=0)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (padded, weight), window, groups = ctx.saved_tensors, ctx.window, ctx.groups
        gradient, matrices = gradients[0].contiguous(), weight.reshape(groups, len(weight) // groups, -1)
        for_input, for_weight = ctx.needs_input_grad[:2]
        patches, of_weight = window.patches(padded), torch.zeros_like(matrices)
        of_input = torch.zeros_like(padded) if for_input else padded
        for rows in bands(patches):
            band = gradient[:, rows].view(*matrices.shape[:2], -1)
            if for_weight:
                columns = patches[:, :, :, rows].reshape(groups, matrices.shape[2], -1)
                _multiply(of_weight, band, columns.mT, keep=1)
            if for_input:
                targets = window.patches(of_input)[:, :, :, rows]
                spread = band.new_empty(targets.shape)
                _multiply(spread.view(groups, matrices.shape[2], -1), matrices.mT, band, keep=0)
                for target, tap in zip(_taps(targets), _taps(spread), strict=True):  # one by one, as patches overlap
                    target.add_(tap)
        (top, left), (height, width) = window.padding, padded.shape[1:3]
        inside = of_input[:, top : height - top, left : width - left]
        return inside if for_input else None, of_weight.view(weight.shape), None, None


def _taps(patches: Tensor) -> Iterator[Tensor]:
    return (tap for row in patches.unbind(1) for tap in row.unbind(1))


def _multiply(out: Tensor, left: Tensor, right: Tensor, keep: int) -> None:
    if len(out) == 1:
        out[0].addmm_(left[0], right[0], beta=keep)
    else:
        out.baddbmm_(left, right, beta=keep)


def _pair(value: Any) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values[0], values[-1]
