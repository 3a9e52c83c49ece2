"""The counting argument of Lemma 6.5, on samples small enough to count (Definition 6.8, Lemmas 6.9 and 6.10).

A pattern gives each of D vectors the letter 1, −1 or 0, as its product with w is at least a, at most −a, or between.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

THRESHOLD = 0.4307272992954574  # a: a standard Gaussian takes each letter with probability 1/3
DRIFT = 0.29  # b: with a mean within b of 0 and a variance in [1 − b², 1], no letter is likelier than LIKELIEST
LIKELIEST = 4 / 9


def patterns(weights: ArrayLike, vectors: ArrayLike) -> NDArray:
    """A row of letters for each row of weights."""
    products = np.asarray(weights) @ np.asarray(vectors).T
    return (products >= THRESHOLD).astype(int) - (products <= -THRESHOLD)


def dimension(rows: ArrayLike, letters: int = 3) -> int:
    """Definition 6.8: the most columns on which the rows take every combination of letters. It tries all subsets."""
    table = np.unique(rows, axis=0)
    for size in range(1, table.shape[1] + 1):
        subsets = combinations(range(table.shape[1]), size)
        if not any(len(np.unique(table[:, columns], axis=0)) == letters**size for columns in subsets):
            return size - 1
    return table.shape[1]


def most_patterns(points: int, dimension: int, letters: int = 3) -> int:
    """Lemma 6.9: the size of a class of this dimension, at most."""
    return sum(math.comb(points, i) * (letters - 1) ** (points - i) for i in range(dimension + 1))


def allowed_overlap(points: int) -> float:
    """Lemma 6.10 holds for unit vectors whose squared projections on those before them are at most this."""
    return DRIFT**2 / (2 * math.log(20 * points))


def shattered_at_least(points: int) -> int:
    """Lemma 6.5: how many such vectors any set of Gaussian measure 8/10 shatters at margin a.

    The set has at least (7/10)·(9/4)^D patterns, by Lemma 6.10, and too low a dimension cannot hold them.
    """
    return next(size for size in range(points + 1) if 10 * 4**points * most_patterns(points, size) >= 7 * 9**points)
