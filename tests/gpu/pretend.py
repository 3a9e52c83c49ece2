"""A pretend accelerator: CPU tensors whose storage is marked, under torch's rules for mixing devices.

It finds tensors on the wrong device. It says nothing about kernels, rounding, streams or NCCL.
"""

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAY_MIX = {"copy_", "__deepcopy__", "_has_compatible_shallow_copy_type", "__set__"}
NO_TENSOR_MOVES = {"untyped_storage", "is_floating_point", "size", "dim", "numel", "__len__", "__hash__"}


def leaves(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)


class Pretend(TorchFunctionMode):
    def __init__(self, kind="cuda"):
        super().__init__()
        self.device, self.calls, self._marked = torch.device(kind, 0), 0, weakref.WeakSet()

    def holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._marked

    def wrapper(self, make, cls, shape, *, dtype, device):
        """For `Tensor._make_wrapper_subclass`, which no mode sees."""
        made = make(cls, shape, dtype=dtype, device="cpu")
        return made if device.type == "cpu" else self._mark(made)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name == "__get__" and (key := func.__self__.__name__) in ("device", "is_cuda", "is_cpu"):
            found = {"device": self.device, "is_cuda": self.device.type == "cuda", "is_cpu": False}
            return found[key] if self.holds(args[0]) else func(*args)
        if name in NO_TENSOR_MOVES or name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        given = list(leaves([args, kwargs] if name != "__deepcopy__" else args[0]))
        there = any(map(self.holds, given))
        if there and name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name in ("__getitem__", "__setitem__") and self.holds(args[0]):  # the indices may be anywhere
            given = list(leaves(args[2:])) if list(leaves(args[1])) else []
        if there and name not in MAY_MIX and any(t.ndim and not self.holds(t) for t in given):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if kwargs.get("device") is not None and not self._is_meta(kwargs["device"]):
            there, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", "cpu"
            if name in ("as_tensor", "tensor") and given and self.holds(given[0]) != there:
                args = (args[0].clone(), *args[1:])
        result = func(*args, **kwargs)
        return self._mark(result) if there and name != "copy_" else result

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            args = (name,)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor) and self.holds(args[0]):
            device = self.device
        if device is not None and self._is_meta(device):
            return tensor.to(*args, **kwargs)
        there = self.holds(tensor) if device is None else device.type != "cpu"
        options = {"memory_format": layout} if layout else {}
        moved = tensor.to(dtype or tensor.dtype, copy=copy or there != self.holds(tensor), **options)
        return self._mark(moved) if there else moved

    def _is_meta(self, device):
        return torch.device(device).type == "meta"

    def _mark(self, result):
        for tensor in leaves(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("the MPS framework doesn't support float64")
            self._marked.add(tensor.untyped_storage())
            self.calls += 1
        return result
