"""The experiments of `adlcert paper` on compressors and on the lower bound."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from adlcert.theory.measurement import Performance, measure
from adlcert.theory.nice import realise_randomly
from adlcert.theory.quadratic import cube_points, overlap_bound, overlaps
from adlcert.theory.shallow import Realisation
from adlcert.theory.shattering import PointSet, capacity
from adlcert.theory.specimens import Specimen

SHAPES = ((16, 2), (32, 4), (32, 8), (64, 8), (128, 8))  # d and k
FILLS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)  # points, as a share of the most that fit
SEARCHED = ((32, 8, 32), (32, 8, 128), (64, 8, 64))  # d, k and the points
LABELLINGS = 20


@dataclass(frozen=True)
class Trial:
    name: str
    variant: str
    measured: Performance


@dataclass(frozen=True)
class Shattering:
    """The worst of several random labellings of one random set of points."""

    width: int
    k: int
    points: int
    neurons: int
    margin: float
    rescaled_margin: float
    radius: float  # R

    @classmethod
    def worst(cls, points: PointSet, found: list[Realisation]) -> "Shattering":
        count, width = points.points.shape
        return cls(
            width=width,
            k=points.k,
            points=count,
            neurons=max(len(each.network.output) for each in found),
            margin=min(each.margin for each in found),
            rescaled_margin=min(each.rescaled_margin for each in found),
            radius=max(each.radius for each in found),
        )

    @property
    def load(self) -> float:
        """The points, in units of dR²."""
        return self.points / (self.width * self.radius**2)


@dataclass(frozen=True)
class Overlap:
    """Lemma 6.6 by sampling: the mean squared projection of a random Ψ_k(x) on the span of `dimension` others."""

    width: int
    k: int
    dimension: int
    measured: float
    bound: float


def trial(specimen: Specimen, rng: Generator) -> Trial:
    return Trial(specimen.name, specimen.variant, measure(*specimen.build(rng), specimen.draws, rng))


def direct_shattering(rng: Generator) -> list[Shattering]:
    rows = []
    for width, k in SHAPES:
        for count in sorted({max(2 * k, round(fill * capacity(width, k))) for fill in FILLS}):
            points = PointSet.random(count, width, k, rng)
            found = [points.realise(labels) for labels in cube_points(LABELLINGS, count, rng)]
            rows.append(Shattering.worst(points, found))
    return rows


def both_constructions(rng: Generator) -> dict[str, Shattering]:
    """On the same few points, since the paper's random network needs thousands of neurons even for those."""
    points, labellings = PointSet.random(6, 16, 2, rng), cube_points(LABELLINGS, 6, rng)
    return {
        "direct": Shattering.worst(points, [points.realise(labels) for labels in labellings]),
        "random (Theorem 6.13)": Shattering.worst(points, [realise_randomly(points, y, rng) for y in labellings]),
    }


def searched_shattering(rng: Generator) -> list[Shattering]:
    """Inside Theorem 5.3's class, with R² = 2k neurons."""
    rows = []
    for width, k, count in SEARCHED:
        points = PointSet.random(count, width, k, rng)
        found = [points.search(labels, 2 * k, rng) for labels in cube_points(LABELLINGS, count, rng)]
        rows.append(Shattering.worst(points, found))
    return rows


def sampled_overlaps(rng: Generator, width: int = 16, k: int = 4, repeats: int = 100) -> list[Overlap]:
    means = np.mean([overlaps(cube_points(33, width, rng), k) for _ in range(repeats)], axis=0)
    return [Overlap(width, k, size, float(means[size]), overlap_bound(width, k, size)) for size in (2, 8, 32)]
