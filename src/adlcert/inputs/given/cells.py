"""Any table or array as a sample for the guards. A table and the array of its numbers get the same hashes."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.choices import as_number
from adlcert.certificate.fingerprints import row_hashes
from adlcert.certificate.sample import Sample
from adlcert.inputs.data.examples import Array

AT_ONCE = 2**15  # cells, which stay in the processor's cache
TEXT, GAP, COLUMN = 2**32, 2**33, 2**34  # added to a cell's word, whose low half is a float32 or a text's checksum


def sample_of_arrays(take: Callable[[Array], Array], count: int) -> Sample:
    def hashed(rows: Array) -> Array:
        words = _words(take(rows).reshape(len(rows), -1))
        return row_hashes([words + np.arange(words.shape[1], dtype=np.uint64) * COLUMN]).sum(1)

    def values(rows: Tensor) -> Tensor:
        return torch.from_numpy(_values(_words(take(rows.numpy()))))

    step = max(16, AT_ONCE // max(1, take(np.arange(1)).size))
    hashes = np.concatenate([hashed(np.arange(start, min(count, start + step))) for start in range(0, count, step)])
    return Sample(values, torch.zeros(count, dtype=torch.int64), (), hashes=hashes)


def sample_of_frame(frame: Any) -> Sample:
    columns = [_column(cells) for _, cells in frame.items()]
    hashes = np.zeros(len(frame), np.uint64)
    for number, words in enumerate(columns):
        for rows in (slice(start, start + AT_ONCE) for start in range(0, len(frame), AT_ONCE)):
            hashes[rows] += row_hashes([words(rows) + np.uint64(number * COLUMN)])

    def values(rows: Tensor) -> Tensor:
        return torch.from_numpy(_values(np.column_stack([words(rows.numpy()) for words in columns])))

    return Sample(values, torch.zeros(len(frame), dtype=torch.int64), (), hashes=hashes)


def _column(cells: Any) -> Callable[[Any], Array]:
    """From positions to the words of their cells."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        numbers = cells.to_numpy()
        return lambda rows: _words(numbers[rows])
    try:
        places, distinct = cells.factorize()
    except TypeError:  # a cell holds a list
        places, distinct = cells.map(lambda cell: repr(np.asarray(cell).tolist())).factorize()
    texts = [{"True": "1", "False": "0"}.get(text, text) for text in map(str, distinct)]
    numbers = np.array(list(map(as_number, texts)), float)
    checksums = np.array([TEXT + zlib.crc32(text.encode(errors="replace")) for text in texts], np.uint64)
    words = np.append(np.where(np.isnan(numbers), checksums, _words(numbers)), np.uint64(GAP))
    return lambda rows: words[places[rows]]


def _words(numbers: Array) -> Array:
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32) + np.float32(0)  # not −0
    words = rounded.view(np.uint32).astype(np.uint64)
    words[np.isnan(rounded)] = GAP
    return words


def _values(words: Array) -> Array:
    """A text becomes a small code, and a gap zero."""
    numbers = np.nan_to_num(words.astype(np.uint32).view(np.float32), posinf=0, neginf=0)
    return np.where(words < TEXT, numbers, np.where(words < GAP, words % 1021, 0).astype(np.float32))
