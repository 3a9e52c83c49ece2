"""Theorem 5.1 with explicit constants, for any architecture built from the layers, and its inverse.

At depth 2 there is also the direct bound, which needs no code and no chain.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.theory import chaining
from adlcert.theory.activations import activation_named
from adlcert.theory.covers import MEAN_SQUARE, Cover
from adlcert.theory.layers import Architecture, FixedMap, Layer, LearnedMap, Residual, width_after
from adlcert.theory.losses import Loss
from adlcert.theory.rules import VARIANTS, LiteralRules, Rules
from adlcert.theory.state import SLACK, State, require_count, require_size
from adlcert.theory.two_layer import TwoLayer

MOST_EXAMPLES = 10**300
LEVEL = 13  # steps of the grid of sizes in a factor of 4, which adds a level to the literal chain
_OVERFLOWED = State(math.inf, math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class ClassBound:
    """With probability at least 1 − δ over i.i.d. examples, every member has true loss ≤ training loss + gap.

    The architecture, its radii and references, and the loss must not depend on the sample.
    """

    gap: float  # not capped; infinite where the lengths overflow a float
    state: State
    depth: int  # J, the levels of the chain
    rules: Rules


def describe(architecture: Architecture, examples: int, rules: Rules) -> State:
    """Lemma 5.4, layer after layer: the description length of the class on any `examples` inputs."""
    require_count("The number of examples", examples)
    start = State.of_inputs(architecture.input_norm)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            if architecture.analytic:
                state = _compose(architecture.layers, start, architecture.inputs, int(examples), rules)
            else:
                state = TwoLayer.of(architecture).state(examples, rules)
    except OverflowError:
        return _OVERFLOWED
    return state if math.isfinite(state.seed + state.code + state.variance) else _OVERFLOWED


def _compose(layers: Sequence[Layer], state: State, width: int, examples: int, rules: Rules) -> State:
    for layer in layers:
        if isinstance(layer, LearnedMap):
            state = rules.affine(state, layer).state
        elif isinstance(layer, FixedMap):
            state = rules.fixed(state, layer).state
        elif isinstance(layer, Residual):
            branch = _compose(layer.branch, state, width, examples, rules)
            shortcut = _compose(layer.shortcut, state, width, examples, rules)
            state = rules.add(branch, shortcut, shared_seed=state.seed).state
        else:
            state = rules.activation(state, activation_named(layer), int(width), examples).state
        width = width_after([layer], width)
    return state


def output_cover(outputs: int, examples: int, rules: Rules) -> Cover:
    """Lemma 4.5 for one output, Lemma 4.6 for several."""
    return MEAN_SQUARE if outputs == 1 else rules.uniform_cover(int(outputs) * int(examples))


def class_bounds(
    architecture: Architecture,
    examples: int,
    losses: Sequence[Loss],
    *,
    delta: float = 0.05,
    variant: str = "tuned",
    union_bits: float = 0.0,
) -> list[ClassBound]:
    """One bound for each loss. Each holds on its own, with δ replaced by δ·2^−union_bits."""
    if variant not in VARIANTS:
        raise InputError(f"The variant must be one of {', '.join(VARIANTS)}, got {variant!r}.")
    _require_sample(examples, delta)
    require_size("union_bits", union_bits)
    # The candidates differ only in how they expand a Taylor series.
    candidates, outputs = VARIANTS[variant][: None if architecture.analytic else 1], architecture.outputs
    log_inverse_delta = union_bits * math.log(2) - math.log(delta)
    reaches = np.array([loss.reach(outputs) for loss in losses])
    states = [describe(architecture, examples, rules) for rules in candidates]
    pairs = zip(states, candidates, strict=True)
    found = [_gaps(state, rules, outputs, examples, reaches, log_inverse_delta) for state, rules in pairs]
    gaps, depths = zip(*found, strict=True)
    return [
        ClassBound(loss.bound * float(gaps[best][i]), states[best], int(depths[best][i]), candidates[best])
        for i, (loss, best) in enumerate(zip(losses, np.argmin(gaps, axis=0), strict=True))
    ]


def _require_sample(examples: int, delta: float) -> None:
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, got {delta}.")
    require_count("The number of examples", examples)
    if examples > MOST_EXAMPLES:
        raise InputError("The number of examples must be at most 1e300.")


def _gaps(
    state: State, rules: Rules, outputs: int, examples: int, reaches: NDArray, log_inverse_delta: float
) -> tuple[NDArray, NDArray]:
    """The gap of a loss in [0, 1] at each reach, and the depth that gave it."""
    cover = output_cover(outputs, examples, rules)

    def log_cover(radii: NDArray) -> NDArray:
        with np.errstate(all="ignore"):
            bits = rules.bits_per_symbol * cover.length(state, reaches[:, None] * radii)
        return np.where(np.isnan(bits), np.inf, bits)

    if isinstance(rules, LiteralRules):
        depth = chaining.literal_depth(examples, rules.bits_per_symbol * (state.seed + state.code))
        expected, depths = chaining.chained(log_cover, examples, 1, depth)[:, -1], np.full(len(reaches), depth)
        deviation = chaining.two_sided_deviation(log_inverse_delta, examples)
    else:
        # Every loss is within 1/2 of the constant 1/2, so the chain can start there.
        each = chaining.chained(log_cover, examples, 1 / 2, chaining.DEEPEST)
        expected, depths = each.min(axis=1), each.argmin(axis=1) + 1
        deviation = chaining.one_sided_deviation(log_inverse_delta, examples)
    return chaining.SAFETY * (expected + deviation), depths


def class_bound(
    architecture: Architecture, examples: int, loss: Loss, *, delta: float = 0.05, variant: str = "tuned"
) -> ClassBound:
    """Theorem 5.1: how far any member's true loss can lie above its training loss. `variant` picks the constants."""
    return class_bounds(architecture, examples, [loss], delta=delta, variant=variant)[0]


def direct_gap(architecture: Architecture, examples: int, loss: Loss, *, delta: float = 0.05) -> float:
    """The gap of a class of depth 2 with any activation, from its Rademacher complexity. It falls exactly as 1/√m."""
    _require_sample(examples, delta)
    complexity = TwoLayer.of(architecture).complexity
    expected = complexity and 2 * loss.contraction(architecture.outputs) * complexity
    deviation = loss.bound * chaining.one_sided_deviation(-math.log(delta), 1)
    return chaining.SAFETY * (expected + deviation) / math.sqrt(examples)


def direct_examples_needed(architecture: Architecture, gap: float, loss: Loss, *, delta: float = 0.05) -> int | None:
    """The least m at which `direct_gap` falls below `gap`; None if 10^300 is too few."""
    require_size("The gap", gap, positive=True)
    root = direct_gap(architecture, 1, loss, delta=delta) / gap
    return math.floor(root * root * (1 + SLACK)) + 1 if root * root < MOST_EXAMPLES else None


def examples_needed(
    architecture: Architecture, gap: float, loss: Loss, *, delta: float = 0.05, variant: str = "tuned"
) -> int | None:
    """The first m = ⌈10^(j/20)⌉ at which the gap falls below `gap`; None if 10^300 is too few."""
    require_size("The gap", gap, positive=True)

    def gap_at(examples: int) -> float:
        return class_bound(architecture, examples, loss, delta=delta, variant=variant).gap

    # The literal gap can rise when its chain gains a level. The tuned one picks its best depth, so it cannot.
    return first_size_below(gap, gap_at, LEVEL if variant == "literal" else 0)


def first_size_below(gap: float, gap_at: Callable[[int], float], look_back: int = LEVEL) -> int | None:
    """The first size on the grid with a gap below the target, if no rise of the gap lasts over `look_back` steps."""

    def size(step: int) -> int:
        return min(math.ceil(10 ** (step / 20)), MOST_EXAMPLES)

    last = 20 * 300
    too_few, enough, step, tries = -1, last + 1, 200, 0
    while enough - too_few > 1:
        found, tries = gap_at(size(step)), tries + 1
        too_few, enough = (too_few, step) if found < gap else (step, enough)
        # Gaps fall about like 1/√m, which usually points at the answer in a few tries. Bisection does the rest.
        aimed = tries < 8 and found < math.inf
        step = step + math.ceil(40 * (math.log10(found) - math.log10(gap))) if aimed else (too_few + enough) // 2
        step = min(max(step, too_few + 1), enough - 1)
    if enough > last:
        return None
    return size(next((step for step in range(max(0, enough - look_back), enough) if gap_at(size(step)) < gap), enough))
