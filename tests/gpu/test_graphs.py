"""A step runs exactly once for each call, whether it is captured, waits for the GPU or fails its capture."""

import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch

from adlcert.methods.decoded.acceleration import CudaGraphs

CALLS = 6


@pytest.fixture(autouse=True)
def no_earlier_failure(monkeypatch):
    monkeypatch.setattr(CudaGraphs, "has_failed", False)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("wait", [lambda _: None, float, lambda _: torch.cuda.synchronize()], ids=["no", "seen", "any"])
def test_on_a_gpu(wait):
    for device in range(torch.cuda.device_count()):
        total = torch.zeros((), device=device)
        graphs = CudaGraphs(total.device)

        def step(total=total):
            wait(total.add_(1))

        for _ in range(CALLS):
            graphs.run(step)
        assert total == CALLS
        assert wait is not float or not CudaGraphs.has_failed
        torch.cuda.set_rng_state(torch.cuda.get_rng_state(device), device)
        assert torch.rand(2, device=device).isfinite().all()


@pytest.mark.parametrize(("wait", "captures", "replays"), [(None, 2, 6), ("reported", 0, 0), ("unreported", 1, 0)])
def test_with_a_mock(wait, captures, replays, monkeypatch):
    cuda, done, capturing = Mock(default_generators=[Mock()]), [], []
    cuda.device = cuda.stream = nullcontext
    cuda.current_device.return_value = 0
    (replay := cuda.CUDAGraph.return_value.replay).side_effect = lambda: done.append(1)

    @contextmanager
    def capture(graph, stream, **_):
        assert stream is cuda.Stream.return_value
        capturing.append(1)
        try:
            yield
        finally:
            capturing.clear()

    def step():
        if capturing and wait:
            raise RuntimeError("operation not permitted when stream is capturing")
        if wait == "reported" and cuda.set_sync_debug_mode.call_args.args == ("warn",):
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        done.extend([] if capturing else [1])

    cuda.graph.side_effect = capture
    monkeypatch.setattr(torch, "cuda", cuda)
    for graphs in CudaGraphs(torch.device("cuda")), CudaGraphs(torch.device("cuda")):
        for _ in range(CALLS):
            graphs.run(step)
    assert (len(done), cuda.graph.call_count, replay.call_count) == (2 * CALLS, captures, replays)
