"""Tables that code takes from the script that calls adlcert. That script has the data in hand, so they may be fitted.

The tables of a file that is only imported, or named as `file.py:name`, count as its code.
"""

import dis
import inspect
import math
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from adlcert.certificate.python_values import from_library
from adlcert.certificate.state import tensors

FEW_NUMBERS = 16  # more than this in one place are data, not a setting
FEW_VALUES = 4  # and so are more distinct ones than this, unless they look like the widths of layers
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
BLIND = ("shape", "size", "ndim", "dtype", "device", "append")  # attributes that read none of a table's values
CodeRun = dict[CodeType, tuple[dict[str, Any], dict[str, Any]]]  # with its globals and its closure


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
    elif callable(code) and _is_script(type(code).__module__) and not from_library(type(code)):
        named = getattr(code, "__dict__", {})
    found = {name: value for name, value in named.items() if _is_data(value)}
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


@contextmanager
def code_run() -> Iterator[CodeRun]:
    """Notes the user's code that runs within the block, however it is reached."""
    run: CodeRun = {}

    def calling(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and (code := frame.f_code) not in run and is_users(frame):
            closure = {name: frame.f_locals.get(name) for name in code.co_freevars}
            run[code] = frame.f_globals, closure

    profiler = sys.getprofile()
    sys.setprofile(calling)
    try:
        yield run
    finally:
        sys.setprofile(profiler)


def script_tables(run: CodeRun) -> dict[str, Any]:
    """Those that the script's share of this code names."""
    # An inner function is read with the one that holds it, whose own variables are not the script's.
    inner = {part for code in run for part in code.co_consts if isinstance(part, CodeType)}
    scripts = {name for name in {variables.get("__name__", "") for variables, _ in run.values()} if _is_script(name)}
    outer = [code for code in run if code not in inner and run[code][0].get("__name__") in scripts]
    return {name: value for code in outer for name, value in _used(code, *run[code]) if _is_data(value)}


def is_users(frame: FrameType) -> bool:
    return not from_library(frame.f_globals.get("__name__", ""))


def is_table(value: Any, seen: set[int] | None = None) -> bool:
    seen = set() if seen is None else seen
    if isinstance(value, nn.Module):
        return any(is_lazy(tensor) or is_table(tensor) for tensor in tensors(value).values())
    if callable(value) or inspect.ismodule(value) or id(value) in seen:
        return False
    seen.add(id(value))
    if any(kind.__name__ in ("Dataset", "DataLoader") for kind in type(value).__mro__):
        return True
    if isinstance(value, Tensor):
        return value.numel() > FEW_VALUES and (value.layout != torch.strided or not is_regular(value))
    if hasattr(type(value), "__array__"):
        return math.prod(np.shape(value)) > FEW_VALUES
    if isinstance(value, list | tuple | set | frozenset):
        parts = [*value]
        numbers = _numbers(leaf for part in parts for leaf in (part if isinstance(part, list | tuple) else [part]))
        if len(numbers) > FEW_NUMBERS or len({number for number in numbers if number % 8}) > FEW_VALUES:
            return True
    elif isinstance(value, Mapping):
        if len(_numbers(parts := [*value.values()])) > FEW_NUMBERS:
            return True
    else:
        parts = [] if from_library(type(value)) else [*getattr(value, "__dict__", {}).values()]
    return any(is_table(part, seen) for part in parts)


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


def _is_data(value: Any) -> bool:
    """A table, or a long list of names that code reads: they may be columns that were picked."""
    names = {item for item in value if isinstance(item, str)} if isinstance(value, list | tuple | set) else ()
    return len(names) > FEW_NUMBERS or is_table(value)


def _numbers(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, int | float | np.integer | np.floating)]


def _is_script(name: str) -> bool:
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return name == "__main__" or name in callers


def _variables(function: Any) -> dict[str, Any]:
    """The defaults and outer variables that it uses."""
    in_script, closure = _is_script(function.__module__), {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            closure[name] = cell.cell_contents
    found = dict(_used(function.__code__, function.__globals__ if in_script else {}, closure))
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()] if in_script else []
    return found | {f"default {number} of {function.__name__}": value for number, value in enumerate(defaults)}


def _used(code: CodeType, variables: Mapping[str, Any], closure: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The outer values that it reads, but for those in `x.shape`, `y.max()`, `len(set(y))` and `log[key] = …`."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    closure = {name: value for name, value in closure.items() if name in code.co_freevars}
    for place, step in enumerate(steps):
        outer = {"LOAD_GLOBAL": variables, "LOAD_DEREF": closure}.get(step.opname, {})
        if outer and step.argval in outer and not _within_len(steps[:place]):
            name, value, (first, second, *_) = _part(step.argval, outer[step.argval], steps[place + 1 :] + [step] * 2)
            greatest = first.argval == "max" and "CALL" in second.opname and not second.arg
            if not (first.argval in BLIND or greatest or second.opname == "STORE_SUBSCR"):
                yield name, value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _used(inner, variables, closure)


def _part(name: str, value: Any, steps: list[dis.Instruction]) -> tuple[str, Any, list[dis.Instruction]]:
    """Follows `config.width` and `vocabulary["<pad>"]` to the one entry that they read."""
    key, kind = steps[0].argval, steps[0].opname
    if isinstance(value, dict) and kind == "LOAD_CONST" and steps[1].opname == "BINARY_SUBSCR" and key in value:
        return _part(f"{name}[{key!r}]", value[key], steps[2:])
    if kind == "LOAD_ATTR" and not inspect.ismodule(value):
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        if key in fields:
            return _part(f"{name}.{key}", fields[key], steps[1:])
    return name, value, steps


def _within_len(before: list[dis.Instruction]) -> bool:
    for step in reversed(before):
        if step.argval == "len" or not step.opname.startswith(("LOAD", "PUSH")):
            return bool(step.argval == "len")
    return False
