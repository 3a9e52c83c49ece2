"""Shattering with quadratic activations (section 6.1).

H_{d,k} is the space of symmetric d×d matrices whose lower-right (d−k)×(d−k) block is zero.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.state import require_count


def support(width: int, k: int) -> NDArray:
    """The k(2d − k) entries that H_{d,k} leaves free."""
    require_count("k", k)
    if k > width:
        raise InputError(f"k must be at most the {width} coordinates of a point, got {k}.")
    return np.minimum.outer(np.arange(width), np.arange(width)) < k


def cube_points(count: int, width: int, rng: Generator) -> NDArray:
    return rng.choice([-1.0, 1.0], (count, width))


def psi(points: ArrayLike, k: int) -> NDArray:
    """Ψ_k of each point: xxᵀ cut down to H_{d,k}, scaled so that a corner of the cube has norm 1."""
    x = np.asarray(points, dtype=float)
    free = support(x.shape[-1], k)
    return x[..., :, None] * x[..., None, :] * free / math.sqrt(free.sum())


def nice_reach(width: int, points: int) -> float:
    """Definition 6.1's limit on |⟨u_i, x⟩|."""
    return math.sqrt(2 * math.log(20 * width * points))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """q(x) = Σ λ_i⟨u_i, x⟩², with orthonormal u_i."""

    values: NDArray
    directions: NDArray  # one in each row

    @classmethod
    def of(cls, matrix: NDArray) -> "Quadratic":
        """x ↦ xᵀAx for a symmetric A. The kernel is dropped: its eigenvectors need not be nice, and do not matter."""
        values, vectors = np.linalg.eigh(matrix)
        kept = np.abs(values) > 1e-10 * np.abs(values).max()
        return cls(values[kept], vectors.T[kept])

    def __call__(self, points: ArrayLike) -> NDArray:
        return np.square(np.asarray(points) @ self.directions.T) @ self.values

    @property
    def scale(self) -> float:
        """The least B for which q lies in Q_{d,k,B}, where k is its rank."""
        return float(np.abs(self.values).max(initial=0) * math.sqrt(len(self.values)))

    def reach(self, points: ArrayLike) -> float:
        """L: the largest |⟨u_i, x⟩| over the points."""
        return float(np.abs(np.asarray(points) @ self.directions.T).max(initial=0))

    def is_nice(self, points: NDArray) -> bool:
        return self.reach(points) <= nice_reach(points.shape[1], len(points))


def quadratic_of_functional(matrix: NDArray, k: int) -> Quadratic:
    """Lemma 6.3: x ↦ ⟨W, Ψ_k(x)⟩ as a quadratic of rank at most 2k."""
    free = support(len(matrix), k)
    return Quadratic.of(matrix * free / math.sqrt(free.sum()))


def gaussian_matrix(width: int, k: int, rng: Generator) -> NDArray:
    """A standard Gaussian in H_{d,k}, the measure of Lemmas 6.5 and 6.7."""
    entries = rng.normal(size=(width, width))
    return (entries + entries.T) / 2 * support(width, k)


def overlap_bound(width: int, k: int, dimension: int) -> float:
    """Lemma 6.6: for a uniform corner X and any subspace V of this dimension, E‖P_V Ψ_k(X)‖² is at most this."""
    return (k + 2 * dimension + 2) / int(support(width, k).sum())


def overlaps(points: ArrayLike, k: int) -> NDArray:
    """The squared projection of each Ψ_k(x_i) on those before it. At most b each means b-almost-orthonormal."""
    basis: list[NDArray] = []
    return np.array([_extend_basis(basis, psi(point, k).ravel(), math.inf) for point in np.asarray(points)])


def almost_orthonormal_points(count: int, width: int, k: int, rng: Generator) -> NDArray:
    """Corners whose images are (k + 2·count)/(k(2d − k))-almost-orthonormal.

    Each is redrawn until its overlap is within Lemma 6.6's bound on the mean, which some corner must be.
    """
    require_count("The number of points", count)
    basis: list[NDArray] = []
    points: list[NDArray] = []
    while len(points) < count:
        point, limit = cube_points(1, width, rng)[0], overlap_bound(width, k, len(points))
        if _extend_basis(basis, psi(point, k).ravel(), limit) <= limit:
            points.append(point)
    return np.array(points)


def _extend_basis(basis: list[NDArray], vector: NDArray, limit: float) -> float:
    """The vector's squared projection on an orthonormal basis. If that is within `limit`, the basis takes it in."""
    spanned = np.reshape(basis, (-1, len(vector)))
    coordinates = spanned @ vector
    overlap, rest = float(coordinates @ coordinates), vector - coordinates @ spanned
    if overlap <= limit and np.linalg.norm(rest) > 1e-7:
        basis.append(rest / np.linalg.norm(rest))
    return overlap
