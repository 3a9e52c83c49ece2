"""The code for V(φ − φ⁰) at depth 2: one neuron, picked at random, and one step of ever finer sketches of its row.

An activation applied to a sketch is biased. So the code holds the difference between two successive levels, divided
by the level's probability. The levels telescope to the last one, which lists the neuron's values on the inputs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.theory.brackets import Bracketed, concatenate
from adlcert.theory.coders import Anchors, Coder, known
from adlcert.theory.codes import MessageReader, Writer, from_bits, to_bits, unary
from adlcert.theory.layouts import Layout, bits_of, children, plain_strings
from adlcert.theory.members import Ball, Member
from adlcert.theory.sketch import Sketch, round_randomly
from adlcert.theory.two_layer import GRAIN, TwoLayer, levels_for, value_places


def change_coder(shape: TwoLayer, points: NDArray, hidden: Ball, last: Ball) -> Coder:
    code = _NeuronCode(shape, points, hidden, last)
    examples, outputs = len(points), shape.last.outputs
    if not shape.weight:
        return replace(known(np.zeros((examples, outputs))), evaluate=code.evaluate)
    footprint = examples * (outputs + code.top + 12)
    return Coder((examples, outputs), code.evaluate, code.write, code.read, footprint, code.fields)


@dataclass(frozen=True)
class _Fields(Layout):
    """A symbol. Unless it is 0: a level in unary, the records of a sketch, and at the top level a table of values."""

    symbol_bits: int
    record_bits: int
    table_bits: int
    top: int

    def records(self, levels: NDArray) -> NDArray:
        return 2 ** np.minimum(levels, self.top - 1)

    def heads(self, copies: int, reader: MessageReader) -> tuple[NDArray, NDArray]:
        """Every copy's symbol, and the levels of those that have one."""
        symbols = from_bits(reader.take(copies * self.symbol_bits), self.symbol_bits)
        return symbols, np.array([reader.unary() for _ in range(np.count_nonzero(symbols))], dtype=int)

    def nest(self, copies: int, reader: MessageReader) -> list[Bracketed]:
        symbols, levels = self.heads(copies, reader)
        strings = plain_strings(MessageReader(to_bits(symbols, self.symbol_bits)), [self.symbol_bits] * copies)
        counts = plain_strings(MessageReader(unary(levels)), (levels + 1).tolist())
        records = plain_strings(reader, (self.records(levels) * self.record_bits).tolist())
        tables = plain_strings(reader, ((levels == self.top) * self.table_bits).tolist())
        for copy, *rest in zip(np.flatnonzero(symbols).tolist(), counts, records, tables, strict=True):
            strings[copy] = concatenate(strings[copy], *rest)
        return strings

    def flatten(self, strings: Sequence[Bracketed], writer: Writer) -> None:
        rows = [row if isinstance(row[0], tuple) else (row,) for row in map(children, strings)]
        for field in range(max(map(len, rows))):
            writer.put(bits_of(children(row[field]) for row in rows if field < len(row)))


class _NeuronCode:
    def __init__(self, shape: TwoLayer, points: NDArray, hidden: Ball, last: Ball) -> None:
        self.shape, self.points, self.hidden, self.last = shape, points, hidden, last
        self.top = levels_for(len(points)) + 1
        self.places, self.step = value_places(self.top - 1), 1 / (GRAIN * math.sqrt(shape.hidden.outputs))
        self.choices = (shape.last.outputs, shape.hidden.outputs, shape.sizes, 2)
        self.sketch, self.start = Sketch(shape.dimension, 1), hidden.apply(hidden.centre, points)
        self.inputs = self._balanced(points, shape.input_norm, np.ones(len(points)), 1)
        self.fields = _Fields(shape.classes.bit_length(), self.sketch.bits, len(points) * (self.places + 2), self.top)

    def _balanced(self, rows: NDArray, norm: float, column: NDArray, column_norm: float) -> NDArray:
        """Weights beside biases, or inputs beside ones. Each part gets its share of the shift as its squared norm."""
        shape, radii = self.shape, self.shape.hidden.radii
        parts = (rows, norm, radii.frobenius * shape.input_norm), (column, column_norm, radii.bias)
        scaled = [values * (share and math.sqrt(share / shape.shift) / size) for values, size, share in parts]
        return np.column_stack(scaled)[:, : shape.dimension]

    def _change(self, neurons: NDArray, sizes: NDArray, products: NDArray) -> NDArray:
        """f_j(e) on each input, from the products ⟨e, x̃⟩. It is 1-Lipschitz in them, and 0 at 0."""
        activation, start = self.shape.activation, self.start.T[neurons]
        reach = self.shape.shift * self.step * sizes[:, None]
        return (activation(start + reach * products) - activation(start)) / (reach * activation.slope)

    def _output_weights(self, member: Member) -> NDArray:
        return self.last.unfold(self.last.centre + self.last.displacement(member))[0]

    def evaluate(self, member: Member) -> NDArray:
        self.hidden.require_inside(member)
        moved = self.start + self.hidden.apply(self.hidden.displacement(member), self.points)
        return (self.shape.activation(moved) - self.shape.activation(self.start)) @ self._output_weights(member).T

    def write(self, member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        shape, radii, weights = self.shape, self.shape.hidden.radii, self._output_weights(member)
        moved, biases = self.hidden.unfold(self.hidden.displacement(member))
        rows = self._balanced(moved, radii.frobenius, biases, radii.bias)
        norms = np.linalg.norm(rows, axis=1)
        sizes = np.minimum(np.ceil(norms / self.step).astype(int), shape.sizes)
        rows /= np.where(norms > 0, np.maximum(norms, sizes * self.step), 1)[:, None]

        chances = np.abs(weights) * sizes * (self.step * shape.activation.slope * shape.shift / shape.weight)
        picks = np.searchsorted(np.cumsum(chances), rng.random(copies), side="right")
        picked, symbols = picks < chances.size, np.zeros(copies, dtype=int)
        outputs, neurons = np.unravel_index(picks[picked], chances.shape)
        choice = outputs, neurons, sizes[neurons] - 1, (weights[outputs, neurons] < 0).astype(int)
        symbols[picked] = 1 + np.ravel_multi_index(choice, self.choices)
        levels = np.minimum(rng.geometric(1 / 2, len(neurons)) - 1, self.top)

        owners = np.repeat(neurons, self.fields.records(levels))
        records = np.zeros(len(owners), dtype=np.int64)
        for neuron in np.unique(owners):
            places = np.flatnonzero(owners == neuron)
            records[places] = self.sketch.packed(rows[neuron], len(places), rng)
        listed, unit = neurons[levels == self.top], 2**self.places
        values = self._change(listed, sizes[listed], rows[listed] @ self.inputs.T).clip(-1, 1)
        writer.put(to_bits(symbols, self.fields.symbol_bits))
        writer.put(unary(levels))
        writer.put(to_bits(records, self.sketch.bits))
        writer.put(to_bits(round_randomly(values.ravel() * unit, rng) + unit, self.places + 2))

    def read(self, anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        symbols, levels = self.fields.heads(copies, reader)
        if symbols.max() > self.shape.classes or levels.max(initial=0) > self.top:
            raise InputError("The message names a neuron or a level that does not exist: it is not this class's code.")
        outputs, neurons, sizes, negative = np.unravel_index(symbols[symbols > 0] - 1, self.choices)
        counts, listed, examples = self.fields.records(levels), levels == self.top, len(self.points)
        indices, values = self.sketch.unpacked(int(counts.sum()), reader)
        sums = np.cumsum(np.vstack([np.zeros(examples), values[:, None] * self.inputs.T[indices]]), axis=0)
        first = np.cumsum(counts) - counts

        def at_mean_of(records: NDArray) -> NDArray:
            products = (sums[first + records] - sums[first]) / np.maximum(records, 1)[:, None]
            return self._change(neurons, sizes + 1, products)

        finer, coarser = at_mean_of(counts), at_mean_of(np.where(listed, counts, counts // 2))
        table = from_bits(reader.take(int(listed.sum()) * self.fields.table_bits), self.places + 2)
        finer[listed] = table.reshape(-1, examples) / 2**self.places - 1
        scales = self.shape.weight * (1 - 2 * negative) * 2.0 ** np.minimum(levels + 1, self.top)
        decoded = np.zeros((copies, examples, self.shape.last.outputs))
        decoded[np.flatnonzero(symbols), :, outputs] = scales[:, None] * (finer - coarser)
        return decoded
