"""Sharing a job among the processes of `torchrun`. With one process, each call does nothing."""

import atexit
import os
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from adlcert.certificate.sample import Sample
from adlcert.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    nccl: bool = False  # otherwise all goes through gloo, on the CPU

    def on(self, device: str) -> "Processes":
        """NCCL needs a GPU for each process, and no two the same."""
        if self.count == 1:
            return self
        has_nccl = device != "cpu" and distributed.is_nccl_available()
        gpus = self.gather(str(torch.cuda.get_device_properties(device).uuid) if has_nccl else None)
        return replace(self, nccl=len(set(gpus) - {None}) == self.count)

    def positions(self, examples: int) -> Tensor:
        """Every example belongs to exactly one process."""
        return torch.arange(examples)[self.rank :: self.count]

    def shard(self, sample: Sample) -> Sample:
        return sample.subset(self.positions(len(sample))) if self.count > 1 else sample

    def average(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.count > 1:
            shared = (tensor if self.nccl else tensor.cpu()).contiguous()
            distributed.all_reduce(shared, group=_group("nccl" if shared.is_cuda else "gloo"))
            tensor.copy_(shared.div_(self.count))
        return tensor

    def gather_rows(self, pieces: list[Tensor]) -> Tensor:
        """Each process's rows for its `positions`, in the examples' order."""
        shares = [torch.cat(share) for share in self.gather(pieces) if share]
        whole = shares[0].new_empty(sum(map(len, shares)), *shares[0].shape[1:])
        for rank, share in enumerate(shares):
            whole[rank :: self.count] = share
        return whole

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, _group("gloo"))
        return values


def require_alike(processes: Processes, sample: Sample) -> None:
    """Examples are shared out by position, so a process with other ones could train on another's held examples."""
    if processes.count > 1 and len(set(processes.gather(sha256(b"".join(sample.digests)).digest()))) > 1:
        raise InputError(
            "The processes hold different examples, or the same in another order. Give each all of the data, split "
            "and shuffled with one seed."
        )


def joined(wanted: bool, examples: int) -> Processes:
    """Join the process group, starting it from `torchrun`'s variables if the caller has not."""
    if not wanted:
        return Processes()
    if not distributed.is_available() or not (distributed.is_initialized() or "RANK" in os.environ):
        raise InputError("There are no other processes to share the work with. Start them with `torchrun`.")
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        distributed.init_process_group("gloo")
        atexit.register(distributed.destroy_process_group)
    if examples < distributed.get_world_size():
        raise InputError("There are more processes than examples.")
    return Processes(distributed.get_rank(), distributed.get_world_size())


def _group(backend: str) -> Any:
    """The caller's own group may lack the backend: one of NCCL alone takes no CPU tensors."""
    return None if distributed.get_backend() == backend else _new_group(distributed.group.WORLD, backend)


@cache
def _new_group(world: object, backend: str) -> Any:
    atexit.register(_new_group.cache_clear)  # a group that outlives the interpreter may abort it
    return distributed.new_group(backend=backend)
