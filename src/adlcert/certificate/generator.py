"""The format's random numbers: integer arithmetic on Philox, the same on every platform."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Stream(IntEnum):
    CODEBOOK = 1
    LAYOUT = 2
    BUILTIN = 3
    ANCHOR = 4
    NUDGE = 5
    ORDER = 6
    AUGMENT = 7
    DROPOUT = 8
    DITHER = 9


def words(stream: Stream, index: int, count: int) -> NDArray[np.uint64]:
    """The first `count` 64-bit outputs of Philox4x64-10 under the key (stream, index)."""
    return np.random.Philox(key=np.array([stream, index], np.uint64)).random_raw(count)


def uniform(stream: Stream, index: int, count: int) -> NDArray[np.float64]:
    """In (−1, 1), from the top 24 bits of a word."""
    return ((words(stream, index, count) >> 40) * 2.0 + 1) / 2**24 - 1


def bell(stream: Stream, index: int, count: int) -> NDArray[np.float64]:
    """Close to a standard normal: the centred sum of the 16 bytes of two words, whose deviation is 295.6."""
    sums = words(stream, index, 2 * count).view(np.uint8).reshape(count, 16).sum(axis=1, dtype=np.float64)
    return (sums - 2040) / 296
