"""Facts about a model's code, found by running it with made-up weights on made-up inputs.

Neither the sample's values nor the trained weights come near these runs, so nothing found here can depend on them.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.network import Inputs, on_device, raw_output
from adlcert.certificate.state import tensors, with_state
from adlcert.errors import InputError
from adlcert.inputs.models.architecture import lazy_tensors, private_copy

# Autograd's names for operations that turn probabilities into probabilities.
_KEEP_PROBABILITIES = {
    *("View", "UnsafeView", "ReshapeAlias", "Squeeze", "Unsqueeze", "Select", "Slice", "Index", "Unbind", "Split"),
    *("Clone", "ToCopy", "Alias", "T", "Transpose", "Permute", "Cat", "Stack", "Mean", "Clamp", "Rsub"),
}


@dataclass(frozen=True)
class Response:
    output: Tensor
    classes: int
    probabilities: bool
    # The later matrices of a tuple: how many classes each could score, and whether weights make it from `output`.
    others: tuple[tuple[int, bool], ...] = ()


class StandIn:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._copy = None if lazy_tensors(module) else _with_made_up_weights(module)

    def respond(self, inputs: Inputs) -> Response:
        """Raises what the model raises. `inputs` holds at least three examples."""
        module = self._copy
        if module is None:
            module = private_copy(self._module)
            shape_lazy_layers(module, inputs)
            module = _with_made_up_weights(module)
        returned: list[Any] = []
        # Two sizes, because a convolution can mistake a batch for the channels of one image.
        for count in (2, 3):
            hook = module.register_forward_hook(lambda _, __, whole: returned.append(whole))
            with hook, torch.enable_grad(), warnings.catch_warnings(action="ignore"):
                output = raw_output(module, on_device(_first(inputs, count), "cpu"))
            if output.shape[:1] != (count,) or output.ndim > 2 or not output.is_floating_point():
                raise ValueError(
                    f"for {count} examples it returns {output.dtype} of shape {tuple(output.shape)}, "
                    "not one real score for each example and class"
                )
        _require_own_weights(output, module)
        width = output[0].numel()
        if width == 1 and _is_log_probability(output.grad_fn):
            raise InputError("The model's one output is a log-probability. Return the logit or the probability.")
        return Response(output.detach(), max(2, width), _is_probability(output.grad_fn), _others(output, returned[-1]))

    def run(self, inputs: Inputs) -> None:
        """Raises what the model raises on real inputs, such as a token past the end of its vocabulary."""
        with torch.no_grad():
            raw_output(self._copy or _with_made_up_weights(self._module), on_device(inputs, "cpu"))


def shape_lazy_layers(module: nn.Module, inputs: Inputs) -> None:
    with torch.no_grad():
        raw_output(module, on_device(inputs, "cpu"))
    if unused := lazy_tensors(module):
        raise InputError(f"The lazy tensor {unused[0]} is never used, so it has no shape. Remove its layer.")


def _with_made_up_weights(module: nn.Module) -> nn.Module:
    generator = torch.Generator().manual_seed(0)
    state = {}
    for name, tensor in tensors(module).items():
        if tensor.is_floating_point():
            noise = torch.rand(tensor.shape, generator=generator)  # vectors stay positive, as variances must
            tensor = (noise - 0.5) * (4 / max(1, noise[:1].numel())) ** 0.5 if noise.ndim > 1 else noise / 2 + 0.5
        state[name] = tensor
    copied = with_state(module, state)
    for parameter in copied.parameters():
        parameter.requires_grad_(parameter.is_floating_point())
    return copied


def _first(inputs: Inputs, count: int) -> Inputs:
    return {key: value[:count] for key, value in inputs.items()} if isinstance(inputs, dict) else inputs[:count]


def _others(output: Tensor, whole: Any) -> tuple[tuple[int, bool], ...]:
    def further(item: Tensor) -> bool:
        nodes = set(_graph(item.grad_fn))
        later = nodes - set(_graph(output.grad_fn))
        return output.grad_fn in nodes and any(hasattr(node, "variable") for node in later)

    rest = whole[1:] if isinstance(whole, tuple | list) and not hasattr(whole, "logits") else ()
    real = [item for item in rest if isinstance(item, Tensor) and item.is_floating_point() and item.ndim <= 2]
    return tuple((max(2, item[0].numel()), further(item)) for item in real if item.shape[:1] == output.shape[:1])


def _require_own_weights(output: Tensor, module: nn.Module) -> None:
    own = {id(tensor) for tensor in tensors(module).values()}
    leaves = (getattr(node, "variable", None) for node in _graph(output.grad_fn))
    if any(isinstance(leaf, nn.Parameter) and id(leaf) not in own for leaf in leaves):
        raise InputError(
            "A copy of the model still uses weights from outside itself, through a global, a lambda or a hook. "
            "The certificate would not pay for them. Make them submodules, and reach them through `self` in `forward`."
        )


def _graph(root: Any) -> Iterator[Any]:
    waiting, seen = [root], {None, root}
    while waiting and root is not None:
        yield (node := waiting.pop())
        new = set(_operands(node)) - seen
        seen |= new
        waiting += new


def _is_probability(node: Any) -> bool:
    operation, operands = _operation(node), _operands(node)
    if operation == "Exp":
        return _is_log_probability(operands[0])
    if operation == "Div":  # a softmax written out
        return [_operation(operand) for operand in operands] == ["Exp", "Sum"]
    if operation in _KEEP_PROBABILITIES:
        return all(_is_probability(operand) for operand in operands)
    return operation in ("Softmax", "Sigmoid")


def _is_log_probability(node: Any) -> bool:
    operation, operands = _operation(node), _operands(node)
    if operation == "Log":
        return _is_probability(operands[0])
    if operation in _KEEP_PROBABILITIES - {"Rsub"}:
        return all(_is_log_probability(operand) for operand in operands)
    return operation in ("LogSoftmax", "LogSigmoid")


def _operation(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _operands(node: Any) -> list[Any]:
    return [operand for operand, _ in getattr(node, "next_functions", ()) if operand is not None]
