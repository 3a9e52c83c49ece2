"""A ReLU network for any labelling of given points, by solving for a quadratic and drawing it with ReLUs.

This certifies the points that it is given. It does not prove the rate of Theorem 5.3.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.quadratic import Quadratic, cube_points, support
from adlcert.theory.shallow import Realisation, ShallowNetwork
from adlcert.theory.state import require_count

MOST_POINTS = 5000
REDRAWS = 100
SEARCH_STEPS = 150


def capacity(width: int, k: int) -> int:
    """The dimension that Ψ_k of the cube spans: the free entries above the diagonal, and one for the diagonal."""
    return (int(support(width, k).sum()) - k) // 2 + 1


class PointSet:
    """Points whose images under Ψ_k are linearly independent, so that quadratics give them every labelling."""

    def __init__(self, points: ArrayLike, k: int) -> None:
        self.points, self.k = np.array(points, dtype=float), k
        x = self.points
        if x.ndim != 2 or not 0 < len(x) <= MOST_POINTS or not np.isfinite(x).all():
            raise InputError(f"Give 1 to {MOST_POINTS} finite points, one in each row; got shape {x.shape}.")
        self._free = support(x.shape[1], k)
        self._values, self._vectors = np.linalg.eigh(np.square(x @ x.T) - np.square(x[:, k:] @ x[:, k:].T))
        if self._values[0] <= 1e-10 * self._values[-1]:
            raise InputError(
                f"These {len(x)} points cannot take every labelling with k = {k}: their images under Ψ_k are "
                f"dependent. Remove points that are equal or opposite, or raise k; at most "
                f"{capacity(x.shape[1], k)} corners of the cube fit."
            )

    @classmethod
    def random(cls, count: int, width: int, k: int, rng: Generator) -> "PointSet":
        """Uniform corners of the cube, redrawn until they are independent."""
        require_count("The number of points", count)
        most = min(capacity(width, k), MOST_POINTS)
        if count > most:
            raise InputError(f"At most {most} points fit with width {width} and k = {k}, got {count}.")
        for _ in range(REDRAWS):
            try:
                return cls(cube_points(count, width, rng), k)
            except InputError:
                continue
        raise InputError(f"{REDRAWS} draws of {count} points were all dependent. Ask for fewer, or raise k.")

    @property
    def frobenius_bound(self) -> float:
        """‖A‖_F² = yᵀΓ⁻¹y ≤ P/λ_min(Γ), whatever the labels y."""
        return math.sqrt(len(self.points) / self._values[0])

    def interpolate(self, labels: ArrayLike) -> Quadratic:
        """The quadratic from H_{d,k} of least Frobenius norm that equals the labels at the points."""
        weights = self._vectors @ (self._signs(labels) @ self._vectors / self._values)
        return Quadratic.of((self.points.T * weights) @ self.points * self._free)

    def realise(self, labels: ArrayLike, knots: int | None = None) -> Realisation:
        """With 2·`knots` neurons for each direction. By default, enough to guarantee a margin of 0.9."""
        form = self.interpolate(labels)
        reach = form.reach(self.points)
        if knots is None:
            knots = math.ceil(math.sqrt(10 * margin_loss(form, reach, 1)))
        require_count("The number of knots", knots)
        # These ReLUs sum to the upper envelope of the tangents to ξ² at the multiples of 1/knots.
        places = np.tile((np.arange(knots) + 1 / 2) / knots, 2)
        network = ShallowNetwork.of(form, reach, np.repeat([1, -1], knots), places, np.full(2 * knots, 2 / knots))
        return Realisation.measured(network, self.points, np.asarray(labels))

    def search(self, labels: ArrayLike, neurons: int, rng: Generator) -> Realisation:
        """A member of Theorem 5.3's own class: R² = `neurons` orthonormal rows, no biases, a last layer of norm 1.

        Gradient steps raise a soft minimum of the margins. Nothing guarantees the margin: it is measured.
        """
        x, signs = self.points, self._signs(labels)
        require_count("The number of neurons", neurons, least=2)
        if neurons > x.shape[1]:
            raise InputError(f"The class has R² ≤ d, so at most {x.shape[1]} neurons; got {neurons}.")
        hidden = _orthonormal(rng.normal(size=(neurons, x.shape[1])))
        output, size = np.resize([1, -1], neurons) / math.sqrt(neurons), math.sqrt(np.mean(x * x))
        for progress in np.arange(SEARCH_STEPS) / SEARCH_STEPS:
            before = x @ hidden.T
            margins = signs * (before.clip(min=0) @ output) / size
            pull = signs * np.exp((margins.min() - margins) * (2 + 18 * progress))
            gates = 1 + np.tanh(4 * before / size)  # soft, so that a point with no active neuron still pulls
            slope = output[:, None] * ((gates * pull[:, None]).T @ x)
            length = math.sqrt(neurons) * (1 - progress) ** 2 / 3
            hidden = _orthonormal(hidden + length * slope / (np.linalg.norm(slope) or 1))
        return Realisation.measured(ShallowNetwork(hidden, np.zeros(neurons), output), x, signs)

    def _signs(self, labels: ArrayLike) -> NDArray:
        signs = np.asarray(labels)
        if signs.shape != (len(self.points),) or not np.isin(signs, (-1, 1)).all():
            raise InputError(f"Give one label for each of the {len(self.points)} points, each −1 or 1.")
        return signs


def _orthonormal(rows: NDArray) -> NDArray:
    """The nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    return left @ right


def margin_loss(form: Quadratic, reach: float, knots: int) -> float:
    """Every margin of `PointSet.realise` is at least 1 minus this, as each square falls short by at most 1/4p²."""
    heavier = max(form.values.clip(min=0).sum(), -form.values.clip(max=0).sum())
    return float(reach**2 * heavier / (4 * knots**2))
