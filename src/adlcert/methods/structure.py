"""What one forward pass shows of a network's shape: its layers in order, and which of them read pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.decoded.message import LONGEST_SIDE, kernel_grid
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import tensors

_MOST_PICTURE_FLOPS = 2**31  # a basis that costs more than this for each step is left out


@dataclass(frozen=True)
class Dense:
    weight: str
    bias: str | None


@dataclass(frozen=True)
class Structure:
    grids: dict[str, tuple[int, int]]  # for tensors whose columns are laid out as pictures
    closing_layers: list[Dense]  # the dense layers that end the network, each reading the one before


def structure_of(network: Network, inputs: Inputs) -> Structure:
    weights = tensors(network.module)
    with torch.no_grad(), _Watcher({id(tensor): name for name, tensor in weights.items()}) as watcher:
        network.scores(inputs)
    grids = {name: kernel_grid(tuple(weights[name].shape)) for name in watcher.kernels} | watcher.pictures
    closing: list[Dense] = []
    for layer in reversed(watcher.layers):
        if (
            layer is None
            or layer in closing
            or (closing and weights[closing[0].weight].shape[1] != len(weights[layer.weight]))
        ):
            break
        closing.insert(0, layer)
    usable = {
        name: grid
        for name, grid in grids.items()
        if max(grid) <= LONGEST_SIDE and weights[name].numel() * sum(grid) <= _MOST_PICTURE_FLOPS
    }
    return Structure(usable, closing)


def flops_per_example(network: Network, sample: Sample) -> float:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.scores(sample.take(torch.zeros(2, dtype=torch.int64)))
    # Fused recurrent and attention layers are not counted, so assume that each weight is used at least once.
    dense = [
        tensor
        for layer in network.module.modules()
        if not isinstance(layer, nn.Embedding)
        for tensor in layer.parameters(False)
    ]
    return max(counter.get_total_flops() / 2, 2 * sum(tensor.numel() for tensor in dense), 1)


class _Watcher(TorchFunctionMode):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self._names = names
        self._picture: torch.Size | None = None  # of the latest batch of pictures
        self.kernels: list[str] = []
        self.pictures: dict[str, tuple[int, int]] = {}
        self.layers: list[Dense | None] = []  # None stands for any other use of a matrix or kernel

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        called = getattr(func, "__name__", "")
        given = [value for value in (*args, *(kwargs or {}).values()) if isinstance(value, Tensor)]
        own = [(self._names[id(value)], value) for value in given if id(value) in self._names]
        if given and given[0].ndim in (3, 4) and id(given[0]) not in self._names:
            self._picture = given[0].shape
        if called == "linear" and given[0].ndim == 2 and own and own[0][1] is given[1]:
            self.layers.append(Dense(own[0][0], own[1][0] if own[1:] else None))
            if self._picture and self._picture[1:].numel() == given[0].shape[1]:
                self.pictures[own[0][0]] = self._picture[-2], self._picture[-1]
            self._picture = None
        elif called != "__get__" and any(tensor.ndim > 1 for _, tensor in own):
            self.layers.append(None)
            self.kernels += [name for name, tensor in own if called.startswith("conv") and tensor.ndim > 2]
        return func(*args, **kwargs or {})
