"""Running anyone's code in float64, whatever types it asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from adlcert.certificate.proofs.replay import kernels

NARROW = (torch.float32, torch.float16, torch.bfloat16)


@contextmanager
def in_float64() -> Iterator[None]:
    """Every floating tensor that torch makes or is given within this block is float64."""
    before, cudnn = torch.get_default_dtype(), torch.backends.cudnn.enabled
    torch.set_default_dtype(torch.float64)
    torch.backends.cudnn.enabled = False  # its recurrent layers have no gradient in eval mode
    try:
        with _Promotion():
            yield
    finally:
        torch.set_default_dtype(before)
        torch.backends.cudnn.enabled = cudnn


def _rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """The default ε depends on the type, and the network that is counted has float32's."""
    return torch.rms_norm(input, normalized_shape, weight, torch.finfo(torch.float32).eps if eps is None else eps)


def _view(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The kernels leave tensors in a layout that not every view fits."""
    try:
        return tensor.view(*args, **kwargs)
    except RuntimeError:
        return tensor.contiguous().view(*args, **kwargs)


_REPLACED: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([Tensor.float, Tensor.half, Tensor.bfloat16], Tensor.double),
    **dict.fromkeys([F.rms_norm, torch.rms_norm], _rms_norm),
    **{pool: kernels.pooling(pool) for pool in (F.max_pool2d, F.avg_pool2d)},
    F.conv2d: kernels.conv2d,
    F.batch_norm: kernels.batch_norm,
    Tensor.view: _view,
    Tensor.view_as: Tensor.reshape_as,
}


class _Promotion(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = {name: _promoted(value) for name, value in (kwargs or {}).items()}
        return _REPLACED.get(func, func)(*map(_promoted, args), **keywords)


def _promoted(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.double() if value.dtype in NARROW else value
    if type(value) in (list, tuple):
        return type(value)(map(_promoted, value))
    if isinstance(value, torch.dtype):
        return torch.float64 if value in NARROW else value
    return torch.float64 if value is torch.FloatTensor else value
