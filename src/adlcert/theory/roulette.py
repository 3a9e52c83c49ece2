"""Russian roulette over the terms of a Taylor series (Lemma 4.11): term i is kept with probability p_i.

Both kinds deal with many independent copies at once. A copy's order N is its last term kept.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adlcert.theory.codes import MessageReader, Writer, unary


@dataclass(frozen=True)
class Coins:
    """Remark 4.12: independent coins, with p_i = 4^−i beyond `certain`. `layouts.Terms` pairs them with the codes."""

    certain: int

    @property
    def mean_order(self) -> float:
        """An upper bound."""
        return self.certain + 1

    def _chances(self, terms: int) -> NDArray:
        index = np.arange(1, terms + 1)
        return np.where(index <= self.certain, 1, 0.25**index)

    def write(self, copies: int, rng: "np.random.Generator", writer: Writer) -> NDArray:
        """Returns each copy's order."""
        terms = self.certain + 26  # later coins are rarer than a float can draw
        kept = rng.random((copies, terms)) < self._chances(terms)
        orders = terms - kept[:, ::-1].argmax(axis=1)
        writer.put(unary(orders), counted=False)
        writer.put(kept[np.arange(terms) < orders[:, None]].astype(np.uint8))
        return orders

    def read(self, copies: int, reader: MessageReader) -> tuple[NDArray, NDArray]:
        """Each copy's order, and its row of weights Z_i/p_i."""
        orders = np.array([reader.unary() for _ in range(copies)])
        kept = np.zeros((copies, orders.max()))
        kept[np.arange(orders.max()) < orders[:, None]] = reader.take(int(orders.sum()))
        return orders, kept / self._chances(orders.max())


@dataclass(frozen=True)
class Geometric:
    """Beyond `certain`, go on to the next term with probability `survival`. The extra terms are counted in unary."""

    certain: int
    survival: float

    @property
    def mean_order(self) -> float:
        return self.certain + self.survival / (1 - self.survival)

    def write(self, copies: int, rng: "np.random.Generator", writer: Writer) -> NDArray:
        extra = rng.geometric(1 - self.survival, copies) - 1
        writer.put(unary(extra))
        return self.certain + extra

    def read(self, copies: int, reader: MessageReader) -> tuple[NDArray, NDArray]:
        orders = self.certain + np.array([reader.unary() for _ in range(copies)])
        index = np.arange(1, orders.max() + 1)
        return orders, (index <= orders[:, None]) / self.survival ** np.maximum(index - self.certain, 0)


Roulette = Coins | Geometric
