"""From covering numbers to the gap between true and training loss (Lemmas 2.2 and 2.3)."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

DEEPEST = 40
# Far more than floating point and `state.SLACK` can take from a gap, and far less than is ever printed.
SAFETY = 1 + 1e-8


def chained(log_cover: Callable[[NDArray], NDArray], examples: float, start: float, depth: int) -> NDArray:
    """Lemma 2.2: bounds on the expected gap of a loss in [0, 1], for each depth J = 1, …, `depth` on the last axis.

    `log_cover` bounds log₂ of the loss class's covering numbers. The chain starts at a constant function within
    `start` of every loss. A link at level j has size at most 3ε_j and is one of at most 2^(2H(ε_j)); Massart's lemma
    and symmetrisation do the rest.
    """
    radii = start * 0.5 ** np.arange(1, depth + 1)
    links = 12 * math.sqrt(math.log(2) / examples) * radii * np.sqrt(log_cover(radii))
    return 2 * radii + np.cumsum(links, axis=-1)


def literal_depth(examples: float, length: float) -> int:
    """Lemma 2.3's depth for a description of `length` bits, made a whole number of at least 1."""
    return math.ceil(math.log2(max(examples / max(length, 1), 2)) / 2)


def two_sided_deviation(log_inverse_delta: float, examples: float) -> float:
    """The paper's confidence term."""
    return math.sqrt(2 * (math.log(2) + log_inverse_delta) / examples)


def one_sided_deviation(log_inverse_delta: float, examples: float) -> float:
    """McDiarmid's inequality: one example moves the supremum by at most 1/m."""
    return math.sqrt(log_inverse_delta / (2 * examples))
