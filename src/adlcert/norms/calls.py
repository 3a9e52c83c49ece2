"""One call to torch, read as layers. Only what is listed here is understood; everything else is opaque.

Each reader takes the arguments of the torch function that it reads, and returns None for those it does not cover.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from adlcert.norms.activations import NONLINEARITIES
from adlcert.norms.convolution import Axis
from adlcert.norms.layers import ActivationLayer, Affine, Join, Node, Sum
from adlcert.norms.pools import POOLS, per_axis, read_pool

Steps = Sequence[Node | None]  # applied in turn; none at all for a call that changes no value

_RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"}
_COPIES = {"contiguous", "clone", "detach", "to", "type", "type_as", "float", "double", "cpu"}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}
_SUMS = {"add", "iadd", "radd"}
_JOINS = {"cat", "concat", "concatenate"}
# For a constant c, the scale and the shift of x ↦ x·scale + shift. A leading r means that c comes first.
_ARITHMETIC: dict[str, Callable[[Tensor], tuple[Tensor, Tensor | None]]] = {
    **dict.fromkeys(_SUMS, lambda c: (torch.ones_like(c), c)),
    **dict.fromkeys(["sub", "isub"], lambda c: (torch.ones_like(c), -c)),
    "rsub": lambda c: (-torch.ones_like(c), c),
    **dict.fromkeys(["mul", "imul", "rmul"], lambda c: (c, None)),
    **dict.fromkeys(["div", "idiv", "truediv", "itruediv"], lambda c: (1 / c, None)),
}


def read_call(
    name: str, function: Callable[..., Tensor], args: Sequence[Any], kwargs: dict[str, Any], varying: Sequence[Tensor]
) -> Steps:
    """`varying` are the arguments that depend on the input. A None among the steps makes the call opaque."""
    kwargs = {key: value for key, value in kwargs.items() if key != "inplace"}
    x = varying[0]
    if name in _JOINS:
        return [_join(len(varying), *args, **kwargs)]
    if name in _SUMS and len(varying) == 2:
        return [Sum(in_shape=_shape(x), out_shape=_shape(x)) if x.shape == varying[1].shape and not kwargs else None]
    if name in _ARITHMETIC and len(varying) == 1 and len(args) == 2 and not kwargs:
        name, constant = (name, args[1]) if args[0] is x else (f"r{name}", args[0])
        return [_arithmetic(name, x, constant)]
    if name == "addmm" and len(varying) == 1:
        return _addmm(x, *args, **kwargs)
    if not args or args[0] is not x or len(varying) > 1:
        return [None]
    if name in _RESHAPES | _COPIES:
        return []
    if name in _DROPOUTS:
        return _dropout(*args, **kwargs)
    if name in POOLS:
        return [read_pool(name, function, *args, **kwargs)]
    if name in NONLINEARITIES and not any(isinstance(value, Tensor) for value in [*args[1:], *kwargs.values()]):
        known, shape = NONLINEARITIES[name](*args[1:], **kwargs), _shape(x)
        return [ActivationLayer(kind=known.name, function=known, in_shape=shape, out_shape=shape) if known else None]
    return _AFFINE[name](*args, **kwargs) if name in _AFFINE else [None]


def _shape(batch: Tensor) -> tuple[int, ...]:
    return tuple(batch.shape[1:])


def _dropout(x: Tensor, p: float, training: bool) -> Steps:
    return [None] if training and p > 0 else []


def _join(varying: int, tensors: Sequence[Tensor], dim: int = 0) -> Join | None:
    if varying != len(tensors) or dim % tensors[0].ndim != 1:
        return None
    return Join(out_shape=(sum(tensor[0].numel() for tensor in tensors),))


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Steps:
    if x.ndim < 2 or weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return [None]
    (outputs, inputs), rows = weight.shape, math.prod(x.shape[1:-1])
    if rows == 1:
        return [Affine(kind="dense", weight=weight, bias=bias, in_shape=(inputs,), out_shape=(outputs,))]
    # Applied to each row of an example, it is a convolution of one tap between two transpositions.
    before, after = x.new_zeros(len(x), rows, inputs), x.new_zeros(len(x), outputs, rows)
    return [
        read_pool("transpose", torch.transpose, before, 1, 2),
        *_convolution(before.mT, weight[..., None], bias),
        read_pool("transpose", torch.transpose, after, 1, 2),
    ]


def _matmul(x: Tensor, other: Tensor) -> Steps:
    return _linear(x, other.reshape(len(other), -1).T) if other.ndim <= 2 else [None]


def _addmm(x: Tensor, input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Steps:
    """beta·input + alpha·mat1·mat2, if only mat1 varies and every example gets the same row of `input`."""
    if mat1 is not x or (input.ndim == 2 and len(input) != 1):
        return [None]
    weight, bias = mat2.T, input.reshape(-1).expand(mat2.shape[1])
    return _linear(x, weight if alpha == 1 else alpha * weight.double(), bias if beta == 1 else beta * bias.double())


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Steps:
    if x.ndim != weight.ndim:
        return [None]
    taps, count = weight.shape[2:], weight.ndim - 2
    strides, dilations = per_axis(stride, count), per_axis(dilation, count)
    if padding == "same":
        totals = [(k - 1) * d for k, d in zip(taps, dilations, strict=True)]
        sides = [(total // 2, total - total // 2) for total in totals]
    else:
        sides = [(side, side) for side in per_axis(0 if padding == "valid" else padding, count)]
    axes = tuple(Axis(*settings) for settings in zip(x.shape[2:], taps, strides, dilations, sides, strict=True))
    out_shape = (len(weight), *(len(axis.windows) for axis in axes))
    layer = Affine(
        kind="convolution", weight=weight, bias=bias, axes=axes, groups=groups, in_shape=_shape(x), out_shape=out_shape
    )
    return [layer]


def _batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Steps:
    if training:
        return [None]
    scale = (1 if weight is None else weight.double()) / (running_var.double() + eps).sqrt()
    return [_scaling(_shape(x), scale, (0 if bias is None else bias.double()) - running_mean.double() * scale)]


def _arithmetic(name: str, x: Tensor, constant: Tensor | float) -> Affine | None:
    value = torch.as_tensor(constant, dtype=torch.float64)
    if name not in _ARITHMETIC or value.ndim > x.ndim:
        return None
    value = value.reshape(*[1] * (x.ndim - value.ndim), *value.shape)
    if len(value) != 1 or torch.broadcast_shapes(value.shape, x.shape) != x.shape:
        return None
    by_channel = x.ndim > 1 and math.prod(value.shape[2:]) == 1
    if by_channel:
        return _scaling(_shape(x), *_ARITHMETIC[name](value.flatten().expand(x.shape[1])))
    return _scaling((x[0].numel(),), *_ARITHMETIC[name](value[0].expand(x.shape[1:]).flatten()))


def _scaling(shape: tuple[int, ...], scale: Tensor, shift: Tensor | None) -> Affine:
    axes = tuple(Axis(size, taps=1) for size in shape[1:])
    weight = scale.reshape(-1, *[1] * len(shape))
    return Affine(
        kind="scaling", weight=weight, bias=shift, axes=axes, groups=shape[0], in_shape=shape, out_shape=shape
    )


_AFFINE: dict[str, Callable[..., Steps]] = {
    "linear": _linear,
    **dict.fromkeys(["matmul", "mm"], _matmul),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], _convolution),
    "batch_norm": _batch_norm,
}
