from functools import partial

import pytest
import torch

from tests.gpu.pretend import Pretend


@pytest.fixture
def gpu(monkeypatch):
    """The machine's own GPU, or else a pretend one."""
    if torch.cuda.is_available():
        yield
        return
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "Stream", type("Stream", (), {"__new__": lambda *_: None}))  # no graphs
    with Pretend() as pretend:
        wrapper = partial(pretend.wrapper, torch.Tensor._make_wrapper_subclass)
        monkeypatch.setattr(torch.Tensor, "_make_wrapper_subclass", staticmethod(wrapper))
        yield
    assert pretend.calls
