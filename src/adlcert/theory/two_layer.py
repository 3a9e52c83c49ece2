"""One hidden layer with any Lipschitz activation: the constants that its compressor and its direct bound share.

With φ and φ⁰ the hidden layers of a member and of the reference, Vφ + c = (Vφ⁰ + c) + V(φ − φ⁰). The first part is
affine in fixed features. The second is a weighted mean of single neurons' changes. docs/errata.md has the proofs.
"""

import math
from dataclasses import dataclass, replace

from adlcert.errors import InputError
from adlcert.theory.activations import Entrywise, entrywise
from adlcert.theory.layers import Architecture, LearnedMap
from adlcert.theory.rules import Rules
from adlcert.theory.sketch import record_bits, sketch_variance
from adlcert.theory.state import TINY, State

GRAIN = 16  # rounding the rows' norms up adds at most 1/GRAIN to their Euclidean norm


@dataclass(frozen=True)
class TwoLayer:
    hidden: LearnedMap
    activation: Entrywise
    last: LearnedMap
    input_norm: float

    @classmethod
    def of(cls, architecture: Architecture) -> "TwoLayer":
        if not (found := architecture.two_layers):
            raise InputError("This needs depth 2: a dense layer, an activation and a dense layer.")
        hidden, activation, last = found
        norm = architecture.input_norm and max(architecture.input_norm, TINY)
        return cls(_tightened(hidden), entrywise(activation), _tightened(last), norm)

    @property
    def feature_norm(self) -> float:
        """Φ ≥ ‖φ⁰(x)‖."""
        radii = self.hidden.radii
        return self.activation.output_norm(
            radii.reference * self.input_norm + radii.reference_bias, self.hidden.outputs
        )

    @property
    def shift(self) -> float:
        """D: a member's hidden layer reads the reference's input plus D·Ex̃, with ‖E‖_F ≤ 1 and ‖x̃‖ ≤ 1."""
        return self.hidden.radii.frobenius * self.input_norm + self.hidden.radii.bias

    @property
    def dimension(self) -> int:
        """Of x̃."""
        return self.hidden.inputs + bool(self.hidden.radii.bias)

    @property
    def sizes(self) -> int:
        """⌈16√T⌉: how many multiples of 1/(16√T) the norm of a row of E can round up to."""
        return math.isqrt(GRAIN**2 * int(self.hidden.outputs) - 1) + 1

    @property
    def classes(self) -> int:
        """N: the choices of an output, a neuron, a size and a sign."""
        return 2 * int(self.last.outputs) * int(self.hidden.outputs) * self.sizes

    @property
    def row_weight(self) -> float:
        """A₁: the total weight of the neurons' changes in one output, at most."""
        return self._weight(self.last.radii.reference + self.last.radii.spectral)

    @property
    def weight(self) -> float:
        """A: the same over all k outputs. The rows of V have lengths that sum to at most √k·‖V‖_F."""
        last = self.last
        frobenius = math.sqrt(min(last.inputs, last.outputs)) * last.radii.reference + last.radii.frobenius
        return self._weight(math.sqrt(last.outputs) * frobenius)

    def _weight(self, norm: float) -> float:
        return (1 + 1 / GRAIN) * norm * self.activation.slope * self.shift if norm and self.shift else 0.0

    def change(self, examples: int) -> State:
        """The state of V(φ − φ⁰), which `neurons.change_coder` writes."""
        if not self.weight:
            return State(0.0, 0.0, 0.0, 0.0)
        levels = levels_for(examples)
        records = record_bits(self.dimension, 1) * (levels + 2) / 2
        code = self.classes.bit_length() + 2 + records + (value_places(levels) + 2) / 2
        # Each level adds twice a record's second moment. The last also adds twice that of rounding the values.
        moment = 2 * sketch_variance(1) * (levels + 2) + 1 / 2
        return State(0.0, code, max(self.weight * self.row_weight * moment, TINY), self.row_weight)

    def state(self, examples: int, rules: Rules) -> State:
        affine = rules.affine(State.of_inputs(self.feature_norm), self.last).state
        return rules.add(affine, rules.restored(self.change(examples)).state).state

    @property
    def complexity(self) -> float:
        """√m times a bound on the Rademacher complexity, with one sign for each output of each of m examples.

        `input_norm` need only bound the root mean square of those examples' norms.
        """
        radii = self.last.radii
        affine = (radii.frobenius and radii.frobenius * self.feature_norm) + radii.bias
        return math.sqrt(self.last.outputs) * affine + self.weight * (1 + math.sqrt(2 * math.log(self.classes)))


def levels_for(examples: int) -> int:
    """K = ⌈log m⌉."""
    return (int(examples) - 1).bit_length()


def value_places(levels: int) -> int:
    """The binary places to which the last level writes a neuron's values."""
    return (levels + 1) // 2


def _tightened(layer: LearnedMap) -> LearnedMap:
    """The same ball: the spectral and Frobenius norms bound each other."""
    radii, root_rank = layer.radii, math.sqrt(min(layer.inputs, layer.outputs))
    spectral, frobenius = min(radii.spectral, radii.frobenius), min(radii.frobenius, root_rank * radii.spectral)
    return replace(layer, radii=replace(radii, spectral=spectral, frobenius=frobenius))
