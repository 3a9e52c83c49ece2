"""The one form that all data takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.network import Batch, Inputs

BATCH = 256  # on a CPU, batches in the thousands are slower


@dataclass(frozen=True)
class Sample:
    """Examples fetched by position, so that data larger than memory is never loaded whole."""

    take: Callable[[Tensor], Inputs]  # int64 positions to the model's inputs, ready to use, on the CPU
    labels: Tensor  # int64 class numbers; all zero for unlabeled data
    classes: tuple[str, ...]  # the user's name for each of the model's classes
    decisions: tuple[str, ...] = ()  # what fixed rules decided while reading, in words for the auditor
    assumptions: tuple[str, ...] = ()  # what the user's word decided, such as their own preprocessing
    features: tuple[str, ...] | None = None  # the names of a table's input columns, in the model's order

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, size: int = BATCH) -> Iterator[Batch]:
        for positions in torch.arange(len(self)).split(size):
            yield self.take(positions), self.labels[positions]

    @property
    def guessing_error(self) -> float:
        """The error of always answering with the commonest class."""
        return 1 - int(self.labels.bincount().max()) / len(self)
