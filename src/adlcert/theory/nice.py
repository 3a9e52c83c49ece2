"""Nice activations (Definition 6.11, Lemma 6.12) and the random network of Theorem 6.13, repaired."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.quadratic import Quadratic
from adlcert.theory.shallow import Realisation, ShallowNetwork
from adlcert.theory.shattering import PointSet
from adlcert.theory.state import require_count

MOST_WEIGHTS = 2**25


@dataclass(frozen=True)
class Niceness:
    """A law of pairs (a, b) with E b·ρ(x − a) = x² on [−1, 1], given by a signed density that is constant on pieces."""

    edges: tuple[float, ...]
    heights: tuple[float, ...]

    @property
    def weight(self) -> float:
        """C: every b is ±C."""
        return float(np.abs(self.heights) @ np.diff(self.edges))

    def draw(self, shape: tuple[int, ...], rng: Generator) -> tuple[NDArray, NDArray]:
        edges, masses = np.array(self.edges), np.abs(self.heights) * np.diff(self.edges)
        piece = rng.choice(len(masses), shape, p=masses / self.weight)
        return rng.uniform(edges[piece], edges[piece + 1]), self.weight * np.sign(self.heights)[piece]


# The density is f″, for an f that equals x² on [−1, 1] and reaches 0 with slope 0 at ±2. Then f = f″ ∗ relu.
RELU = Niceness(edges=(-2, -1.5, -1, 1, 1.5, 2), heights=(6, -10, 2, -10, 6))


def random_network(form: Quadratic, reach: float, neurons: int, rng: Generator) -> ShallowNetwork:
    """`neurons` random ReLUs for each direction. Its mean is 2q(x) wherever every |⟨u_i, x⟩| ≤ reach."""
    require_count("The number of neurons", neurons)
    if neurons * form.directions.size > MOST_WEIGHTS:
        raise InputError(
            f"{neurons:,} random neurons for each of {len(form.values)} directions are too many to hold. Use fewer "
            "points, or `PointSet.realise`, which needs only a few."
        )
    knots, weights = RELU.draw((len(form.values), neurons), rng)
    return ShallowNetwork.of(form, reach, 1, knots, 2 * weights / neurons)


def hoeffding_neurons(form: Quadratic, reach: float, points: int) -> int:
    """Enough neurons per direction for `random_network` to be within 1 of 2q at all the points, half of the time.

    A ReLU is at most 3 here, so each neuron's term spans 12·|λ|·C·L²/n. The count grows like L⁴·log(points).
    """
    return math.ceil(72 * RELU.weight**2 * reach**4 * float(form.values @ form.values) * math.log(4 * points))


def realise_randomly(points: PointSet, labels: ArrayLike, rng: Generator) -> Realisation:
    """Theorem 6.13: doubles the neurons until a draw has margin 1, which comes long before Hoeffding's count."""
    form, neurons = points.interpolate(labels), 16
    reach = form.reach(points.points)
    while True:
        found = Realisation.measured(random_network(form, reach, neurons, rng), points.points, np.asarray(labels))
        if found.margin >= 1:
            return found
        neurons *= 2
