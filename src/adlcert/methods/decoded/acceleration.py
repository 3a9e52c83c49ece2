"""Ways to run the same step sooner. None changes the function that a network computes."""

import warnings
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

    has_failed = False  # a failed capture may leave torch's allocator unfit for another, so none is tried

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._calls: Counter[str] = Counter()
        self._graphs: dict[str, torch.cuda.CUDAGraph | None] = {}
        # torch's own stream for captures stays on whichever GPU captured first.
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def run(self, function: Callable[[], None]) -> None:
        name = function.__name__
        if self._stream is not None and name not in self._graphs and not CudaGraphs.has_failed:
            self._calls[name] += 1
            with torch.cuda.device(self._device):
                if self._calls[name] <= WARM_UP_CALLS:
                    if _warm_up(function, self._stream) and self._calls[name] > 1:  # the first may set things up
                        self._graphs[name] = None
                    return None
                self._graphs[name] = _captured(function, self._stream)
        graph = self._graphs.get(name)
        return function() if graph is None else graph.replay()


def _warm_up(function: Callable[[], None], stream: torch.cuda.Stream) -> bool:
    """Whether the function waited for the GPU, say to branch on a value, which no graph can do."""
    stream.wait_stream(torch.cuda.current_stream())
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(stream):
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")  # an error would leave the step half done
        try:
            function()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    torch.cuda.current_stream().wait_stream(stream)
    return any("called a synchronizing" in str(warning.message) for warning in caught)


def _captured(function: Callable[[], None], stream: torch.cuda.Stream) -> torch.cuda.CUDAGraph | None:
    graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[torch.cuda.current_device()]
    unspoiled = generator.clone_state()
    try:
        # The outer context restores the stream, which a failed capture leaves switched. Other threads, such as a data
        # loader's, may go on using the GPU.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            function()
    except RuntimeError:  # torch does not report every wait
        CudaGraphs.has_failed = True
        generator.graphsafe_set_state(unspoiled)  # older versions leave it marked as capturing
        torch.cuda.synchronize()
        return None
    return graph
