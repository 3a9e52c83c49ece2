"""What one forward pass shows of a network's shape: its layers in order, and which of them read images."""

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

_MOST_BASIS_FLOPS = 2**31  # a cosine basis that costs more than this for each step is left out


@dataclass(frozen=True)
class Dense:
    weight: str
    bias: str | None

    @property
    def names(self) -> list[str]:
        return [self.weight, self.bias] if self.bias else [self.weight]


def structure_of(network: Network, inputs: Inputs) -> tuple[dict[str, tuple[int, int]], list[Dense]]:
    """The height and width for each tensor that reads images, and the run of dense layers that ends the network."""
    weights = tensors(network.module)
    with torch.no_grad(), _LayerRecorder({id(tensor): name for name, tensor in weights.items()}) as recorder:
        network.scores(inputs)
    grids = {name: kernel_grid(tuple(weights[name].shape)) for name in recorder.kernels} | recorder.images
    closing: list[Dense] = []
    for layer in reversed(recorder.layers):
        if layer is None or layer in closing:
            break
        if closing and weights[closing[0].weight].shape[1] != len(weights[layer.weight]):
            break
        closing.insert(0, layer)
    usable = {
        name: grid
        for name, grid in grids.items()
        if max(grid) <= LONGEST_SIDE and weights[name].numel() * sum(grid) <= _MOST_BASIS_FLOPS
    }
    return usable, closing


def first_layer(network: Network, inputs: Inputs) -> tuple[str, float] | None:
    """The matrix or kernel that reads the data, and the root mean square of what it reads."""
    names = {id(tensor): name for name, tensor in tensors(network.module).items()}
    with torch.no_grad(), _LayerRecorder(names) as recorder:
        network.scores(inputs)
    return recorder.first


def flops_per_example(network: Network, sample: Sample) -> float:
    # Under a function mode, PyTorch's transformer layers do not take the fused path that the counter cannot see into.
    with torch.no_grad(), FlopCounterMode(display=False) as counter, _LayerRecorder({}):
        network.scores(sample.take(torch.zeros(2, dtype=torch.int64)))
    # Fused recurrent layers are not counted, so assume that each weight is used at least once.
    dense = [
        tensor
        for layer in network.module.modules()
        if not isinstance(layer, nn.Embedding)
        for tensor in layer.parameters(False)
    ]
    return max(counter.get_total_flops() / 2, 2 * sum(tensor.numel() for tensor in dense), 1)


class _LayerRecorder(TorchFunctionMode):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self._names = names
        self._image: torch.Size | None = None  # of the latest batch of images
        self.first: tuple[str, float] | None = None
        self.kernels: list[str] = []
        self.images: dict[str, tuple[int, int]] = {}
        self.layers: list[Dense | None] = []  # None stands for any other use of a matrix or kernel

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        called = getattr(func, "__name__", "")
        given = [value for value in (*args, *(kwargs or {}).values()) if isinstance(value, Tensor)]
        own = [(self._names[id(value)], value) for value in given if id(value) in self._names]
        if given and given[0].ndim in (3, 4) and id(given[0]) not in self._names:
            self._image = given[0].shape
        if called.startswith(("linear", "conv")) and own and not self.layers and own[0][1] is given[1]:
            self.first = own[0][0], float(given[0].double().square().mean().sqrt())
        if called == "linear" and given[0].ndim == 2 and own and own[0][1] is given[1]:
            self.layers.append(Dense(own[0][0], own[1][0] if own[1:] else None))
            if self._image and self._image[1:].numel() == given[0].shape[1]:
                self.images[own[0][0]] = self._image[-2], self._image[-1]
            self._image = None
        elif called != "__get__" and any(tensor.ndim > 1 for _, tensor in own):
            self.layers.append(None)
            self.kernels += [name for name, tensor in own if called.startswith("conv") and tensor.ndim > 2]
        return func(*args, **kwargs or {})
