"""The one form that all data takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.certificate.fingerprints import example_digests
from adlcert.certificate.network import Batch, Inputs, TaskType
from adlcert.errors import InputError

BATCH = 256  # on a CPU, batches in the thousands are slower
Progress = Callable[[str, float, float | None], None]  # what is being done, the fraction of it done, the estimate


@dataclass(frozen=True, eq=False)
class Sample:
    """Examples fetched by position, so that data larger than memory is never loaded whole."""

    take: Callable[[Tensor], Inputs]  # int64 positions to the model's inputs, ready to use, on the CPU
    labels: Tensor  # int64 class numbers, float64 numbers, or int64 rows of 0 and 1. All zero for unlabeled data.
    classes: tuple[str, ...]  # the user's name for each of the model's classes, or outputs
    groups: Tensor | None = None  # a number for each example's group. The groups are then the independent draws.
    group_names: frozenset[str] = frozenset()
    hashes: NDArray[np.uint64] | None = None  # quick ones of the inputs, where only a hold-out bound reads them
    decisions: tuple[str, ...] = ()  # what fixed rules decided while reading, in words for the auditor
    assumptions: tuple[str, ...] = ()  # what the user's word decided, such as their own preprocessing
    features: tuple[str, ...] | None = None  # the names of a table's input columns, in the model's order
    # Each example's bytes before a preprocessing, whose last bits may differ between processors. None if there is none.
    stored: Callable[[Tensor], list[bytes]] | None = None
    # For training only: `take` with that preprocessing run in float64. The user deploys it in float32.
    precise: Callable[[Tensor], Inputs] | None = None
    left_out: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # columns that are neither inputs nor labels
    dropped: tuple[int, ...] = ()  # the places, among a table's would-be inputs, of those that the author left out
    from_bytes: frozenset[str] = frozenset()  # the inputs that are bytes divided by 255; a lone input's name is empty
    has_inputs: bool = True  # a list of predictions may come with labels alone
    other_part: bool = False  # the file also holds a test part, and the user did not say which to read

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def task(self) -> TaskType:
        if self.labels.is_floating_point():
            return "regression"
        return "classification" if self.labels.ndim == 1 else "multilabel"

    @cached_property
    def group_count(self) -> int | None:
        return None if self.groups is None else len(self.groups.unique())

    def groups_of(self, positions: Tensor) -> Tensor | None:
        return None if self.groups is None else self.groups[positions]

    def take_again(self, positions: Tensor) -> Inputs:
        """The very inputs that were fingerprinted."""
        if not np.array_equal(identities_of(inputs := self.take(positions)), self.identities[positions.numpy()]):
            raise InputError(changes_between_passes("data"))
        return inputs

    def batches(self, size: int = BATCH) -> Iterator[Batch]:
        for positions in torch.arange(len(self)).split(size):
            yield self.take(positions), self.labels[positions]

    def subset(self, positions: Tensor) -> "Sample":
        stored, precise = self.stored, self.precise
        part = replace(
            self,
            take=lambda rows: self.take(positions[rows]),
            labels=self.labels[positions],
            groups=self.groups_of(positions),
            hashes=None if self.hashes is None else self.hashes[positions.numpy()],
            stored=None if stored is None else lambda rows: stored(positions[rows]),
            precise=None if precise is None else lambda rows: precise(positions[rows]),
            left_out={name: column[positions.numpy()] for name, column in self.left_out.items()},
        )
        if "identities" in vars(self):  # they need not be computed again
            vars(part)["identities"] = self.identities[positions.numpy()]
        return part

    def with_labels(self, labels: Tensor, classes: tuple[str, ...]) -> "Sample":
        other = replace(self, labels=labels, classes=classes)
        vars(other).update({name: vars(self)[name] for name in ("identities", "_input_digests") if name in vars(self)})
        return other

    def few(self, most: int) -> "Sample":
        """The same scattered examples on every call, for when a whole pass would be slow."""
        if len(self) <= most:
            return self
        return self.subset(torch.randperm(len(self), generator=torch.Generator().manual_seed(0))[:most].sort().values)

    @cached_property
    def identities(self) -> NDArray[np.uint64]:
        """Eight bytes of the digest of each input, as the model gets it."""
        return np.frombuffer(self._input_digests, np.uint64)[::4] if self.hashes is None else self.hashes

    @cached_property
    def digests(self) -> list[bytes]:
        """Of each example as it is stored: the digest of its input's digest and its label."""
        inputs, labels = self._input_digests, self.label_words
        if self.stored is not None:
            batches = map(self.stored, torch.arange(len(self)).split(BATCH))
            inputs = b"".join(sha256(example).digest() for batch in batches for example in batch)
        rows = np.column_stack([np.frombuffer(inputs, "<i8").reshape(-1, 4), labels])
        return [sha256(row).digest() for row in rows]

    @property
    def label_words(self) -> NDArray[np.int64]:
        """A row of whole numbers for each label: a float64's bits are one."""
        return self.labels.contiguous().view(torch.int64).numpy().astype("<i8").reshape(len(self), -1)

    @cached_property
    def draws(self) -> tuple[list[bytes], list[list[int]]]:
        """A digest of each group, which owes nothing to its name, and its examples in the order of their digests."""
        assert self.groups is not None
        members: dict[int, list[int]] = {}
        groups = self.groups.tolist()
        for position in sorted(range(len(self)), key=self.digests.__getitem__):
            members.setdefault(groups[position], []).append(position)
        digests = [sha256(b"group" + b"".join(self.digests[at] for at in rows)).digest() for rows in members.values()]
        return digests, list(members.values())

    @cached_property
    def _input_digests(self) -> bytes:
        return b"".join(b"".join(example_digests(inputs)) for inputs, _ in self.batches()) if len(self) else b""

    @property
    def guessing_error(self) -> float:
        """The error of the best constant answer: the commonest class or labels, or the median."""
        if self.task == "classification":
            return 1 - int(self.labels.bincount().max()) / len(self)
        return float((self.labels - self.labels.median(0).values).double().abs().mean())


def identities_of(inputs: Inputs) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(example_digests(inputs)), np.uint64)[::4]


def changes_between_passes(what: str) -> str:
    return (
        f"The {what} differs between two passes, so it is augmented at random. Pass the same examples with the "
        "transform that you evaluate with, such as `MyDataset(root, transform=eval_transform)`."
    )
