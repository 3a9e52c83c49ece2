"""A model's Python attributes as text, which can be compared and paid for."""

import inspect
import pickle
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from adlcert.certificate.bits import natural
from adlcert.certificate.state import tensors

# The settings of these libraries' layers, such as a stride, are part of the architecture.
LIBRARIES = ("torch", "torchvision", "timm", "transformers", "peft", "adlcert", "logging")
LONGEST = 2**12  # items of one list or array; no certificate could pay for so many
DEEPEST = 8


def from_library(thing: Any) -> bool:
    return str(thing if isinstance(thing, str) else thing.__module__).partition(".")[0] in LIBRARIES


def spelled(value: Any, model: nn.Module) -> str:
    """All the data that can be reached from `value`. Code is left out, and so are the model's layers and tensors."""

    def text(item: Any, within: tuple[int, ...]) -> str:
        if isinstance(item, Tensor | np.ndarray | np.generic):
            if isinstance(item, Tensor) and any(item is tensor for tensor in tensors(model).values()):
                return ""
            item = item.reshape(-1)[:LONGEST].tolist()
        if item is None or isinstance(item, bool | int | float):
            return "." if item is None else repr(item + 0)
        if isinstance(item, str | bytes):
            return repr(item)
        if id(item) in within or len(within) > DEEPEST:
            return ""
        parts = [text(part, (*within, id(item))) for part in _parts(item)[:LONGEST]]
        return f"[{','.join(parts)}]" if any(parts) else ""

    return text(value, ())


def bits_for(text: str) -> int:
    """In a prefix-free code: its length, then 4 bits for each character of a number or a list, and 12 for any other."""
    encoded = text.encode(errors="replace")
    return len(natural(len(encoded))) + sum(4 if byte in b"0123456789.,-[]" else 12 for byte in encoded)


def _parts(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        # A hook's key only counts the hooks made so far.
        return [part for key, value in item.items() for part in ([value] if callable(value) else [key, value])]
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    if isinstance(item, range | slice):
        return [item.start, item.stop, item.step]
    if isinstance(item, partial):
        return [item.func, *item.args, *item.keywords.values()]
    if inspect.ismethod(item):
        return [item.__self__, item.__func__]
    if inspect.isfunction(item):
        captured = [*inspect.getclosurevars(item).nonlocals.values(), *(item.__kwdefaults__ or {}).values()]
        return [] if from_library(item) else [*captured, *(item.__defaults__ or ())]
    if isinstance(item, nn.Module | type) or inspect.ismodule(item) or inspect.isbuiltin(item):
        return []
    if from_library(type(item)):
        return []
    if fields := getattr(item, "__dict__", None):
        return list(fields.values())
    with suppress(Exception):  # what cannot be pickled is a lock, a file or the like
        return [pickle.dumps(item)]
    return []
