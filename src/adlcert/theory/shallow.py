"""The networks of the lower bound, and their margins inside the paper's class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.activations import Rectifier
from adlcert.theory.quadratic import Quadratic

if TYPE_CHECKING:
    from torch import nn

_RELU = Rectifier()


@dataclass(frozen=True, eq=False)
class ShallowNetwork:
    """x ↦ ⟨output, activation(hidden·x + bias)⟩."""

    hidden: NDArray
    bias: NDArray
    output: NDArray
    activation: Callable[[NDArray], NDArray] = _RELU

    @classmethod
    def of(cls, form: Quadratic, reach: float, signs: ArrayLike, knots: NDArray, weights: NDArray) -> "ShallowNetwork":
        """If Σ_j weights_j·ρ(signs_j·ξ − knots_j) is near ξ² on [−1, 1], this network is near the form.

        Knots and weights are shared, or have a row for each direction. Undoing 1/L inside a square takes L².
        """
        output = form.values[:, None] * reach**2 * weights
        hidden = np.broadcast_to(signs, output.shape)[:, :, None] * form.directions[:, None, :] / reach
        return cls(hidden.reshape(output.size, -1), -np.broadcast_to(knots, output.shape).ravel(), output.ravel())

    def __call__(self, points: ArrayLike) -> NDArray:
        return np.array([self.activation(self.hidden @ x + self.bias) @ self.output for x in np.asarray(points)])

    @property
    def hidden_spectral(self) -> float:
        return float(np.sqrt(np.linalg.eigvalsh(self.hidden.T @ self.hidden)[-1]))

    @property
    def hidden_frobenius(self) -> float:
        return float(np.linalg.norm(self.hidden))

    @property
    def output_norm(self) -> float:
        return float(np.linalg.norm(self.output))

    def rescaled(self) -> "ShallowNetwork":
        """Both layers at spectral norm 1, as Theorem 5.3's class demands.

        With a rectifier the function shrinks by a constant factor. With another activation it may change in any way.
        """
        spectral = self.hidden_spectral
        return replace(
            self, hidden=self.hidden / spectral, bias=self.bias / spectral, output=self.output / self.output_norm
        )

    def to_torch(self) -> "nn.Sequential":
        import torch
        from torch import nn

        if not isinstance(self.activation, Rectifier):
            raise InputError("Only ReLU and leaky ReLU have a known torch module. Use `hidden`, `bias` and `output`.")
        slope = self.activation.negative_slope
        # Built on the meta device, so that no initial weights are drawn from the global generator.
        neurons, width = self.hidden.shape
        first, last = nn.Linear(width, neurons, device="meta"), nn.Linear(neurons, 1, bias=False, device="meta")
        first.weight, first.bias, last.weight = (
            nn.Parameter(torch.tensor(values, dtype=torch.get_default_dtype()))
            for values in (self.hidden, self.bias, self.output[None])
        )
        return nn.Sequential(first, nn.LeakyReLU(slope) if slope else nn.ReLU(), last)


@dataclass(frozen=True, eq=False)
class Realisation:
    """A network for one labelling of some points (Definition 5.2), with what was measured on it."""

    network: ShallowNetwork
    margin: float  # the smallest label × output
    rescaled_margin: float  # the same, with both layers at spectral norm 1
    radius: float  # R: the Frobenius norm of the rescaled hidden layer

    @classmethod
    def measured(cls, network: ShallowNetwork, points: NDArray, labels: NDArray) -> "Realisation":
        unit = network.rescaled()
        margin, rescaled = (float(np.min(labels * each(points))) for each in (network, unit))
        return cls(network, margin, rescaled, unit.hidden_frobenius)
