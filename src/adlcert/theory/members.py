"""The members of a class: actual weights, and the check that they lie in its balls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.activations import Activation, Entrywise
from adlcert.theory.layers import Architecture, LearnedMap, Radii, multilayer
from adlcert.theory.state import require_within

LARGEST_MATRIX = 2**22


@dataclass(frozen=True, eq=False)
class Weights:
    """One learned layer, in PyTorch's shapes. No bias means zeros."""

    weight: ArrayLike
    bias: ArrayLike | None = None


Member = Sequence[Weights]  # one entry for each learned layer


class Ball:
    """Where entry `slot` of a member may lie: within the layer's radii of the reference."""

    def __init__(self, layer: LearnedMap, slot: int, reference: Weights | None = None) -> None:
        if layer.weight_index is None:
            raise InputError("This layer gives only its sizes. To run it, build it with `dense` or `convolution`.")
        require_runnable(layer.inputs, layer.outputs)
        self.layer, self.slot, self._weight_index = layer, slot, layer.weight_index()
        self.centre = self._flat(reference or Weights(np.zeros(layer.weights)))
        matrix, _ = self.unfold(self.centre)
        self._require("reference's operator norm", np.linalg.norm(matrix, 2), layer.radii.reference)
        self._require("reference's bias norm", np.linalg.norm(self.centre[layer.weights :]), layer.radii.reference_bias)

    def displacement(self, member: Member) -> NDArray:
        """Weights, then biases."""
        if self.slot >= len(member):
            raise InputError(f"The member has {len(member)} layers, but the class reads layer {self.slot}.")
        return self._flat(member[self.slot]) - self.centre

    def require_inside(self, member: Member) -> None:
        moved, radii = self.displacement(member), self.layer.radii
        weights, biases = np.split(moved, [self.layer.weights])
        self._require("Frobenius distance", np.linalg.norm(weights), radii.frobenius)
        self._require("spectral distance", np.linalg.norm(self.unfold(moved)[0], 2), radii.spectral)
        self._require("bias distance", np.linalg.norm(biases), radii.bias)

    def unfold(self, parameters: NDArray) -> tuple[NDArray, NDArray]:
        """The explicit matrix and offset, for parameters on the last axis."""
        matrix = parameters[..., self._weight_index] * (self._weight_index >= 0)
        return matrix, np.repeat(parameters[..., self.layer.weights :], self.layer.positions, axis=-1)

    def apply(self, parameters: NDArray, inputs: NDArray) -> NDArray:
        matrix, offset = self.unfold(parameters)
        return inputs @ matrix.mT + offset[..., None, :]

    def _require(self, what: str, value: np.floating, radius: float) -> None:
        require_within(f"In layer {self.slot}, the {what}", float(value), radius)

    def _flat(self, given: Weights) -> NDArray:
        layer, weight = self.layer, np.asarray(given.weight, dtype=float)
        bias = np.zeros(layer.biases) if given.bias is None else np.asarray(given.bias, dtype=float)
        transposed = weight.ndim > 1 and len(weight) != layer.biases
        if transposed or weight.size != layer.weights or bias.size != layer.biases:
            raise InputError(
                f"Layer {self.slot} takes {layer.biases} rows of {layer.weights // layer.biases} weights and "
                f"{layer.biases} biases, got shapes {weight.shape} and {bias.shape}."
            )
        flat = np.concatenate([weight.ravel(), bias.ravel()])
        if not np.isfinite(flat).all():
            raise InputError(f"Layer {self.slot} has weights that are not finite.")
        return flat


def require_runnable(inputs: int, outputs: int) -> None:
    if inputs * outputs > LARGEST_MATRIX:
        raise InputError(
            f"A running compressor writes out each layer's matrix, and {outputs}×{inputs} is over {LARGEST_MATRIX:,} "
            "entries. Use a smaller network; `class_bound` has no such limit."
        )


def enclosing_class(
    member: Member, activation: str | Activation | Entrywise, input_norm: float, reference: Member | None = None
) -> Architecture:
    """The smallest class of dense networks that holds the member, for compressing it.

    Its radii depend on the weights, and so on the sample: a bound for a trained network needs `adlcert.bounds`.
    """
    if not member or any(np.ndim(layer.weight) != 2 for layer in member):
        raise InputError("The member must be a list of Weights, each with a matrix of shape (outputs, inputs).")
    centres = [Weights(np.zeros_like(layer.weight)) for layer in member] if reference is None else reference
    if [np.shape(layer.weight) for layer in centres] != [np.shape(layer.weight) for layer in member]:
        raise InputError("The reference must have the same layers and shapes as the member.")
    radii = []
    for layer, centre in zip(member, centres, strict=True):
        start, moved = np.asarray(centre.weight, dtype=float), np.subtract(layer.weight, centre.weight, dtype=float)
        offset, bias = (np.asarray(0 if each.bias is None else each.bias, dtype=float) for each in (centre, layer))
        spectral, around = (float(np.linalg.norm(matrix, 2)) for matrix in (moved, start))
        frobenius, shift, centre_bias = (float(np.linalg.norm(part)) for part in (moved, bias - offset, offset))
        radii.append(Radii(spectral, frobenius, around, shift, centre_bias))
    widths = [np.shape(member[0].weight)[1], *(np.shape(layer.weight)[0] for layer in member)]
    return multilayer(widths, activation, radii, input_norm)
