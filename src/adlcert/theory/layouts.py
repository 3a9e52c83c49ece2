"""How a code nests as a bracketed string (section 4).

A coder writes many copies at once, field after field. Its layout regroups those bits into one bracketed string for
each copy, and back. None stands for a code that is always empty.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.theory.brackets import Bracketed, concatenate, parse, serialise
from adlcert.theory.codes import Message, MessageReader, Writer, unary

_FOREIGN = "The message's brackets do not fit this decoder: it was written by another compressor."


class Layout(ABC):
    @abstractmethod
    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]: ...

    @abstractmethod
    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None: ...


@dataclass(frozen=True)
class Field(Layout):
    """A plain string of fixed length, such as a k-sketch."""

    width: int

    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]:
        return plain_strings(reader, [self.width] * copies)

    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None:
        writer.put(bits_of(children(string, self.width) for string in strings))


@dataclass(frozen=True)
class _Joined(Layout):
    parts: tuple[Layout, ...]

    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]:
        return list(zip(*(part.nest(copies, reader) for part in self.parts), strict=True))

    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None:
        columns = zip(*(children(string, len(self.parts)) for string in strings), strict=True)
        for part, column in zip(self.parts, columns, strict=True):
            part.flatten(column, writer)


@dataclass(frozen=True)
class _Repeated(Layout):
    part: Layout
    times: int

    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]:
        parts = self.part.nest(copies * self.times, reader)
        return [tuple(parts[start : start + self.times]) for start in range(0, len(parts), self.times)]

    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None:
        self.part.flatten([part for string in strings for part in children(string, self.times)], writer)


@dataclass(frozen=True)
class Terms(Layout):
    """Lemma 4.16's pairs (Z_i, ĥ_i), for i up to N. No bit gives N: the brackets do."""

    factor: Layout | None

    @property
    def _pair(self) -> Layout:
        return _Joined((Field(1), self.factor)) if self.factor else Field(1)

    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]:
        orders = [reader.unary() for _ in range(copies)]
        pairs = iter(self._pair.nest(sum(orders), reader))
        return [concatenate(*islice(pairs, order)) for order in orders]

    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None:
        # A lone pair has no outer brackets, so it starts with its coin.
        rows = [
            string if isinstance(string, tuple) and (not self.factor or isinstance(string[0], tuple)) else (string,)
            for string in strings
        ]
        writer.put(unary(np.array([len(row) for row in rows])))
        self._pair.flatten(list(chain.from_iterable(rows)), writer)


def joined(*layouts: Layout | None) -> Layout | None:
    parts = tuple(filter(None, layouts))
    return _Joined(parts) if len(parts) > 1 else next(iter(parts), None)


def repeated(layout: Layout | None, times: int) -> Layout | None:
    return _Repeated(layout, times) if layout and times > 1 else layout


def bracket(layout: Layout | None, flat: Message, copies: int = 1) -> Message:
    """Each copy as one serialised bracketed string. The length counts their leaves."""
    strings = [serialise(string) for string in layout.nest(copies, MessageReader(flat.bits))] if layout else []
    return Message(np.concatenate([flat.bits[:0], *(each.bits for each in strings)]), sum(s.length for s in strings))


def unbracket(layout: Layout | None, bits: NDArray, copies: int = 1) -> NDArray:
    reader, writer = MessageReader(bits), Writer()
    if layout:
        layout.flatten([parse(reader) for _ in range(copies)], writer)
    reader.finish()
    return writer.message().bits


def plain_strings(reader: MessageReader, lengths: Sequence[int]) -> list[Bracketed]:
    """The next bits, cut into strings with no inner brackets."""
    bits = iter(reader.take(sum(lengths)).tobytes())
    return [next(bits) if length == 1 else tuple(islice(bits, length)) for length in lengths]


def children(string: Bracketed, expected: int | None = None) -> tuple[Bracketed, ...]:
    """A lone bit counts as its own child."""
    found = string if isinstance(string, tuple) else (string,)
    if expected not in (None, len(found)):
        raise InputError(_FOREIGN)
    return found


def bits_of(rows: Iterable[tuple[Bracketed, ...]]) -> NDArray:
    try:
        return np.frombuffer(b"".join(map(bytes, rows)), dtype=np.uint8)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(_FOREIGN) from None
