"""The random sketch and the k-sketch (Definition 3.7 and Lemma 3.8)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.codes import Message, MessageReader, Writer, from_bits, to_bits
from adlcert.theory.state import count, require_count, require_size, require_within


def _largest_value(size: int, radius: float) -> int:
    """V: by the AM–GM inequality, |w_i/p_i| ≤ R√D."""
    return count(radius * math.sqrt(size))


def _value_bits(size: int, radius: float) -> int:
    return (2 * _largest_value(size, radius)).bit_length()


def record_bits(size: int, radius: float) -> int:
    """One sketch is an index and a whole number."""
    return (int(size) - 1).bit_length() + _value_bits(size, radius)


def sketch_variance(radius: float) -> float:
    """Lemma 3.8: the second moment of one sketch along any unit direction, at most."""
    return 2 * radius * radius + 1 / 4


@dataclass(frozen=True)
class Sketch:
    """Sketches of vectors with `size` entries and norm at most `radius`. Matrices are flattened by rows."""

    size: int
    radius: float

    def __post_init__(self) -> None:
        require_count("A sketch's size", self.size)
        require_size("A sketch's radius", self.radius)
        if self.radius > 2**62 or self.bits > 62:
            raise InputError(f"A sketch of size {self.size} and radius {self.radius} needs over 62 bits. Rescale it.")

    @property
    def bits(self) -> int:
        return record_bits(self.size, self.radius)

    def draw(self, vector: ArrayLike, records: int, rng: "np.random.Generator") -> tuple[NDArray, NDArray]:
        """Independent sketches z·e_i, as their indices i and values z."""
        entries = np.asarray(vector, dtype=float).ravel()
        if len(entries) != self.size:
            raise InputError(f"This sketch takes {self.size} entries, got {len(entries)}.")
        squares = np.square(entries)
        total = squares.sum()
        require_within("The norm of the sketched vector", math.sqrt(total), self.radius)
        indices = rng.integers(self.size, size=records)
        if total == 0:
            return indices, np.zeros_like(indices)
        # p_i = w_i²/2‖w‖² + 1/2D is an even mixture, so only half of the draws need a search.
        weighted = np.flatnonzero(rng.random(records) < 1 / 2)
        indices[weighted] = rng.choice(self.size, len(weighted), p=squares / total)
        chosen = entries[indices]
        exact = chosen / (chosen * chosen / (2 * total) + 1 / (2 * self.size))
        largest = _largest_value(self.size, self.radius)
        return indices, np.clip(round_randomly(exact, rng), -largest, largest)

    def packed(self, vector: ArrayLike, records: int, rng: "np.random.Generator") -> NDArray:
        """Independent sketches, each as one number of `bits` bits."""
        indices, values = self.draw(vector, records, rng)
        return indices << _value_bits(self.size, self.radius) | values + _largest_value(self.size, self.radius)

    def unpacked(self, records: int, reader: MessageReader) -> tuple[NDArray, NDArray]:
        """The indices and values of the next sketches."""
        packed, width = from_bits(reader.take(records * self.bits), self.bits), _value_bits(self.size, self.radius)
        indices, values = packed >> width, (packed & (2**width - 1)) - _largest_value(self.size, self.radius)
        if indices.max(initial=0) >= self.size:
            raise InputError(f"The message names entry {indices.max()} of {self.size}: it is not this sketch's code.")
        return indices, values

    def write(self, vector: ArrayLike, records: int, rng: "np.random.Generator", writer: Writer) -> None:
        writer.put(to_bits(self.packed(vector, records, rng), self.bits))

    def read(self, copies: int, k: int, reader: MessageReader) -> NDArray:
        """`copies` k-sketches, one in each row."""
        indices, values = self.unpacked(copies * k, reader)
        cells = indices.reshape(copies, k) + self.size * np.arange(copies)[:, None]
        return np.bincount(cells.ravel(), values, copies * self.size).reshape(copies, self.size) / k

    def encode(self, vector: ArrayLike, k: int, rng: "np.random.Generator") -> Message:
        """A k-sketch: an estimator of `vector` with variance at most sketch_variance(radius)/k, in k·bits bits."""
        require_count("k", k)
        writer = Writer()
        self.write(vector, k, rng, writer)
        return writer.message()

    def decode(self, bits: NDArray, k: int) -> NDArray:
        require_count("k", k)
        reader = MessageReader(bits)
        vector = self.read(1, k, reader)[0]
        reader.finish()
        return vector


def round_randomly(values: NDArray, rng: "np.random.Generator") -> NDArray:
    """Up with probability equal to the fractional part, which keeps the mean."""
    floor = np.floor(values)
    return floor.astype(np.int64) + (rng.random(len(values)) < values - floor)
