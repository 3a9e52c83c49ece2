"""Data that is slow to read, such as a folder of images, read once into a temporary file."""

import math
import mmap
import shutil
import tempfile
from dataclasses import fields
from functools import partial
from typing import Any

import torch
from torch import Tensor

from adlcert.certificate.network import Inputs
from adlcert.certificate.sample import BATCH, Sample
from adlcert.inputs.data.examples import ONLY
from adlcert.inputs.data.layout import by_key

MOST_RESIDENT = 2**26  # bytes; the pages of a larger file are given back after each use
_ROWS_AT_ONCE = 32  # from such a file, since touching one row can make 2 MB resident
# The types that may hold each type of input, smallest first. Among floats, bytes stand for bytes/255.
_TYPES = {
    torch.float32: (torch.uint8, torch.float32),
    torch.int64: (torch.uint8, torch.int32, torch.int64),
    torch.bool: (torch.bool,),
}
_temporary_file: Any = partial(tempfile.TemporaryFile, prefix="adlcert-")  # nameless, so gone even after a kill


class SlowSample(Sample):
    """Its examples are decoded or computed each time that they are taken. So are those of its subsets."""


def cached(sample: Sample, most_bytes: float = math.inf) -> Sample:
    """The same tensors, bit for bit. A sample that is quick already, or too large for the disk, comes back as it is.

    Run the guards first if the user's code makes the examples: a cache would hide random augmentation from them.
    """
    if not isinstance(sample, SlowSample) or len(sample) == 0:
        return sample
    first = by_key(sample.take(torch.tensor([0])))
    room = min(most_bytes, shutil.disk_usage(tempfile.gettempdir()).free / 2)
    if len(sample) * sum(row.nbytes for row in first.values()) > room:
        return sample
    files = {key: _RowFile(row) for key, row in first.items()}
    for inputs, _ in sample.batches():
        for key, batch in by_key(inputs).items():
            files[key].append(batch)
    for file in files.values():
        file.finish()

    def take(positions: Tensor) -> Inputs:
        inputs = {key: file.take(positions) for key, file in files.items()}
        return inputs.get(ONLY, inputs)

    return Sample(
        take=take, **{item.name: getattr(sample, item.name) for item in fields(sample) if item.name != "take"}
    )


class _RowFile:
    """One input of every example, in the smallest type that holds all exactly."""

    def __init__(self, like: Tensor) -> None:
        self._dtype, self._shape, self._count = like.dtype, like.shape[1:], 0
        self._stored_as, *self._larger = _TYPES[like.dtype]
        self._file = _temporary_file()

    def append(self, batch: Tensor) -> None:
        stored = self._pack(batch)
        while not _bits(self._unpack(stored)).equal(_bits(batch)):
            self._widen()
            stored = self._pack(batch)
        self._file.write(_bits(stored).numpy().data)
        self._count += len(batch)

    def finish(self) -> None:
        """Map the file. Nothing more is appended."""
        with self._file:
            self._file.write(b"\0")  # an empty file cannot be mapped
            self._file.flush()
            self._map = mmap.mmap(self._file.fileno(), 0)
        whole = torch.frombuffer(self._map, dtype=torch.uint8)[:-1]
        self._rows = whole.view(self._stored_as).view(self._count, *self._shape)

    def take(self, positions: Tensor) -> Tensor:
        parts = []
        for some in positions.cpu().split(_ROWS_AT_ONCE if len(self._map) > MOST_RESIDENT else max(1, len(positions))):
            parts.append(self._rows.index_select(0, some))
            self._release_pages()
        return self._unpack(torch.cat(parts))

    def _widen(self) -> None:
        """Write the rows so far again in the next type, without going back to their slow source."""
        self.finish()
        self._file, self._stored_as = _temporary_file(), self._larger.pop(0)
        for stored in self._rows.split(BATCH):
            self._file.write(_bits(self._pack(self._unpack(stored))).numpy().data)
            self._release_pages()

    def _release_pages(self) -> None:
        if len(self._map) > MOST_RESIDENT and hasattr(self._map, "madvise"):  # Windows has no such call
            self._map.madvise(mmap.MADV_DONTNEED)

    def _pack(self, batch: Tensor) -> Tensor:
        scaled = batch.is_floating_point() and self._stored_as == torch.uint8
        return ((batch * 255).round_() if scaled else batch).to(self._stored_as)

    def _unpack(self, stored: Tensor) -> Tensor:
        batch = stored.to(self._dtype)
        return batch.div_(255) if batch.is_floating_point() and stored.dtype == torch.uint8 else batch


def _bits(tensor: Tensor) -> Tensor:
    """As bytes, which tell −0 from 0."""
    return tensor.contiguous().view(-1).view(torch.uint8)
