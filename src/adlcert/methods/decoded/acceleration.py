"""Ways to run the same step sooner. None changes the function that a network computes."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from adlcert.certificate.network import Inputs, Network

WARM_UP_CALLS = 3


def speed_up(network: Network, inputs: Inputs) -> None:
    """Pool before the ReLU, on a quarter of the values, and keep channels last if the model's code allows it."""
    for layer in network.module.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN differentiates these only in training mode
            layer.train().dropout = 0
        if type(layer) is nn.Sequential:
            for (here, first), (there, second) in pairwise(list(layer._modules.items())):
                if type(first) is nn.ReLU and type(second) is nn.MaxPool2d:
                    layer._modules[here], layer._modules[there] = second, nn.ReLU()
    network.keep_channels_last(inputs)


class CudaGraphs:
    """Runs functions of fixed tensors. On CUDA, small networks wait on kernel launches, so each becomes a graph.

    It keeps no function, so that a fit which owns it is in no cycle and is freed as soon as it ends.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._calls: Counter[str] = Counter()
        self._graphs: dict[str, torch.cuda.CUDAGraph | None] = {}

    def run(self, function: Callable[[], None]) -> None:
        name = function.__name__
        if self._device.type == "cuda" and name not in self._graphs:
            self._calls[name] += 1
            with torch.cuda.device(self._device):
                if self._calls[name] <= WARM_UP_CALLS:
                    return _warm_up(function)
                self._graphs[name] = _captured(function)
        graph = self._graphs.get(name)
        return function() if graph is None else graph.replay()


def _warm_up(function: Callable[[], None]) -> None:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.current_stream().wait_stream(side)


def _captured(function: Callable[[], None]) -> torch.cuda.CUDAGraph | None:
    graph = torch.cuda.CUDAGraph()
    try:
        # The outer context restores the stream, which a failed capture leaves switched.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
            function()
    except RuntimeError:  # the model waits on the GPU, say to branch on a value, and so runs step by step
        torch.cuda.synchronize()
        return None
    return graph
