"""Nice activations (Definition 6.11, Lemma 6.12) and the random network of Theorem 6.13, repaired."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from adlcert.errors import InputError
from adlcert.theory.activations import Rectifier
from adlcert.theory.quadratic import Quadratic
from adlcert.theory.shallow import Realisation, ShallowNetwork
from adlcert.theory.shattering import PointSet
from adlcert.theory.state import require_count

MOST_WEIGHTS = 2**25
NODES = 1000  # in each piece, for the check of a law


@dataclass(frozen=True)
class Niceness:
    """A law of pairs (a, b) with E b·ρ(x − a) = x² on [−1, 1], given by a signed density that is constant on pieces.

    A law that misses x² by more than 0.001 under numerical integration is refused.
    """

    edges: tuple[float, ...]
    heights: tuple[float, ...]
    activation: Callable[[NDArray], NDArray]  # ρ

    def __post_init__(self) -> None:
        edges, widths = np.array(self.edges), np.diff(self.edges)
        if len(widths) != len(self.heights) or not len(widths) or widths.min() <= 0 or np.abs(edges).max() > 2:
            raise InputError("A law needs rising edges within [−2, 2], and a height for each piece between them.")
        x, knots = np.linspace(-1, 1, 17), edges[:-1, None] + widths[:, None] * (np.arange(NODES) + 1 / 2) / NODES
        means = self.activation(x[:, None, None] - knots).mean(axis=2) @ (widths * self.heights)
        if not np.allclose(means, x * x, rtol=0, atol=1e-3):
            raise InputError("Under this law the mean of b·ρ(x − a) is not x², so it does not show that ρ is nice.")

    @property
    def weight(self) -> float:
        """C: every b is ±C."""
        return float(np.abs(self.heights) @ np.diff(self.edges))

    def draw(self, shape: tuple[int, ...], rng: Generator) -> tuple[NDArray, NDArray]:
        edges, masses = np.array(self.edges), np.abs(self.heights) * np.diff(self.edges)
        piece = rng.choice(len(masses), shape, p=masses / self.weight)
        return rng.uniform(edges[piece], edges[piece + 1]), self.weight * np.sign(self.heights)[piece]


def rectifier_law(negative_slope: float = 0.0) -> Niceness:
    """Lemma 6.12, for ReLU, leaky ReLU or, at slope −1, the absolute value.

    The density is f″, for an f that equals x² on [−1, 1] and reaches 0 with slope 0 at ±2. Then f = f″ ∗ relu, and
    f″ takes a linear function to 0, so only the size of the kink matters.
    """
    if negative_slope == 1:
        raise InputError("At a negative slope of 1 the activation is linear, and so not nice.")
    heights = tuple(height / (1 - negative_slope) for height in (6, -10, 2, -10, 6))
    return Niceness((-2, -1.5, -1, 1, 1.5, 2), heights, Rectifier(negative_slope))


RELU = rectifier_law()


def random_network(form: Quadratic, reach: float, neurons: int, rng: Generator, law: Niceness = RELU) -> ShallowNetwork:
    """`neurons` random neurons for each direction. Its mean is 2q(x) wherever every |⟨u_i, x⟩| ≤ reach."""
    require_count("The number of neurons", neurons)
    if neurons * form.directions.size > MOST_WEIGHTS:
        raise InputError(
            f"{neurons:,} random neurons for each of {len(form.values)} directions are too many to hold. Use fewer "
            "points, or `PointSet.realise`, which needs only a few."
        )
    knots, weights = law.draw((len(form.values), neurons), rng)
    return replace(ShallowNetwork.of(form, reach, 1, knots, 2 * weights / neurons), activation=law.activation)


def hoeffding_neurons(form: Quadratic, reach: float, points: int, law: Niceness = RELU) -> int:
    """Enough neurons per direction for `random_network` to be within 1 of 2q at all the points, half of the time.

    Each neuron's term spans 4·|λ|·C·L²/n times the peak of |ρ| on [−3, 3]. The count grows like L⁴·log(points).
    """
    peak = float(np.abs(law.activation(np.linspace(-3, 3, 6 * NODES + 1))).max())
    return math.ceil(8 * (peak * law.weight) ** 2 * reach**4 * float(form.values @ form.values) * math.log(4 * points))


def realise_randomly(points: PointSet, labels: ArrayLike, rng: Generator, law: Niceness = RELU) -> Realisation:
    """Theorem 6.13: doubles the neurons until a draw has margin 1, which comes long before Hoeffding's count."""
    form, neurons = points.interpolate(labels), 16
    reach = form.reach(points.points)
    while True:
        found = Realisation.measured(random_network(form, reach, neurons, rng, law), points.points, np.asarray(labels))
        if found.margin >= 1:
            return found
        neurons *= 2
