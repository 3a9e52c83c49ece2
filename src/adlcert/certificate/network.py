"""A module read as a row of scores for each example, whatever its `forward` returns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from adlcert.certificate.state import with_state
from adlcert.errors import InputError

Inputs = Tensor | dict[str, Tensor]
Batch = tuple[Inputs, Tensor]
TaskType = Literal["classification", "regression", "multilabel"]
Switch = tuple[str, str]  # of torch's float32 precision: a backend and an operation


@dataclass(frozen=True)
class Network:
    """`probabilities` says that the module ends in a softmax or a sigmoid: a fact about its code, not its weights."""

    module: nn.Module
    probabilities: bool = False
    device: torch.device | str = "cpu"
    task: TaskType = "classification"

    def with_weights(self, state: Mapping[str, Tensor], device: torch.device | str = "cpu") -> "Network":
        """The same architecture with other tensors, as a copy."""
        return replace(self, module=with_state(self.module, state, device), device=device)

    def scores(self, inputs: Inputs) -> Tensor:
        output = raw_output(self.module, on_device(inputs, self.device))
        # A final squeeze() drops the axis of one example or of one output.
        output = output.reshape((next(iter(inputs.values())) if isinstance(inputs, dict) else inputs).shape[0], -1)
        return as_scores(output, self.task, self.probabilities)

    def keep_channels_last(self, inputs: Inputs) -> None:
        """Store the kernels in the layout in which convolutions are quickest, if the code allows. No value changes."""
        kernels = [tensor for tensor in self.module.parameters() if tensor.ndim == 4]
        if not kernels:
            return
        for kernel in kernels:
            kernel.data = kernel.data.to(memory_format=torch.channels_last)
        try:
            with torch.no_grad():
                self.scores(inputs)
        except RuntimeError:  # `view` needs the usual layout
            for kernel in kernels:
                kernel.data = kernel.data.clone(memory_format=torch.contiguous_format)


def as_scores(output: Tensor, task: TaskType, probabilities: bool) -> Tensor:
    """One for each class, where a single output scores class 1 against class 0.

    A predicted number, or the logits of several labels, follow a zero. So every answer rests on gaps between scores.
    """

    def log(shares: Tensor) -> Tensor:
        return shares.clamp_min(2.0**-100).log()

    if task == "classification" and probabilities:
        return log(torch.cat([1 - output, output], 1) if output.shape[1] == 1 else output)
    if task == "classification" and output.shape[1] > 1:
        return output
    output = log(output) - log(1 - output) if task == "multilabel" and probabilities else output
    return torch.cat([torch.zeros_like(output[:, :1]), output], 1)


def raw_output(module: nn.Module, inputs: Inputs) -> Tensor:
    """The module's output, taken out of a tuple, a dict or an object with `.logits`."""
    output: Any = module(**inputs) if isinstance(inputs, dict) else module(inputs)
    if isinstance(output, Mapping):
        output = next(iter(output.values())) if len(output) == 1 else output.get("logits")
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        raise InputError("The model must return a tensor, a tuple that starts with one, or something with `logits`.")
    return output


def on_device(inputs: Inputs, device: torch.device | str) -> Inputs:
    """A copy, because a `forward` may write to its input."""
    if isinstance(inputs, dict):
        return {key: value.to(device, copy=True) for key, value in inputs.items()}
    return inputs.to(device, copy=True)


@contextmanager
def full_precision() -> Iterator[None]:
    """No gradients, no autocast, and float32 arithmetic that is really float32 (no TF32 or bfloat16).

    torch has an old and a new set of switches, and raises where it finds them at odds, as in `cudnn.flags`. So both
    are set, and both put back.
    """
    has_gpu = torch.cuda.is_available()  # cuDNN's unset state cannot be put back, so it is left alone if possible
    switches = [("cuda", "matmul"), ("mkldnn", "matmul"), ("mkldnn", "conv"), ("mkldnn", "rnn")]
    switches += [("cuda", "conv"), ("cuda", "rnn"), ("cuda", "all")] if has_gpu else []
    before = _own_precisions(switches)
    _set_precisions(dict.fromkeys(switches, "ieee"))
    matmul, cudnn = torch.get_float32_matmul_precision(), True
    with suppress(RuntimeError):  # it is on, and so at odds with the new ones
        cudnn = torch._C._get_cudnn_allow_tf32()
    try:
        torch.set_float32_matmul_precision("highest")
        if has_gpu:
            torch._C._set_cudnn_allow_tf32(False)
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        if has_gpu:
            torch._C._set_cudnn_allow_tf32(cudnn)
        _set_precisions(before)


def _own_precisions(switches: list[Switch]) -> dict[Switch, str]:
    """A switch that is not set reads as the one above it, so those above are cleared while it is read."""
    read, above = torch._C._get_fp32_precision_getter, {}
    shown = {switch: read(*switch) for switch in switches}
    for switch in ("generic", "all"), ("cuda", "all"), ("mkldnn", "all"):
        above[switch] = read(*switch)
        _set_precisions({switch: "none"})
    own = {switch: read(*switch) for switch in switches}
    _set_precisions(above)
    # cuDNN's default reads as "tf32" only while nothing above it is set.
    return {switch: own[switch] if own[switch] == shown[switch] else "none" for switch in switches} | above


def _set_precisions(precisions: Mapping[Switch, str]) -> None:
    for (backend, operation), precision in precisions.items():
        torch._C._set_fp32_precision_setter(backend, operation, precision)
