"""Writing and reading bits: the flat code, and bracketed strings for a decoder that does not know the lengths."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError


@dataclass(frozen=True, eq=False)
class Message:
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
    """A flat code is its fields, joined. A bracketed one serialises each field as a node over its bits."""

    def __init__(self, bracketed: bool = False) -> None:
        self._bracketed = bracketed
        self._parts = [np.zeros(0, dtype=np.uint8)]
        self._length = 0

    def put(self, bits: NDArray) -> None:
        """A field whose length the reader can work out."""
        if self._bracketed and len(bits):
            self.put_strings(bits, np.array([len(bits)]))
        else:
            self._parts.append(bits)
            self._length += len(bits)

    def put_strings(self, bits: NDArray, lengths: NDArray) -> None:
        """Bracketed strings of depth one, laid end to end in `bits`; the same bits as `brackets.serialise` gives."""
        opening = np.where(lengths > 1, lengths, 0)
        runs = np.column_stack([np.maximum(opening - 1, 0), np.minimum(opening, 1), 2 * lengths]).ravel()
        is_leaf = np.repeat(np.tile([False, False, True], len(lengths)), runs)
        written = np.repeat(np.tile(np.array([1, 0, 0], dtype=np.uint8), len(lengths)), runs)
        written[is_leaf] = np.column_stack([np.zeros_like(bits), bits]).ravel()
        self._parts.append(written)
        self._length += len(bits)

    def message(self) -> Message:
        return Message(np.concatenate(self._parts), self._length)


class MessageReader:
    def __init__(self, bits: NDArray, bracketed: bool = False) -> None:
        self._bits = np.asarray(bits)
        if self._bits.ndim != 1 or self._bits.dtype != np.uint8 or self._bits.max(initial=0) > 1:
            raise InputError("A message is a one-dimensional uint8 array of zeros and ones, such as `Message.bits`.")
        self._bytes = self._bits.tobytes()
        self._bracketed = bracketed
        self._position = 0

    def take(self, length: int) -> NDArray:
        if not (self._bracketed and length):
            return self._advance(length)
        bits = self.string()
        if len(bits) != length:
            raise InputError(f"The message has a field of {len(bits)} bits where this decoder needs {length}.")
        return bits

    def unary(self) -> int:
        end = self._bytes.find(0, self._position)
        return len(self._advance((len(self._bits) if end < 0 else end) + 1 - self._position)) - 1

    def string(self) -> NDArray:
        """The leaves of the next bracketed string, which has depth one."""
        ones = self.unary()
        return self._advance(2 * (ones + 1))[1::2] if ones else self._advance(1)

    def finish(self) -> None:
        if self._position != len(self._bits):
            raise InputError(f"{len(self._bits) - self._position} bits are left over: this is not the decoder's code.")

    def _advance(self, length: int) -> NDArray:
        start, self._position = self._position, self._position + length
        if self._position > len(self._bits):
            raise InputError("The message ends early: it is cut short, or was written by another compressor.")
        return self._bits[start : self._position]
