"""Which of torch's backends carries what."""

from types import SimpleNamespace

import pytest
import torch
from torch import distributed

import adlcert
from adlcert.certificate.processes import Processes
from tests.common import blobs, mlp


@pytest.mark.parametrize(
    ("has_nccl", "others", "chosen"), [(True, "B", True), (True, "A", False), (True, None, False), (False, "B", False)]
)
def test_nccl_is_only_for_processes_with_a_gpu_each(has_nccl, others, chosen, monkeypatch):
    monkeypatch.setattr(distributed, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid="A"))
    monkeypatch.setattr(Processes, "gather", lambda _, value: [value, others])
    assert Processes(0, 2).on("cuda").nccl == chosen


def test_a_callers_group_of_another_backend_is_not_given_cpu_tensors(gpu, monkeypatch):
    used = []

    def double(tensor, group):
        used.append((tensor.device.type, group))
        tensor *= 2

    monkeypatch.setattr(distributed, "get_backend", lambda: "nccl")
    monkeypatch.setattr(distributed, "group", SimpleNamespace(WORLD=object()))
    monkeypatch.setattr(distributed, "new_group", lambda backend: backend)
    monkeypatch.setattr(distributed, "all_reduce", double)
    for nccl, device in (True, "cpu"), (True, "cuda"), (False, "cuda"):
        assert Processes(0, 2, nccl).average(torch.ones(2, 2, device=device).T).sum() == 4
    assert used == [("cpu", "gloo"), ("cuda", None), ("cpu", "gloo")]


def test_sharing_without_torchrun_is_bad_input():
    with pytest.raises(adlcert.InputError, match="torchrun"):
        adlcert.train(mlp, blobs(), distributed=True)
