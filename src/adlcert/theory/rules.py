"""The accounting of section 4, written once. Each rule chooses its repetition counts and prices them.

The bound for a huge network reads the prices; the compressor for a small one runs the counts.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

from adlcert.errors import InputError
from adlcert.theory.activations import Activation
from adlcert.theory.covers import Cover, literal_uniform, tuned_uniform
from adlcert.theory.layers import FixedMap, LearnedMap
from adlcert.theory.roulette import Coins, Geometric, Roulette
from adlcert.theory.sketch import record_bits, sketch_variance
from adlcert.theory.state import State, count, require_count


@dataclass(frozen=True)
class Step:
    """An operation whose result is then averaged over `repeats` codes."""

    state: State
    repeats: int = 1


@dataclass(frozen=True)
class AffineStep(Step):
    """A k₂-sketch of (displacement / unit), times unit, applied to the mean of k₁ input codes."""

    copies: int = 1  # k₁
    sketches: int = 0  # k₂; none for a layer that cannot move
    unit: float = 1.0
    reference_copies: int = 0  # the further input codes that W⁰ reads; with none, it reads the same mean


@dataclass(frozen=True)
class ActivationStep:
    """The seed is an element of `cover` at `radius`. Each factor of a Taylor term is a mean of `copies` codes."""

    state: State
    cover: Cover
    radius: float
    copies: int
    roulette: Roulette


class Rules(ABC):
    bits_per_symbol: ClassVar[int]  # c: at most 2^(cℓ) codes have length ≤ ℓ
    bracketed: ClassVar[bool]

    @abstractmethod
    def uniform_cover(self, values: int) -> Cover:
        """The cover that is accurate at each of `values` = outputs × inputs."""

    @abstractmethod
    def _repeats(self, growth: float) -> int:
        """How many codes to average after a linear operation that multiplies the variance by up to `growth`."""

    @abstractmethod
    def _learned(self, state: State, layer: LearnedMap, norm: float) -> AffineStep: ...

    @abstractmethod
    def activation(self, state: State, activation: Activation, width: int, examples: int) -> ActivationStep:
        """Lemma 4.16."""

    def restored(self, state: State) -> Step:
        """A code from outside these rules, made fit to enter them."""
        repeats = self._repeats(state.variance)
        return Step(state.averaged(repeats), repeats)

    def add(self, first: State, second: State, shared_seed: float = 0.0) -> Step:
        """Lemma 4.7. A residual block is the sum of two classes that share their input's seed."""
        repeats = self._repeats(2)
        return Step(first.plus(second, shared_seed).averaged(repeats), repeats)

    def fixed(self, state: State, layer: FixedMap) -> Step:
        """Lemma 4.8."""
        repeats = self._repeats(layer.norm * layer.norm)
        return Step(state.mapped(layer.norm, layer.offset).averaged(repeats), repeats)

    def affine(self, state: State, layer: LearnedMap) -> AffineStep:
        """Lemma 4.10, around a reference, for a dense layer or a convolution."""
        radii = layer.radii
        offset = math.sqrt(layer.positions) * (radii.bias + radii.reference_bias)
        if radii.displacement == 0:
            frozen = self.fixed(state, FixedMap(layer.inputs, layer.outputs, radii.reference, offset))
            return AffineStep(frozen.state, frozen.repeats)
        return self._learned(state, layer, (radii.reference + radii.spectral) * state.norm + offset)


def _patch_energy(state: State, layer: LearnedMap, variance: float) -> float:
    """Bounds the expected squared norm of all that the weights read, when the input's estimator has this variance."""
    ones = layer.positions if layer.radii.bias else 0
    return layer.reads * (state.norm * state.norm + layer.inputs * variance) + ones


@dataclass(frozen=True)
class LiteralRules(Rules):
    """The paper's constants, repaired where needed. Every rule restores variance 1; codes are bracketed strings."""

    bits_per_symbol = 5
    bracketed = True

    def uniform_cover(self, values: int) -> Cover:
        return literal_uniform(values)

    def _repeats(self, growth: float) -> int:
        return count(growth)

    def _learned(self, state: State, layer: LearnedMap, norm: float) -> AffineStep:
        # The variance is at most r²v/k₁ + (2R̄² + 1/4)·energy/k₂, and each term is held to 1/2.
        radii, restore = layer.radii, count(state.variance)
        copies = (count(2 * radii.spectral**2) + 1) * restore
        sketches = count(2 * _patch_energy(state, layer, 1) * (2 * radii.displacement**2 + 1))
        code = copies * state.code + sketches * float(record_bits(layer.described, radii.displacement))
        # W⁰h is a second summand of variance 1, by Lemmas 4.8 and 4.7.
        reference_copies, repeats = (count(radii.reference**2) * restore, 2) if radii.reference else (0, 1)
        code = repeats * (reference_copies * state.code + code)
        return AffineStep(State(state.seed, code, 1.0, norm), repeats, copies, sketches, 1.0, reference_copies)

    def activation(self, state: State, activation: Activation, width: int, examples: int) -> ActivationStep:
        # Remark 4.12: α² = τ² = 1/72 gives variance at most 1, and at most N₀ + 1 terms on average.
        roulette = Coins(count(math.log(width, 3) / 2))
        copies = count(72 * activation.bound**2) * count(state.variance)
        cover, radius = self.uniform_cover(width * examples), 1 / (math.sqrt(72) * activation.bound)
        code = roulette.mean_order * (copies * state.code + 1)
        after = State(float(cover.length(state, radius)), code, 1.0, activation.output_norm(state.norm, width))
        return ActivationStep(after, cover, radius, copies, roulette)


@dataclass(frozen=True)
class TunedRules(Rules):
    """Better constants. Variances are carried along, never restored, and the code is flat."""

    accuracy: float = 1 / 2  # α: the seed is within α/B of the truth
    noise: float = 1 / 2  # τ: each factor of a Taylor term has deviation at most τ/B
    certain: int = 2  # N₀: the Taylor terms that are always kept

    bits_per_symbol = 1
    bracketed = False

    def __post_init__(self) -> None:
        require_count("The number of certain terms", self.certain)
        if not (self.accuracy > 0 and self.noise > 0 and math.hypot(self.accuracy, self.noise) < 1):
            raise InputError("accuracy and noise must be positive, with squares that sum to less than 1.")

    def uniform_cover(self, values: int) -> Cover:
        return tuned_uniform(values)

    def _repeats(self, growth: float) -> int:
        return 1

    def _learned(self, state: State, layer: LearnedMap, norm: float) -> AffineStep:
        radii, bits = layer.radii, float(record_bits(layer.described, 1))
        carried = (radii.reference + radii.spectral) ** 2 * state.variance
        added = sketch_variance(1) * radii.displacement**2 * _patch_energy(state, layer, state.variance)
        # This k₂ minimises length × variance, which is what a cover pays for.
        sketches = count(math.sqrt(state.code / bits * (added / carried))) if carried else 1
        after = replace(state, code=state.code + sketches * bits, variance=carried + added / sketches, norm=norm)
        return AffineStep(after, sketches=sketches, unit=radii.displacement)

    def activation(self, state: State, activation: Activation, width: int, examples: int) -> ActivationStep:
        error, moment = self.accuracy**2, self.accuracy**2 + self.noise**2
        survival = math.sqrt(moment)

        def tail(x: float) -> float:
            return x ** (self.certain / 2) / (math.sqrt(survival / x) - 1)

        # Lemma 4.11. The width appears because all coordinates share each coin.
        head = sum(math.sqrt(moment**i - error**i) for i in range(1, self.certain + 1))
        deviation = head + tail(moment) + math.sqrt(width) * tail(error)
        copies = count(state.variance * (activation.bound / self.noise) ** 2)
        cover, radius = self.uniform_cover(width * examples), self.accuracy / activation.bound
        roulette = Geometric(self.certain, survival)
        code = roulette.mean_order * copies * state.code + 1 / (1 - survival)
        after = State(float(cover.length(state, radius)), code, deviation**2, activation.output_norm(state.norm, width))
        return ActivationStep(after, cover, radius, copies, roulette)


# Taking the best of a variant's candidates costs no confidence: all bound the same expected supremum, and none
# looks at the sample.
VARIANTS: dict[str, tuple[Rules, ...]] = {
    "literal": (LiteralRules(),),
    "tuned": tuple(
        TunedRules(*triple)
        for triple in product((1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2), (1 / 16, 1 / 8, 1 / 4, 1 / 2), range(1, 9))
    ),
}
