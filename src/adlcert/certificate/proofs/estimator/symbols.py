"""Running a module with its trained tensors replaced by symbols, which record what is done to them.

A symbol has a shape and no values. So whatever the module computes or decides in plain tensors is a function of the
input and the reference alone, and all that the trained values can do to the output is in the record.
"""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from adlcert.certificate.state import tensors

RESHAPES = {"view", "_unsafe_view", "squeeze", "unsqueeze", "detach", "alias", "clone"}  # keep the row-major order
TRANSPOSES = {"t", "transpose", "permute"}
ARITHMETIC = {"add", "sub", "mul", "div", "neg"}
ENDINGS = {"_softmax", "_log_softmax", "sigmoid"}
KNOWN = RESHAPES | TRANSPOSES | ARITHMETIC | ENDINGS | {"mm", "addmm", "erf", "exp", "index"}


class FormError(ValueError):
    """The network is not proved to be linear, or of depth 2 with erf, on features that the reference fixes."""


class Symbol(Tensor):
    """A trained tensor, which `operation` names and which has no `function`, or a call that involves one."""

    operation: str
    function: Any
    arguments: Sequence[Any]
    __torch_function__: Any = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, like: Tensor, operation: str, function: Any = None, arguments: Sequence[Any] = ()) -> Any:
        symbol = Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype, device=like.device)
        symbol.operation, symbol.function, symbol.arguments = operation, function, arguments
        return symbol

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> "Symbol":  # type: ignore[override]
        operation = function.overloadpacket.__name__
        if operation not in KNOWN or set(kwargs or ()) - {"memory_format"}:
            shown = "item" if operation == "_local_scalar_dense" else operation
            how = " with options" if operation in KNOWN else ""
            raise FormError(f"it applies `{shown}`{how} to trained values")
        like = function(*tree_map_only(Symbol, _zeros, args))
        # Copies, because the module may go on to overwrite a plain tensor.
        return Symbol(like, operation, function, tree_map_only(Tensor, _kept, args))


def with_symbols(module: nn.Module, moving: Collection[str]) -> nn.Module:
    """A copy in eval mode that shares the tensors which do not move."""
    replaced = {id(t): Symbol(t, name) if name in moving else t for name, t in tensors(module).items()}
    return copy.deepcopy(module, replaced).eval()


def _zeros(symbol: Symbol) -> Tensor:
    return torch.zeros(symbol.shape, dtype=symbol.dtype, device=symbol.device)


def _kept(tensor: Tensor) -> Tensor:
    return tensor if isinstance(tensor, Symbol) else tensor.clone()
