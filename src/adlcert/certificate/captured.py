"""Tables that code takes from the script that calls adlcert. That script has the data in hand, so they may be fitted.

The tables of a file that is only imported, or named as `file.py:name`, count as its code.
"""

import dis
import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from adlcert.certificate.python_values import DEEPEST, from_library
from adlcert.certificate.state import tensors

FEW_NUMBERS = 16  # more than this in one place are data, not a setting
FEW_VALUES = 4  # and so are more distinct ones than this, unless they look like the widths of layers
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
BLIND = ("shape", "size", "ndim", "dtype", "device", "append")  # attributes that read none of a table's values


def tables_of(code: Any, seen: set[int] | None = None) -> dict[str, Any]:
    """By name, those that a function or a `partial` reaches, also through the script's other functions."""
    seen = set() if seen is None else seen
    if id(code) in seen:
        return {}
    seen.add(id(code))
    named: dict[str, Any] = {}
    if isinstance(code, partial):
        named = {"function": code.func, **{f"argument {n}": value for n, value in enumerate(code.args)}} | code.keywords
    elif inspect.ismethod(code):
        named = {"function": code.__func__} | ({} if isinstance(code.__self__, type) else {"self": code.__self__})
    elif inspect.isfunction(code) and not from_library(code):
        named = _variables(code)
    found = {name: value for name, value in named.items() if is_table(value)}
    for value in named.values():
        found |= tables_of(value, seen)
    return found


def class_tables(module: nn.Module, method: str) -> dict[str, Any]:
    """Those that this method of the user's classes reaches, and those that are attributes of the classes."""
    found: dict[str, Any] = {}
    for kind in {base for layer in module.modules() for base in type(layer).__mro__[:-1] if not from_library(base)}:
        waiting = {name: value for name, value in vars(kind).items() if inspect.isfunction(value)}
        for name in (called := [method]):  # it grows by the methods that each one names
            if function := waiting.pop(name, None):
                found |= tables_of(function)
                called += function.__code__.co_names
        if _is_script(kind.__module__):
            found |= {name: value for name, value in vars(kind).items() if name[:2] != "__" and is_table(value)}
    return found


def global_tables(code: CodeType, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Those that this code names itself, given its module's variables."""
    names = _names_used(code, frozenset(code.co_freevars)) if _is_script(variables.get("__name__", "")) else ()
    return {name: variables[name] for name in names if is_table(variables.get(name))}


def is_table(value: Any, depth: int = 0) -> bool:
    if isinstance(value, nn.Module):
        return any(is_lazy(tensor) or is_table(tensor) for tensor in tensors(value).values())
    if callable(value) or inspect.ismodule(value) or depth > DEEPEST:
        return False
    if isinstance(value, Tensor):
        return value.numel() > FEW_VALUES and not is_regular(value)
    if hasattr(value, "__array__"):
        return np.size(value) > FEW_VALUES
    if isinstance(value, list | tuple | set | frozenset):
        parts = [*value]
        flat = [leaf for part in parts for leaf in (part if isinstance(part, list | tuple) else [part])]
        numbers = [leaf for leaf in flat if isinstance(leaf, int | float | np.number)]
        if len(numbers) > FEW_NUMBERS or len({number for number in numbers if number % 8}) > FEW_VALUES:
            return True
    elif isinstance(value, Mapping):
        parts = [*value.values()]
        if sum(isinstance(part, int | float | np.number) for part in parts) > FEW_NUMBERS:
            return True
    else:
        parts = [] if from_library(type(value)) else [*getattr(value, "__dict__", {}).values()]
    return any(is_table(part, depth + 1) for part in parts)


def is_regular(tensor: Tensor) -> bool:
    """Positions 0, 1, 2, …, zeros, ones, the identity, a causal mask or ImageNet's scaling: nothing was fitted."""
    values = tensor.detach().squeeze()
    if values.ndim > 2 or len(set(values.shape)) > 1:
        return not values.any() or bool((values == 1).all())
    values = values.cpu().float()
    patterns = [torch.zeros_like(values), ones := torch.ones_like(values)]
    if values.ndim == 1:
        patterns += [torch.arange(len(values)), *map(torch.tensor, IMAGENET)]
    elif values.ndim == 2:
        lower = ones.tril()
        patterns += [lower.triu(), lower, 1 - lower, lower.log()]
    return any(values.equal(pattern.float()) for pattern in patterns)


def _is_script(name: str) -> bool:
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return name == "__main__" or name in callers


def _variables(function: Any) -> dict[str, Any]:
    """The defaults and outer variables that it uses for more than their size."""
    in_script = _is_script(function.__module__)
    outer = dict(function.__globals__) if in_script else {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            outer[name] = cell.cell_contents
    found = {name: outer[name] for name in _names_used(function.__code__) if name in outer}
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()] if in_script else []
    return found | {f"default {number} of {function.__name__}": value for number, value in enumerate(defaults)}


def _names_used(code: CodeType, local: frozenset[str] = frozenset()) -> Iterator[str]:
    """All but those in `x.shape`, `y.max()`, `len(set(y))` and `log[key] = …`."""
    steps, local = list(dis.get_instructions(code)), local | set(code.co_cellvars)
    for place, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval not in local):
            attribute, call = [*steps[place + 1 : place + 3], step, step][:2]
            greatest = attribute.argval == "max" and "CALL" in call.opname and not call.arg
            if not (
                attribute.argval in BLIND or greatest or call.opname == "STORE_SUBSCR" or _within_len(steps[:place])
            ):
                yield step.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_used(inner, local)


def _within_len(before: list[dis.Instruction]) -> bool:
    for step in reversed(before):
        if step.argval == "len" or not step.opname.startswith(("LOAD", "PUSH")):
            return bool(step.argval == "len")
    return False
