"""The trellis code, which turns a path of a few thousand bits into any number of nearly normal values.

Each coordinate belongs to one stage of the path. It reads one fixed table at a place given by the last 16 bits of
the path up to its stage. All of this is fixed by the format, so every path names one vector.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adlcert.certificate.generator import Stream, bell, words
from adlcert.certificate.proofs.decoded.message import STAGE_BITS

STATES = 2**16
GOLDEN = 0x9E3779B9  # 2³² over the golden ratio: neighbours land in stages far apart, so stages carry equal loads


class Placement(NamedTuple):
    stage: NDArray[np.int64]
    offset: NDArray[np.int32]
    sign: NDArray[np.int8]


@cache
def table() -> NDArray[np.float64]:
    return bell(Stream.CODEBOOK, 0, STATES)


def placement(coordinates: int, stages: int) -> Placement:
    stage = np.arange(coordinates, dtype=np.uint64) * GOLDEN % 2**32 * stages >> 32
    drawn = words(Stream.LAYOUT, 0, coordinates)
    return Placement(stage.astype(np.int64), (drawn % STATES).astype(np.int32), 1 - 2 * (drawn >> 63).astype(np.int8))


def states_along(path: Sequence[int]) -> list[int]:
    states, state = [], 0
    for step in path:
        state = ((state << STAGE_BITS) + step) % STATES
        states.append(state)
    return states


def codeword(path: Sequence[int], coordinates: int) -> NDArray[np.float64]:
    stage, offset, sign = placement(coordinates, len(path))
    return sign * table()[(np.array(states_along(path), np.int32)[stage] + offset) % STATES]
