"""Seeded compressors (Definition 4.3): values that encode to bits, decode from them, and declare what that costs."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.theory.coders import Anchors, Coder, mean
from adlcert.theory.codes import Message, MessageReader, Writer
from adlcert.theory.covers import Cover
from adlcert.theory.layouts import Layout, bracket, joined, repeated, unbracket
from adlcert.theory.members import Member
from adlcert.theory.rules import Rules
from adlcert.theory.state import State, require_count, require_size

MOST_NUMBERS = 2**28  # about 2 GB
ATTEMPTS = 1000


@dataclass(frozen=True, eq=False)
class Compressor:
    """A compressor for a class on fixed inputs. `calculus` builds and composes them."""

    coder: Coder
    state: State
    rules: Rules
    seeds: tuple["Net", ...] = ()  # one for each activation, earlier ones first

    def evaluate(self, member: Member) -> NDArray:
        """The values that are being estimated, with shape (inputs, width)."""
        return self.coder.evaluate(member)

    def seed(self, member: Member, rng: Generator) -> Message:
        """At most `state.seed` long. Any one serves for all of the member's codes; `rng` only steers the search."""
        return self._sent(self._seed_layout, self._seed(member, rng)[0])

    def encode(self, member: Member, rng: Generator, copies: int = 1) -> Message:
        """Independent codes, each of expected length at most `state.code`.

        Under the literal rules a seed or a code is one serialised bracketed string, and its length counts the leaves.
        """
        return self._sent(self.coder.layout, self._flat(member, rng, copies), copies)

    def decode(self, seed: NDArray, code: NDArray, copies: int = 1) -> NDArray:
        """From bits alone: estimators of variance at most `state.variance`, with shape (copies, inputs, width)."""
        self._require_memory(copies)
        seed_reader, reader = self._reader(self._seed_layout, seed), self._reader(self.coder.layout, code, copies)
        values = self.coder.read(self._anchors(seed_reader), copies, reader)
        seed_reader.finish()
        reader.finish()
        return values

    def averaged(self, copies: int) -> "Compressor":
        """`copies` times the code for 1/`copies` of the variance. The seed is paid for once."""
        require_count("The number of copies", copies)
        return replace(self, coder=mean(self.coder, copies), state=self.state.averaged(copies))

    def _flat(self, member: Member, rng: Generator, copies: int) -> Message:
        self._require_memory(copies)
        self.evaluate(member)
        writer = Writer()
        self.coder.write(member, copies, rng, writer)
        return writer.message()

    def _sent(self, layout: Layout | None, flat: Message, copies: int = 1) -> Message:
        return bracket(layout, flat, copies) if self.rules.bracketed else flat

    def _reader(self, layout: Layout | None, bits: NDArray, copies: int = 1) -> MessageReader:
        return MessageReader(unbracket(layout, bits, copies) if self.rules.bracketed else bits)

    @property
    def _seed_layout(self) -> Layout | None:
        return reduce(joined, (net._own_layout for net in self.seeds), None)

    def _seed(self, member: Member, rng: Generator) -> tuple[Message, Anchors]:
        self.evaluate(member)
        for net in self.seeds:
            net._group._require_memory(net.cover.groups)
        message, anchors = Writer().message(), dict[object, NDArray]()
        for net in self.seeds:
            part, anchors[net] = net._search(member, anchors, rng)
            message += part
        return message, anchors

    def _anchors(self, reader: MessageReader) -> Anchors:
        anchors: dict[object, NDArray] = {}
        for net in self.seeds:
            anchors[net] = net._read(anchors, reader)
        return anchors

    def _require_memory(self, copies: int) -> None:
        require_count("The number of copies", copies)
        numbers_per_bit = 2 if self.rules.bracketed else 1 / 2
        if copies * (self.coder.footprint + numbers_per_bit * self.state.code) > MOST_NUMBERS:
            raise InputError(
                f"{copies:,} codes of {self.state.code:.3g} bits each are too many to run in memory. Use fewer "
                "copies or inputs, smaller radii, or the tuned rules. `class_bound` has no such limit."
            )


@dataclass(frozen=True, eq=False)
class Net:
    """The cover of Lemmas 3.4, 3.5, 4.5 and 4.6: each member of `base`'s class is within `radius` of an element."""

    base: Compressor
    cover: Cover
    radius: float

    def __post_init__(self) -> None:
        require_size("A cover's radius", self.radius, positive=True)
        if not self.cover.uniform and self.base.coder.shape[1] != 1:
            raise InputError("The mean-square cover is for one output. Use `rules.uniform_cover` for several.")

    @cached_property
    def _group(self) -> Compressor:
        return self.base.averaged(int(self.cover.copies(self.base.state.variance, self.radius)))

    @property
    def _own_layout(self) -> Layout | None:
        return repeated(self._group.coder.layout, self.cover.groups)

    @property
    def _layout(self) -> Layout | None:
        return joined(self.base._seed_layout, self._own_layout)

    @property
    def own_length(self) -> float:
        """The most that an element adds to `base`'s seed."""
        return float(self.cover.length(replace(self.base.state, seed=0), self.radius))

    def encode(self, member: Member, rng: Generator) -> Message:
        """An element near the member, found by rejection sampling: the seed, then the codes."""
        self._group._require_memory(self.cover.groups)
        seed, anchors = self.base._seed(member, rng)
        return self.base._sent(self._layout, seed + self._search(member, anchors, rng)[0])

    def decode(self, bits: NDArray) -> NDArray:
        reader = self.base._reader(self._layout, bits)
        values = self._read(self.base._anchors(reader), reader)
        reader.finish()
        return values

    def _read(self, anchors: Anchors, reader: MessageReader) -> NDArray:
        return np.median(self._group.coder.read(anchors, self.cover.groups, reader), axis=0)

    def _search(self, member: Member, anchors: Anchors, rng: Generator) -> tuple[Message, NDArray]:
        truth = self.base.evaluate(member)
        for _ in range(ATTEMPTS):
            message = self._group._flat(member, rng, self.cover.groups)
            values = self._read(anchors, MessageReader(message.bits))
            squares = np.square(values - truth)
            distance = np.sqrt(squares.max() if self.cover.uniform else squares.mean())
            if distance <= self.radius and message.length <= self.own_length:
                return message, values
        raise InputError(
            f"No cover element turned up in {ATTEMPTS} attempts, so the compressor does not keep to its declared "
            "variance or length. Check the constants of any activation or coder that you supplied."
        )
