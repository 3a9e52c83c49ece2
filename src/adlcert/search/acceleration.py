"""Ways to run the same step sooner. None changes the function that a network computes."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn

from adlcert.certificate.network import Inputs, Network

WARM_UP_CALLS = 3


def streamline(network: Network, inputs: Inputs) -> None:
    """Pool before rectifying, on a quarter of the values, and keep channels last if the model's code allows it."""
    for layer in network.module.modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN differentiates these only in training mode
            layer.train().dropout = 0
        if type(layer) is nn.Sequential:
            for (here, first), (there, second) in pairwise(list(layer._modules.items())):
                if type(first) is nn.ReLU and type(second) is nn.MaxPool2d:
                    layer._modules[here], layer._modules[there] = second, nn.ReLU()
    network.keep_channels_last(inputs)


class Replayed:
    """A function of fixed tensors. On CUDA, small networks wait on kernel launches, so it is captured as a graph."""

    def __init__(self, function: Callable[[], None], device: torch.device) -> None:
        self._function, self._device = function, device
        self._calls_to_capture = WARM_UP_CALLS if device.type == "cuda" else -1

    def __call__(self) -> None:
        if self._calls_to_capture < 0:
            return self._function()
        self._calls_to_capture -= 1
        with torch.cuda.device(self._device):
            return self._warm_up() if self._calls_to_capture >= 0 else self._capture()

    def _warm_up(self) -> None:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self._function()
        torch.cuda.current_stream().wait_stream(side)

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream, which a failed capture leaves switched.
            with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
                self._function()
            self._function = graph.replay
        except RuntimeError:  # the model waits on the GPU, say to branch on a value, and so runs step by step
            torch.cuda.synchronize()
        self._function()
