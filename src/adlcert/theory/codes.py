"""Writing and reading bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError


@dataclass(frozen=True, eq=False)
class Message:
    """What a compressor writes."""

    bits: NDArray  # zeros and ones, as bytes
    length: int  # what the accounting counts: the bits of a flat code, the leaves of a bracketed one

    def __str__(self) -> str:
        return (self.bits + ord("0")).tobytes().decode()

    def __add__(self, other: "Message") -> "Message":
        return Message(np.concatenate([self.bits, other.bits]), self.length + other.length)


def to_bits(values: NDArray, width: int) -> NDArray:
    """Each integer in `width` bits, most significant first."""
    size = 4 if width <= 32 else 8
    aligned = (values.astype(f"u{size}") << (8 * size - width)).astype(f">u{size}")
    return np.unpackbits(aligned.view(np.uint8)).reshape(-1, 8 * size)[:, :width].ravel()


def from_bits(bits: NDArray, width: int) -> NDArray:
    size = 4 if width <= 32 else 8
    padded = np.zeros((len(bits) // width, 8 * size), dtype=np.uint8)
    padded[:, :width] = bits.reshape(-1, width)
    return (np.packbits(padded.ravel()).view(f">u{size}") >> (8 * size - width)).astype(np.int64)


def unary(values: NDArray) -> NDArray:
    """Each value as that many ones and a zero."""
    bits = np.ones(values.sum() + len(values), dtype=np.uint8)
    bits[np.cumsum(values + 1) - 1] = 0
    return bits


class Writer:
    """Joins the fields of a flat code."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0, dtype=np.uint8)]
        self._length = 0

    def put(self, bits: NDArray, *, counted: bool = True) -> None:
        """A field is not `counted` if brackets will stand in for it."""
        self._parts.append(bits)
        self._length += len(bits) * counted

    def message(self) -> Message:
        return Message(np.concatenate(self._parts), self._length)


class MessageReader:
    def __init__(self, bits: NDArray) -> None:
        self._bits = np.asarray(bits)
        if self._bits.ndim != 1 or self._bits.dtype != np.uint8 or self._bits.max(initial=0) > 1:
            raise InputError("A message is a one-dimensional uint8 array of zeros and ones, such as `Message.bits`.")
        self._bytes = self._bits.tobytes()
        self._position = 0

    def take(self, length: int) -> NDArray:
        start = self._advance(length)
        return self._bits[start : self._position]

    def unary(self) -> int:
        end = self._bytes.find(0, self._position)
        ones = (len(self._bytes) if end < 0 else end) - self._position
        self._advance(ones + 1)
        return ones

    def leaves(self, count: int) -> bytes | None:
        """The next `count` serialised bracketed strings, if each is one bit. Otherwise it reads nothing."""
        if 1 in self._bytes[self._position : self._position + 2 * count : 2]:
            return None
        start = self._advance(2 * count)
        return self._bytes[start + 1 : self._position : 2]

    def finish(self) -> None:
        if self._position != len(self._bits):
            raise InputError(f"{len(self._bits) - self._position} bits are left over: this is not the decoder's code.")

    def _advance(self, length: int) -> int:
        start, self._position = self._position, self._position + length
        if self._position > len(self._bits):
            raise InputError("The message ends early: it is cut short, or was written by another compressor.")
        return start
