"""Where a model came from, and so which of its buffers and Python values owe nothing to training.

Code that runs here and now is trusted to hold nothing learned. A model that already exists is not: a value of it
counts as the code's only if its class, called afresh, builds the same.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import permutations
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from adlcert.certificate.captured import FEW_NUMBERS, class_tables, code_run, is_regular, is_table, script_tables
from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.python_values import from_library, spelled
from adlcert.certificate.state import buffers, tensors, unsaved

DATA_FILES = (".pt", ".pth", ".npy", ".npz", ".pkl", ".pickle", ".joblib", ".csv", ".txt", ".json")
MOST_GUESSED = 3  # arguments of one constructor
COMPUTED, RANDOM, FOREIGN = range(3)  # a tensor is made from scalars alone, with chance, or from outside data


@dataclass(frozen=True)
class Build:
    """What one run of a builder made. Tensors go by their contents, which wrapping and copying keep."""

    builder: Callable[[], Any]
    buffers: frozenset[str]
    constants: frozenset[str]  # those that need no paying for: made from no outside data
    parameters: frozenset[str]  # those that it computes, with no chance and no outside data
    varying: frozenset[tuple[int, ...]]  # the shapes of those that another run may make differently
    values: frozenset[tuple[type, str, str]]  # of Python attributes: the layer's class, the name, the value


@dataclass(frozen=True)
class Origin:
    build: Build | None = None  # if code built the model just now
    instance: nn.Module | None = None  # if it did not
    published: str | None = None  # the name of a published model, which brings its own weights
    picks_columns: bool = False  # the model names the columns that it reads
    users_model: Callable[[], Any] = lambda: None  # what they run, if they passed it: a module, or has `predict`
    # Builds with a seed, loads a module's state dict and calls eval(). The counted architecture was built with seed 0.
    deploy: Callable[[nn.Module, int], nn.Module] | None = None

    @cached_property
    def builds(self) -> list[Build]:
        if self.instance is None:
            return [self.build] if self.build else []
        found = []
        for builder in _constructors(self.instance):
            with suppress(Exception, SystemExit):  # a class that cannot be called so vouches for nothing
                found.append(watch(builder)[1])
        return [build for build in found if build]

    def built(self, tensor: Tensor) -> bool:
        """Does fresh code build this buffer?"""
        return is_regular(tensor) or any(contents(tensor) in build.buffers for build in self.builds)

    def constant(self, tensor: Tensor) -> bool:
        """As `built`, but a saved buffer that a constructor fills from outside may be a fitted one, and is left out."""
        return is_regular(tensor) or any(contents(tensor) in build.constants for build in self.builds)


def watch(builder: Callable[[], Any]) -> tuple[Any, Build | None]:
    """What the builder returns, and no `Build` if it handed over a model, or its code uses the script's tables."""
    constructed, construct = set(), nn.Module.__init__

    def noting(layer: nn.Module, *args: Any, **kwargs: Any) -> None:
        constructed.add(type(layer))
        construct(layer, *args, **kwargs)

    with (
        patch.object(nn.Module, "__init__", noting),
        patch("builtins.open", wraps=open) as opened,
        _Sources() as sources,
        code_run() as run,
    ):
        model = builder()
    if not isinstance(model, nn.Module):
        return model, None
    own = [layer for layer in model.modules() if not from_library(type(layer))]
    holders = [layer for layer in model.modules() if layer._parameters or layer._buffers]
    if not all(isinstance(layer, tuple(constructed)) for layer in own + holders):
        return model, None
    if class_tables(model, "__init__") or script_tables(run):
        return model, None
    held = {name: t for name, t in buffers(model).items() if not is_lazy(t) and not t.is_meta}
    # An unsaved buffer may come from numpy or from literals, but a file could hold a fitted one.
    loads = any(call.args and str(call.args[0]).endswith(DATA_FILES) for call in opened.call_args_list)
    hidden = unsaved(model) if held and not loads else []
    free = [t for name, t in held.items() if name in hidden or (sources.of(t) != FOREIGN and not is_estimate(name))]
    computed = [t for t in model.parameters() if _has_storage(t) and not t.is_meta and sources.of(t) == COMPUTED]
    return model, Build(
        builder,
        buffers=frozenset(map(contents, held.values())),
        constants=frozenset(map(contents, free)),
        parameters=frozenset(map(contents, computed)),
        varying=frozenset(tuple(t.shape) for t in held.values() if sources.of(t) != COMPUTED),
        values=frozenset(
            (type(layer), name, spelled(value, model)) for layer in own for name, value in vars(layer).items()
        ),
    )


def is_estimate(name: str) -> bool:
    """Spectral normalisation keeps estimates of singular vectors, which follow the weights."""
    return re.search(r"(weight|\.\d+\.)_[uv]$", name) is not None


def contents(tensor: Tensor) -> str:
    return f"{tuple(tensor.shape)} {of_tensors({'': tensor})}"


def _constructors(module: nn.Module) -> Iterator[Callable[[], Any]]:
    """The classes of an instance's layers, called with what is architecture anyway: sizes, and a library's settings."""
    sizes, called = {size for tensor in tensors(module).values() if not is_lazy(tensor) for size in tensor.shape}, set()
    for layer in module.modules():
        kind, own = type(layer), not from_library(type(layer))
        tables = [] if any(True for _ in layer.parameters()) else [*buffers(layer).values()]
        tables = [tensor for tensor in tables if not is_lazy(tensor) and not is_regular(tensor)]
        if not own and not tables:
            continue
        arguments = dict([*inspect.signature(kind.__init__).parameters.items()][1:])
        known = {name: vars(layer)[name] for name in arguments if name in vars(layer)}
        known = {
            name: value
            for name, value in known.items()
            if (type(value) is int and value in sizes) or not (own or isinstance(value, Tensor) or is_table(value))
        }
        for guess in [{}, *_guesses([a for name, a in arguments.items() if name not in known], tables)]:
            if (call := (kind, repr(known | guess))) not in called:
                called.add(call)
                yield partial(kind, **known, **guess)


def _guesses(unknown: list[inspect.Parameter], tables: list[Tensor]) -> Iterator[dict[str, int]]:
    """A layer that only holds a table, such as a positional encoding, seldom remembers its sizes: try the table's."""
    names = [item.name for item in unknown if item.kind == item.POSITIONAL_OR_KEYWORD and item.default is item.empty]
    optional = [item.name for item in unknown if type(item.default) is int]
    for tensor in tables[:1]:
        shape = tensor.squeeze().shape
        values = [*shape, 2 * shape[0] if len(shape) == 1 else 0]  # rotary frequencies, or a rate of dropout
        for count in range(len(names), min(len(names) + len(optional), MOST_GUESSED) + 1):
            yield from (dict(zip(names + optional, given, strict=False)) for given in permutations(values, count))


class _Sources(TorchFunctionMode):
    """Follows what each tensor of a constructor is made from."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    def of(self, value: Any) -> int:
        if _has_storage(value):
            return self._sources.get(value.untyped_storage(), FOREIGN)
        return FOREIGN if isinstance(value, np.ndarray) or torch.is_storage(value) else COMPUTED

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, given = getattr(func, "__name__", ""), tree_leaves((args, kwargs))
        source = max(map(self.of, given), default=COMPUTED)
        if len(given) > FEW_NUMBERS or ("tensor" in name and sum(isinstance(leaf, float) for leaf in given) > 1):
            source = FOREIGN
        elif re.search("rand|normal(?!ize)|uniform|bernoulli|multinomial|orthogonal", name):
            source = max(source, RANDOM)
        result = func(*args, **kwargs or {})
        for made in filter(_has_storage, args[:1] if name == "__setitem__" else tree_leaves(result)):
            self._sources[made.untyped_storage()] = source
        return result


def _has_storage(value: Any) -> bool:
    return type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided
