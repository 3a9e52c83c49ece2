"""Where a model came from, and so which of its buffers and Python values owe nothing to training.

Code that runs here and now is trusted to hold nothing learned. A model that already exists is not: a value of it
counts as the code's only if its class, called afresh, builds the same.
"""

import dis
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.python_values import from_library, spelled
from adlcert.certificate.state import buffers, tensors, unsaved

FEW_NUMBERS = 16  # more than this in one argument are data, not a setting
COMPUTED, RANDOM, FOREIGN = range(3)  # a tensor is made from scalars alone, with chance, or from outside data


@dataclass(frozen=True)
class Build:
    """What one run of a builder made. Tensors go by their contents, which wrapping and copying keep."""

    builder: Callable[[], Any]
    buffers: frozenset[str]
    constants: frozenset[str]  # those that need no paying for: unsaved, or made from no outside data
    varying: frozenset[tuple[int, ...]]  # the shapes of those that another run may make differently
    values: frozenset[tuple[type, str, str]]  # of Python attributes: the layer's class, the name, the value


@dataclass(frozen=True)
class Origin:
    build: Build | None = None  # if code built the model just now
    instance: nn.Module | None = None  # if it did not
    published: str | None = None  # the name of a published model, which brings its own weights
    picks_columns: bool = False  # the model names the columns that it reads
    users_model: Callable[[], Any] = lambda: None  # what they run, if they passed it: a module, or has `predict`
    deploy: Callable[[nn.Module], nn.Module] | None = None  # builds, loads a module's state dict and calls eval()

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
        return _is_regular(tensor) or any(contents(tensor) in build.buffers for build in self.builds)

    def constant(self, tensor: Tensor) -> bool:
        """As `built`, but a saved buffer that a constructor fills from outside may be a fitted one, and is left out."""
        return _is_regular(tensor) or any(contents(tensor) in build.constants for build in self.builds)


def watch(builder: Callable[[], Any]) -> tuple[Any, Build | None]:
    """What the builder returns, and no `Build` if it only handed over, copied or unpickled a model."""
    constructed, construct = set(), nn.Module.__init__

    def noting(layer: nn.Module, *args: Any, **kwargs: Any) -> None:
        constructed.add(type(layer))
        construct(layer, *args, **kwargs)

    with patch.object(nn.Module, "__init__", noting), _Sources() as sources:
        model = builder()
    if not isinstance(model, nn.Module):
        return model, None
    own = [layer for layer in model.modules() if not from_library(type(layer))]
    holders = [layer for layer in model.modules() if layer._parameters or layer._buffers]
    if not all(isinstance(layer, tuple(constructed)) for layer in own + holders):
        return model, None
    held = {name: t for name, t in buffers(model).items() if not is_lazy(t) and not t.is_meta}
    hidden = unsaved(model) if held else []
    return model, Build(
        builder,
        buffers=frozenset(map(contents, held.values())),
        constants=frozenset(contents(t) for name, t in held.items() if name in hidden or sources.of(t) != FOREIGN),
        varying=frozenset(tuple(t.shape) for t in held.values() if sources.of(t) != COMPUTED),
        values=frozenset(
            (type(layer), name, spelled(value, model)) for layer in own for name, value in vars(layer).items()
        ),
    )


def carries_data(builder: Any, keywords: Mapping[str, Any]) -> bool:
    """Is the builder handed a table of numbers, as `lambda: Net(selected_columns)` is?"""
    given = [*keywords.values()]
    while isinstance(builder, partial):
        given, builder = [*given, *builder.args, *builder.keywords.values()], builder.func
    if inspect.isfunction(builder):
        outer = inspect.getclosurevars(builder)
        names = {now.argval for now, then in pairwise(dis.get_instructions(builder)) if then.argval not in _SIZES}
        given += [value for name, value in {**outer.globals, **outer.nonlocals}.items() if name in names]
        given += builder.__defaults__ or ()
    return any(_numbers_in(value) > FEW_NUMBERS for value in given)


def contents(tensor: Tensor) -> str:
    return f"{tuple(tensor.shape)} {of_tensors({'': tensor})}"


_SIZES = ("shape", "size")


def _numbers_in(value: Any) -> int:
    if isinstance(value, nn.Module):
        return sum(tensor.numel() for tensor in tensors(value).values() if not is_lazy(tensor))
    leaves = tree_leaves(value)
    arrays = [int(np.prod(leaf.shape)) for leaf in leaves if isinstance(leaf, Tensor | np.ndarray)]
    return sum(arrays) + sum(isinstance(leaf, int | float | np.number) for leaf in leaves)


def _constructors(module: nn.Module) -> Iterator[Callable[[], Any]]:
    """Each class of the user's, called with the sizes that the layer remembers."""
    sizes, called = {size for tensor in tensors(module).values() if not is_lazy(tensor) for size in tensor.shape}, set()
    for layer in module.modules():
        if not from_library(kind := type(layer)):
            named = inspect.signature(kind.__init__).parameters.keys() & vars(layer).keys()
            keywords = {name: size for name in named if type(size := vars(layer)[name]) is int and size in sizes}
            if (call := (kind, *sorted(keywords.items()))) not in called:
                called.add(call)
                yield partial(kind, **keywords)


def _is_regular(tensor: Tensor) -> bool:
    """Positions 0, 1, 2, …, zeros, ones or a causal mask: its shape says nearly all."""
    values = tensor.detach().cpu().squeeze().double()
    patterns = [torch.zeros_like(values), torch.ones_like(values)]
    if values.ndim == 1:
        patterns.append(torch.arange(len(values)).double())
    elif values.ndim == 2:
        lower = patterns[1].tril()
        patterns += [lower, 1 - lower, lower.log()]
    return any(values.equal(pattern) for pattern in patterns)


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
