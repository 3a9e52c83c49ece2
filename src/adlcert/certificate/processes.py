"""Sharing a job among the processes of `torchrun`. With one process, each call does nothing."""

import atexit
import os
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeVar

import torch
from torch import Tensor, distributed

from adlcert.certificate.sample import Sample
from adlcert.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    def positions(self, examples: int) -> Tensor:
        """Every example belongs to exactly one process."""
        return torch.arange(examples)[self.rank :: self.count]

    def shard(self, sample: Sample) -> Sample:
        return sample.subset(self.positions(len(sample))) if self.count > 1 else sample

    def average(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.count > 1:
            distributed.all_reduce(tensor)
            tensor /= self.count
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
            distributed.all_gather_object(values, value)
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
    if not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(distributed.destroy_process_group)
    if examples < distributed.get_world_size():
        raise InputError("There are more processes than examples.")
    return Processes(distributed.get_rank(), distributed.get_world_size())
