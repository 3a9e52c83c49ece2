"""Section 4 as functions from compressors to compressors. Each takes its counts and its price from `rules`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from adlcert.errors import InputError
from adlcert.theory import coders
from adlcert.theory.activations import Activation, Entrywise, activation_named
from adlcert.theory.compressors import Compressor, Net
from adlcert.theory.layers import Architecture, FixedMap, Layer, LearnedMap, Residual, width_after
from adlcert.theory.members import Ball, Member, Weights, require_runnable
from adlcert.theory.neurons import change_coder
from adlcert.theory.rules import Rules, TunedRules
from adlcert.theory.state import State, require_size, require_within
from adlcert.theory.two_layer import TwoLayer

QUICK = TunedRules()  # the shortest codes, rather than the smallest bound


def inputs(points: ArrayLike, norm: float, rules: Rules = QUICK) -> Compressor:
    """The identity on these points, one in each row. Every other compressor is built on it."""
    rows = np.array(points, dtype=float)
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"The points must have shape (inputs, coordinates), got {rows.shape}.")
    require_size("The input norm", norm)
    require_within("The largest norm of a point", np.linalg.norm(rows, axis=1).max(), norm)
    return Compressor(coders.known(rows), State.of_inputs(norm), rules)


def add(first: Compressor, second: Compressor) -> Compressor:
    """Lemma 4.7. Whatever both summands were built on has its seed written once."""
    if first.coder.shape != second.coder.shape or first.rules != second.rules:
        raise InputError("Summands need the same inputs, width and rules. Build both on one call of `inputs`.")
    shared = sum(net.own_length for net in second.seeds if net in first.seeds)
    step = first.rules.add(first.state, second.state, shared)
    coder = coders.mean(coders.total(first.coder, second.coder), step.repeats)
    return Compressor(coder, step.state, first.rules, tuple(dict.fromkeys(first.seeds + second.seeds)))


def fixed(base: Compressor, layer: FixedMap) -> Compressor:
    """Lemma 4.8."""
    width_after([layer], base.coder.shape[1])
    if layer.matrix is None:
        raise InputError("This map gives only its norm. To run it, build it with `fixed_matrix` or `average_pool`.")
    require_runnable(layer.inputs, layer.outputs)
    step = base.rules.fixed(base.state, layer)
    return replace(base, coder=coders.mean(coders.mapped(base.coder, layer.matrix()), step.repeats), state=step.state)


def affine(base: Compressor, layer: LearnedMap, slot: int = 0, reference: Weights | None = None) -> Compressor:
    """Lemma 4.10 around a reference. The layer's weights are entry `slot` of the member."""
    width_after([layer], base.coder.shape[1])
    step, ball = base.rules.affine(base.state, layer), Ball(layer, slot, reference)
    source = coders.mean(base.coder, step.copies)
    if not step.sketches:
        coder = coders.frozen(source, ball)
    elif not step.reference_copies:
        coder = coders.sketched(source, ball, step.sketches, step.unit)
    else:
        moved = coders.sketched(source, ball, step.sketches, step.unit, with_reference=False)
        coder = coders.total(moved, coders.frozen(coders.mean(base.coder, step.reference_copies), ball))
    return replace(base, coder=coders.mean(coder, step.repeats), state=step.state)


def activate(base: Compressor, activation: str | Activation | Entrywise) -> Compressor:
    """Lemma 4.16. The seed grows by an element of a cover, around which the Taylor series is expanded."""
    function, (examples, width) = activation_named(activation), base.coder.shape
    step = base.rules.activation(base.state, function, width, examples)
    net = Net(base, step.cover, step.radius)
    coder = coders.taylor(coders.mean(base.coder, step.copies), function, step.roulette, net)
    return Compressor(coder, step.state, base.rules, (*base.seeds, net))


def layer(
    base: Compressor, linear: LearnedMap, activation: str | Activation, slot: int = 0, reference: Weights | None = None
) -> Compressor:
    """Lemma 5.4."""
    return activate(affine(base, linear, slot, reference), activation)


def network(
    architecture: Architecture, points: ArrayLike, rules: Rules = QUICK, reference: Member | None = None
) -> Compressor:
    """Theorem 5.1's compressor. A member lists the learned layers in order, a block's branch before its shortcut.

    A class of depth 2 whose activation is only Lipschitz gets the compressor of `neurons`, which has no seed.
    """
    start, slots = inputs(points, architecture.input_norm, rules), count()
    if start.coder.shape[1] != architecture.inputs:
        raise InputError(f"The points have {start.coder.shape[1]} coordinates, not {architecture.inputs}.")
    if not architecture.analytic:
        return _two_layers(TwoLayer.of(architecture), start, reference)
    return _compose(start, architecture.layers, slots, reference)


def _two_layers(shape: TwoLayer, start: Compressor, reference: Member | None) -> Compressor:
    points, rules, centres = start.evaluate([]), start.rules, [_centre(reference, slot) for slot in (0, 1)]
    hidden, last = Ball(shape.hidden, 0, centres[0]), Ball(shape.last, 1, centres[1])
    features = inputs(shape.activation(hidden.apply(hidden.centre, points)), shape.feature_norm, rules)
    step = rules.restored(shape.change(len(points)))
    change = Compressor(coders.mean(change_coder(shape, points, hidden, last), step.repeats), step.state, rules)
    return add(affine(features, shape.last, 1, centres[1]), change)


def _centre(reference: Member | None, slot: int) -> Weights | None:
    if reference is not None and slot >= len(reference):
        raise InputError(f"The reference has {len(reference)} layers, but the architecture learns more.")
    return None if reference is None else reference[slot]


def _compose(base: Compressor, layers: Sequence[Layer], slots: Iterator[int], reference: Member | None) -> Compressor:
    for each in layers:
        if isinstance(each, LearnedMap):
            slot = next(slots)
            base = affine(base, each, slot, _centre(reference, slot))
        elif isinstance(each, FixedMap):
            base = fixed(base, each)
        elif isinstance(each, Residual):
            base = add(_compose(base, each.branch, slots, reference), _compose(base, each.shortcut, slots, reference))
        else:
            base = activate(base, each)
    return base
