"""Watching a module run, and writing down every call to torch that depends on its input.

This sees what really happens, not what the classes suggest: hooks, overridden `forward` methods, reused and
computed weights. Whatever does not depend on the input is a constant, and counts as learned. A run shows only one
path through the code, so a module that turns a value into a Python number, as a branch must, is not traced.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adlcert.certificate.network import Inputs, on_device, raw_output
from adlcert.certificate.state import tensors
from adlcert.norms.calls import read_call
from adlcert.norms.layers import Node, Opaque, Pool

_METADATA = {"size", "dim", "ndimension", "numel", "nelement", "len", "stride", "is_contiguous", "is_floating_point"}
_CONSTANTS = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"}
_LIKE_ANOTHER = {"to", "type_as", "view_as", "reshape_as"}  # read only the type or shape of their second argument


def record(module: nn.Module, inputs: Inputs) -> tuple[list[Node], list[str]]:
    """The layers that lead from the input to the output, in order, and what makes the record incomplete."""
    inputs = on_device(inputs, "cpu")
    recorder = _Recorder(module, list(inputs.values()) if isinstance(inputs, dict) else [inputs])
    with recorder.naming(module), recorder:
        output = raw_output(module, inputs)
    last = recorder.source_of(output)
    if last is None:
        return recorder.layers, [*recorder.obstacles, "the output is computed out of torch's sight (TorchScript?)"]
    needed = {recorder.layers[0], last}
    for layer in reversed(recorder.layers):
        if layer in needed:
            needed.update(layer.sources)
    return [layer for layer in recorder.layers if layer in needed], recorder.obstacles


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.layers: list[Node] = [Node(kind="input", name="input", out_shape=tuple(inputs[0].shape[1:]))]
        self.obstacles: list[str] = []
        self._batch = len(inputs[0])
        self._owners = [("", module)]
        self._uses: Counter[str] = Counter()
        self._weights = {id(tensor): name.removesuffix(".weight") for name, tensor in tensors(module).items()}
        # Holding each tensor keeps its id from being reused; its version shows a later write through another view.
        self._seen = {id(tensor): (tensor, tensor._version, self.layers[0]) for tensor in inputs}
        if len(inputs) > 1 or not inputs[0].is_floating_point():
            self.obstacles.append("the input is not one tensor of real numbers")

    @contextmanager
    def naming(self, module: nn.Module) -> Iterator[None]:
        """Keep track of which submodule is running."""

        def leave(*_: object) -> None:
            self._owners.pop()

        with ExitStack() as hooks:
            for name, child in module.named_modules():
                if not isinstance(child, torch.jit.ScriptModule):
                    enter = lambda child, _, name=name: self._owners.append((name, child))  # noqa: E731
                    hooks.enter_context(child.register_forward_pre_hook(enter, prepend=True))
                    hooks.enter_context(child.register_forward_hook(leave))
            yield

    def source_of(self, tensor: Tensor) -> Node | None:
        if id(tensor) not in self._seen:
            return None
        _, version, layer = self._seen[id(tensor)]
        if tensor._version != version:
            self.obstacles.append(f"the output of {layer} is overwritten through another view of it")
        return layer

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_attribute = func.__name__ == "__get__"
        operation = (getattr(func.__self__, "__name__", "attribute") if is_attribute else func.__name__).strip("_")
        arguments = list(_tensors_in(args[:1] if operation in _LIKE_ANOTHER else [args, kwargs]))
        varying = [tensor for tensor in arguments if id(tensor) in self._seen]
        if not varying or operation in _METADATA | _CONSTANTS:
            return func(*args, **kwargs)
        sources = tuple(filter(None, map(self.source_of, varying)))
        result = func(*args, **kwargs)
        produced = list(_tensors_in(result))
        if operation == "data" or not (produced or is_attribute):
            place = self._owners[-1][0] or "forward"
            self.obstacles.append(f"'{place}' uses `{operation}` on a value, which a trace cannot follow")
        if produced:
            steps = self._read(operation, func, args, kwargs, varying, result)
            last = self._append(steps, sources, operation, arguments)
            self._seen |= {id(tensor): (tensor, tensor._version, last) for tensor in produced}
        return result

    def _read(
        self, operation: str, func: Callable, args: Sequence[Any], kwargs: dict, varying: list[Tensor], result: Any
    ) -> list[Node]:
        if not isinstance(result, Tensor):
            return [Opaque(kind=operation)]
        batched = all(tensor.shape[:1] == (self._batch,) for tensor in [*varying, result])
        if batched and all(tensor.dtype in (torch.float32, torch.float64) for tensor in [*varying, result]):
            try:
                steps = read_call(operation, func, args, kwargs, varying)
            except TypeError:  # a form of the call that its reader does not know
                steps = [None]
            known = list(filter(None, steps))
            outputs = known[-1].outputs if known else varying[0][0].numel()
            if len(known) == len(steps) and outputs == result[0].numel():
                return known
        return [Opaque(kind=operation, out_shape=tuple(result.shape[1:]))]

    def _append(self, steps: list[Node], sources: tuple[Node, ...], operation: str, arguments: list[Tensor]) -> Node:
        for step in steps:
            step.name, step.sources = self._name(step, operation, arguments), sources
            sources = (step,)
        self.layers += steps
        return sources[0]

    def _name(self, step: Node, operation: str, arguments: list[Tensor]) -> str:
        """The submodule's name if it has no parts; otherwise the weight's, or the operation's."""
        path, owner = self._owners[-1]
        operation = step.kind if isinstance(step, Pool | Opaque) else operation
        weights = [self._weights[id(tensor)] for tensor in arguments if id(tensor) in self._weights]
        if path and set(owner._modules) <= {"parametrizations"}:
            helper = hasattr(owner, "weight") and operation in ("pad", "transpose")
            name = f"{path}.{operation}" if helper else path
        else:
            name = weights[0] if weights and hasattr(step, "weight") else f"{path}.{operation}".lstrip(".")
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)
    elif isinstance(value, slice):
        yield from _tensors_in([value.start, value.stop, value.step])
