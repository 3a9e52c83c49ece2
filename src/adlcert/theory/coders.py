"""What the compressors write and how they read it back. The prices are in `rules`.

A coder handles many independent copies at once: it writes one field for all of them, then the next field. That
only reorders the bits of the copies' own codes, so lengths and prefix-freeness are unchanged.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adlcert.theory.activations import Activation
from adlcert.theory.codes import MessageReader, Writer
from adlcert.theory.layouts import Field, Layout, Terms, joined, repeated
from adlcert.theory.members import Ball, Member
from adlcert.theory.roulette import Coins, Roulette
from adlcert.theory.sketch import Sketch

Anchors = Mapping[object, NDArray]  # the decoded seed: for each activation, the point h̃ that it expands around


@dataclass(frozen=True, eq=False)
class Coder:
    shape: tuple[int, int]  # inputs, width
    evaluate: Callable[[Member], NDArray]  # the exact values; refuses a member from outside the class
    write: Callable[[Member, int, Generator, Writer], None]
    read: Callable[[Anchors, int, MessageReader], NDArray]  # shape (copies, inputs, width); never sees the member
    footprint: float  # about how many numbers reading one copy holds in memory
    layout: Layout | None  # how one copy nests, under rules that bracket their codes
    exact: bool = False  # it writes nothing, and reads back the exact values
    pooled: Callable[[int], "Coder"] | None = None  # a leaner way to read the mean of several copies from the same bits


def known(points: NDArray) -> Coder:
    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        return np.broadcast_to(points, (copies, *points.shape))

    shape = len(points), points.shape[1]
    return Coder(shape, lambda member: points, lambda *_: None, read, points.size, None, exact=True)


def mean(base: Coder, repeats: int) -> Coder:
    if repeats == 1 or base.exact:
        return base
    if base.pooled:
        return replace(base.pooled(repeats), evaluate=base.evaluate)

    def write(member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        base.write(member, copies * repeats, rng, writer)

    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        return base.read(anchors, copies * repeats, reader).reshape(copies, repeats, *base.shape).mean(axis=1)

    layout = repeated(base.layout, repeats)
    return replace(base, write=write, read=read, footprint=repeats * base.footprint, layout=layout)


def mapped(base: Coder, matrix: NDArray, offset: NDArray | float = 0.0) -> Coder:
    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        return base.read(anchors, copies, reader) @ matrix.T + offset

    def evaluate(member: Member) -> NDArray:
        return base.evaluate(member) @ matrix.T + offset

    shape = base.shape[0], len(matrix)
    return Coder(shape, evaluate, base.write, read, base.footprint + shape[0] * shape[1], base.layout, base.exact)


def total(first: Coder, second: Coder) -> Coder:
    def write(member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        first.write(member, copies, rng, writer)
        second.write(member, copies, rng, writer)

    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        return first.read(anchors, copies, reader) + second.read(anchors, copies, reader)

    def evaluate(member: Member) -> NDArray:
        return first.evaluate(member) + second.evaluate(member)

    def pooled(repeats: int) -> Coder:
        return total(mean(first, repeats), mean(second, repeats))

    layout = joined(first.layout, second.layout)
    return Coder(first.shape, evaluate, write, read, first.footprint + second.footprint, layout, pooled=pooled)


def frozen(base: Coder, ball: Ball) -> Coder:
    """The layer's reference alone."""
    coder = mapped(base, *ball.unfold(ball.centre))

    def evaluate(member: Member) -> NDArray:
        ball.require_inside(member)
        return coder.evaluate(member)

    return replace(coder, evaluate=evaluate)


def sketched(base: Coder, ball: Ball, k: int, unit: float, *, with_reference: bool = True) -> Coder:
    """A k-sketch of the layer's displacement, applied to an independent code of its input."""
    layer = ball.layer
    sketch = Sketch(layer.described, layer.radii.displacement / unit)
    centre = ball.centre if with_reference else 0.0

    def write(member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        base.write(member, copies, rng, writer)
        sketch.write(ball.displacement(member)[: layer.described] / unit, copies * k, rng, writer)

    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        inputs = base.read(anchors, copies, reader)
        moved = np.zeros((copies, len(ball.centre)))
        moved[:, : layer.described] = unit * sketch.read(copies, k, reader)
        return ball.apply(centre + moved, inputs)

    def evaluate(member: Member) -> NDArray:
        ball.require_inside(member)
        return ball.apply(centre + ball.displacement(member), base.evaluate(member))

    def pooled(repeats: int) -> Coder:
        return sketched(base, ball, k * repeats, unit, with_reference=with_reference)

    footprint = base.footprint + 4 * k + layer.outputs * (base.shape[0] + 2 * layer.inputs)
    shape, layout = (base.shape[0], layer.outputs), joined(base.layout, Field(k * sketch.bits))
    return Coder(shape, evaluate, write, read, footprint, layout, pooled=pooled if base.exact else None)


def polynomial(base: Coder, coefficients: Sequence[float]) -> Coder:
    """Lemma 3.10: the power x^i becomes a product of i independent estimators of x."""
    degree = len(coefficients) - 1

    def write(member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        base.write(member, copies * degree, rng, writer)

    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        factors = base.read(anchors, copies * degree, reader).reshape(copies, degree, *base.shape)
        return coefficients[0] + np.tensordot(np.cumprod(factors, axis=1), coefficients[1:], axes=(1, 0))

    def evaluate(member: Member) -> NDArray:
        return np.polyval(coefficients[::-1], base.evaluate(member))

    return Coder(base.shape, evaluate, write, read, 2 * degree * base.footprint, repeated(base.layout, degree))


def taylor(base: Coder, activation: Activation, roulette: Roulette, anchor: object) -> Coder:
    """Lemmas 4.11 and 4.16: ρ(h̃) + Σ a_i(h̃)·(Z_i/p_i)·Π_{j≤i}(ĥ_j − h̃), with h̃ from the seed."""

    def write(member: Member, copies: int, rng: Generator, writer: Writer) -> None:
        base.write(member, int(roulette.write(copies, rng, writer).sum()), rng, writer)

    def read(anchors: Anchors, copies: int, reader: MessageReader) -> NDArray:
        orders, weights = roulette.read(copies, reader)
        factors = base.read(anchors, int(orders.sum()), reader) - anchors[anchor]
        first, coefficients = np.cumsum(orders) - orders, activation.taylor(anchors[anchor], int(orders.max()))
        values, products = np.tile(coefficients[0], (copies, 1, 1)), np.ones((copies, *base.shape))
        for i, coefficient in enumerate(coefficients[1:]):
            alive = np.flatnonzero(orders > i)
            products[alive] *= factors[first[alive] + i]
            values[alive] += coefficient * weights[alive, i, None, None] * products[alive]
        return values

    footprint = roulette.mean_order * base.footprint + 3 * base.shape[0] * base.shape[1]
    layout = Terms(base.layout) if isinstance(roulette, Coins) else None  # the other roulette is never bracketed
    return Coder(base.shape, lambda member: activation(base.evaluate(member)), write, read, footprint, layout)
