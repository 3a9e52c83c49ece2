"""The network for tables: piecewise-linear features on quantiles (Gorishniy et al., 2022) under two dense layers.

It takes each cell as a number and a kind, which depend on that cell alone. All else is fitted to the seen rows, by
sorting, counting and exactly rounded operations, so that every machine gets the same tensors.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from adlcert.certificate.network import Inputs
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

NUMBERS, KINDS = "cell_numbers", "cell_kinds"  # the names of the two inputs
NUMBER, DATE, GAP, FIRST_TEXT = range(4)  # a date's number counts days; a text's kind is a hash of it
LARGEST = 1e30  # numbers are clamped to this, so that their differences stay finite in float32
PERIODS = (1.0, 7.0, 365.2425)  # in days
WIDE, NARROW = 3.0, 1.0  # the gains of a column's first ramp, and of its others
FITTED_ROWS = 2**17
MOST_RAMPS = MOST_CATEGORIES = 2048  # shared among the columns
FEWEST_ALIKE = 3  # rows that make a text a category
Ramp = tuple[int, float, float, float, float, float]  # column, period, start, length, centre, gain


def is_table(inputs: Inputs) -> bool:
    return isinstance(inputs, dict) and inputs.keys() == {NUMBERS, KINDS}


class Encoding(nn.Module):
    """A ramp for each stretch of a column's numbers, a flag for each category, and one for any other cell."""

    ramp_columns: Tensor
    ramps: Tensor  # a row each of periods, starts, lengths, centres and gains
    categories: Tensor  # a row of columns, and one of kinds
    other_columns: Tensor

    def __init__(self, tables: State) -> None:
        super().__init__()
        for name in "ramp_columns", "ramps", "categories", "other_columns":
            self.register_buffer(name, tables[name])
        self.size = len(self.ramp_columns) + self.categories.shape[1] + len(self.other_columns)
        self._periodic = bool(self.ramps[0].any())

    def columns_read(self) -> tuple[set[int], set[int], set[int]]:
        """Those that have ramps, the dates among them, and those that have categories."""
        dates = self.ramp_columns[self.ramps[0] > 0]
        return set(self.ramp_columns.tolist()), set(dates.tolist()), set(self.categories[0].tolist())

    def forward(self, numbers: Tensor, kinds: Tensor) -> Tensor:
        (periods, starts, lengths, centres, gains), is_number = self.ramps, (kinds <= DATE).to(numbers.dtype)
        values = numbers.index_select(1, self.ramp_columns)
        if self._periodic:
            values = torch.where(periods > 0, values - periods * (values / periods.clamp_min(1)).floor(), values)
        ramps = (values - starts).div_(lengths).clamp_(0, 1).sub_(centres).mul_(gains)
        flags = (kinds.index_select(1, self.categories[0]) == self.categories[1]).to(numbers.dtype)
        known = is_number.index_add(1, self.categories[0], flags) if self.categories.numel() else is_number
        others = 1 - known.index_select(1, self.other_columns)
        return torch.cat([ramps.mul_(is_number.index_select(1, self.ramp_columns)), flags, others], 1)


class TableNetwork(nn.Module):
    def __init__(self, tables: State, width: int, outputs: int) -> None:
        super().__init__()
        self.encoding = Encoding(tables)
        self.gates = nn.Parameter(torch.zeros(self.encoding.size))  # they learn to mute the features that are noise
        first = nn.Linear(self.encoding.size, width), nn.ReLU(), nn.Dropout(0.25)
        self.layers = nn.Sequential(*first, nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))

    def forward(self, cell_numbers: Tensor, cell_kinds: Tensor) -> Tensor:
        return self.layers(self.encoding(cell_numbers, cell_kinds) * (1 + 4 * self.gates))

    @classmethod
    def fitted(cls, seen: Sample, width: int, outputs: int) -> "TableNetwork":
        cells: Any = seen.take(torch.arange(min(len(seen), FITTED_ROWS)))
        return cls(_fit(cells[NUMBERS].double().numpy(), cells[KINDS].numpy()), width, outputs)

    @classmethod
    def shaped_for(cls, state: State) -> "TableNetwork":
        outputs, width = state["layers.5.weight"].shape
        return cls({name.removeprefix("encoding."): tensor for name, tensor in state.items()}, width, outputs)


def _fit(numbers: NDArray[Any], kinds: NDArray[Any]) -> State:
    rows, columns = kinds.shape
    bins = max(1, min(16, math.isqrt(rows) // 4, MOST_RAMPS // columns))
    ramps: list[Ramp] = []
    categories, others = [], []
    for column in range(columns):
        own = kinds[:, column]
        values = numbers[own <= DATE, column]
        ramps += _ramps(column, 0, values, bins)
        for period in PERIODS if 2 * (own == DATE).sum() > len(values) else ():
            ramps += _ramps(column, period, values - period * np.floor(values / period), max(bins, 12))
        texts, counts = np.unique(own[own >= FIRST_TEXT], return_counts=True)
        common = np.argsort(-counts, kind="stable")[: max(8, min(256, MOST_CATEGORIES // columns))]
        common = common[counts[common] >= FEWEST_ALIKE]
        categories += [(column, kind) for kind in texts[common].tolist()]
        if 0 < len(values) + counts[common].sum() < rows:
            others.append(column)
    return {
        "ramp_columns": torch.tensor([ramp[0] for ramp in ramps], dtype=torch.int64),
        "ramps": torch.tensor([ramp[1:] for ramp in ramps], dtype=torch.float32).view(-1, 5).T.contiguous(),
        "categories": torch.tensor(categories, dtype=torch.int64).view(-1, 2).T.contiguous(),
        "other_columns": torch.tensor(others if others or ramps or categories else [0], dtype=torch.int64),
    }


def _ramps(column: int, period: float, values: NDArray[Any], bins: int) -> Iterator[Ramp]:
    """One over nearly the whole range, which keeps linear rules simple, and then one between each two quantiles."""
    ordered = np.sort(values)
    if not len(ordered) or ordered[0] == ordered[-1]:
        return
    last = len(ordered) - 1
    low, high = ordered[last // 200], ordered[last - last // 200]
    whole = (low, high) if low < high else (ordered[0], ordered[-1])
    edges = np.unique([*whole, *ordered[np.arange(1, bins) * last // bins].clip(*whole)])
    for start, end, gain in [(*whole, WIDE), *((*pair, NARROW) for pair in pairwise(edges) if len(edges) > 2)]:
        heights = ((ordered - start) / (end - start)).clip(0, 1)
        yield column, period, start, max(end - start, 2.0**-100), math.fsum(heights) / len(heights), gain
