"""A module read into layers, with a check that the layers compute what the module computes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from adlcert.certificate.network import Inputs, Network, full_precision, on_device, raw_output
from adlcert.inputs.code import random_states_kept
from adlcert.norms.folding import fold
from adlcert.norms.layers import Affine, Node, Opaque, run
from adlcert.norms.recording import record

RECORDED = 2  # examples in the recorded run; the check uses another number, which exposes a batch size in the code
CHECKED = 4  # examples in the check, and as many random inputs
AGREEMENT = 1e-3  # of the largest output; folding BatchNorm changes float32 results by far less

# Last steps that change no prediction. The bounds are about the logits before them.
_FINAL_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": partial(torch.softmax, dim=1),
    "log_softmax": partial(torch.log_softmax, dim=1),
}


@dataclass(frozen=True)
class Trace:
    """The first layer is the input. With an `obstacle`, the layers are those that could be read, and prove nothing."""

    layers: list[Node]
    obstacle: str | None = None

    def scores(self, inputs: Inputs) -> Tensor:
        """One for each class. A single output is read as the score of class 1 against class 0."""
        logits = run(self.layers, only_input(inputs))
        return logits if logits.shape[1] > 1 else torch.cat([torch.zeros_like(logits), logits], dim=1)


def trace(network: Network, examples: Inputs, *, check: bool = True) -> Trace:
    """`network` is on the CPU and in eval mode. Nothing in the layers depends on the values in `examples`."""
    layers: list[Node] = []
    try:
        with random_states_kept(), torch.inference_mode(False), full_precision():
            layers, obstacles = record(network.module, _first(examples, RECORDED))
            layers, final = _without_final(fold(layers), network.probabilities)
            obstacle = next(iter(obstacles + _uncovered(layers, final, network.probabilities)), None)
            if check and obstacle is None and not _reproduces(layers, final, network, examples):
                obstacle = "the traced layers do not reproduce the module's outputs"
    except Exception as error:  # the user's code runs here, and may do anything
        obstacle = f"tracing failed with {type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return Trace(layers, obstacle)


def only_input(inputs: Inputs) -> Tensor:
    return next(iter(inputs.values())) if isinstance(inputs, dict) else inputs


def _first(examples: Inputs, count: int) -> Inputs:
    rows = torch.arange(count) % len(only_input(examples))
    return {key: value[rows] for key, value in examples.items()} if isinstance(examples, dict) else examples[rows]


def _without_final(layers: list[Node], probabilities: bool) -> tuple[list[Node], Callable[[Tensor], Tensor] | None]:
    last = layers[-1]
    if last.outputs > 1 and last.kind in _FINAL_ACTIVATIONS:
        return layers[:-1], _FINAL_ACTIVATIONS[last.kind]
    if last.outputs == 1 and last.kind == "sigmoid" and probabilities:
        return layers[:-1], torch.sigmoid
    return layers, None


def _uncovered(layers: list[Node], final: object, probabilities: bool) -> list[str]:
    reasons = [f"{layer} is outside every bound here" for layer in layers if isinstance(layer, Opaque)]
    weighted = [layer for layer in layers if isinstance(layer, Affine)]
    reasons += [f"{layer} holds NaN or infinity" for layer in weighted if not layer.finite]
    if not weighted:
        reasons.append("the network has no layer with weights")
    if probabilities and final is None and layers[-1].outputs == 1:
        reasons.append("the one output is a probability, but not the sigmoid of a logit")
    return reasons


def _reproduces(
    layers: list[Node], final: Callable[[Tensor], Tensor] | None, network: Network, examples: Inputs
) -> bool:
    real = only_input(_first(examples, CHECKED))
    noise = torch.randn(real.shape, generator=torch.Generator().manual_seed(0))
    x = torch.cat([real, noise * (real.abs().max() or 1)])
    inputs = dict.fromkeys(examples, x) if isinstance(examples, dict) else x
    expected = raw_output(network.module, on_device(inputs, "cpu")).reshape(len(x), -1)
    traced = run(layers, x) if final is None else final(run(layers, x))
    # Each half has its own scale, so that large outputs on noise cannot hide a difference on the examples.
    return traced.shape == expected.shape and all(
        (ours - theirs).abs().max() <= AGREEMENT * theirs.abs().max()
        for ours, theirs in zip(traced.chunk(2), expected.chunk(2), strict=True)
    )
