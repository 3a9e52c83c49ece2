"""The geometry that convolution and pooling share: which input positions each output position reads."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.theory.state import require_count


@dataclass(frozen=True)
class Window:
    """A window that slides over a zero-padded grid. A single number stands for every axis."""

    size: tuple[int, ...]
    kernel: int | tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    padding: int | tuple[int, ...] = 0
    dilation: int | tuple[int, ...] = 1

    def __post_init__(self) -> None:
        for name in ("size", "kernel", "stride", "padding", "dilation"):
            if len(self._axes(name)) != len(self.size):
                raise InputError(f"The window's {name} needs one number, or one for each of {len(self.size)} axes.")
            for value in self._axes(name):
                require_count(f"The window's {name}", value, least=0 if name == "padding" else 1)
        if min(self.output_size) < 1:
            raise InputError(f"A kernel of {self.kernel} does not fit in a grid of {self.size}. Shrink it, or pad.")

    def _axes(self, name: str) -> tuple[int, ...]:
        value = getattr(self, name)
        return tuple(value) if isinstance(value, tuple | list) else (value,) * len(self.size)

    def _geometry(self) -> list[tuple[int, ...]]:
        return list(zip(*map(self._axes, ("size", "kernel", "stride", "padding", "dilation")), strict=True))

    @property
    def output_size(self) -> tuple[int, ...]:
        return tuple((n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in self._geometry())

    @property
    def area(self) -> int:
        return math.prod(self._axes("kernel"))

    @property
    def overlap(self) -> int:
        """The most windows that read one position."""
        return math.prod(-(-k // (step // math.gcd(step, gap))) for _, k, step, _, gap in self._geometry())

    def taps(self) -> NDArray:
        """For each output position and input position, the kernel entry that joins them, or −1."""
        joined = np.zeros((1, 1), dtype=int)
        for (n, k, step, pad, gap), outputs in zip(self._geometry(), self.output_size, strict=True):
            tap, remainder = np.divmod(np.arange(n) + pad - step * np.arange(outputs)[:, None], gap)
            joined = nest(joined, np.where((remainder == 0) & (tap >= 0) & (tap < k), tap, -1), k)
        return joined


def nest(outer: NDArray, inner: NDArray, inner_count: int) -> NDArray:
    """The Kronecker product of two tables of indices, in which −1 means no entry."""
    high, low = outer[:, None, :, None], inner[None, :, None, :]
    return np.where((high < 0) | (low < 0), -1, high * inner_count + low).reshape(len(outer) * len(inner), -1)
