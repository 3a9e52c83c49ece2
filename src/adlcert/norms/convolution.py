"""A convolution as an operator on whole inputs. Its norm is not that of its reshaped kernel.

The layer is a submatrix of a circular convolution on a slightly larger grid, and the Fourier transform turns that
into one small matrix for each frequency. A stride is removed first, by treating each residue of the position as a
channel of its own, which keeps the bound tight.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.spectral import ROUNDOFF, largest_norm, upward

ENTRIES_AT_ONCE = 2**21  # of the matrices of frequencies, to bound memory
_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@dataclass(frozen=True)
class Axis:
    """How a kernel slides along one spatial axis. `mode` is one of `torch.nn.functional.pad`'s."""

    size: int
    taps: int
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    mode: str = "constant"

    @cached_property
    def padded(self) -> NDArray:
        """The input position behind each padded one, or −1 for a zero."""
        positions = np.arange(self.size)
        if self.mode == "constant":
            return np.pad(positions, self.padding, constant_values=-1)
        return np.pad(positions, self.padding, _NUMPY_MODES[self.mode])  # type: ignore[call-overload]

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @cached_property
    def windows(self) -> NDArray:
        """The input position that each tap reads for each output."""
        return np.lib.stride_tricks.sliding_window_view(self.padded, self.span)[:: self.stride, :: self.dilation]

    @property
    def reads(self) -> int:
        """The most times that any input position is read."""
        return _most_copies(self.windows)

    @cached_property
    def repeats(self) -> int:
        """The most times that one output reads one input position: 1, unless padding copies the input."""
        return 1 if self.mode == "constant" else max(map(_most_copies, self.windows))

    def circle(self) -> tuple[int, int]:
        """The length in strides of a circle that holds this axis, and how often a position may appear on it."""
        if self.mode == "constant":
            # The zeros on the two sides may overlap, and outputs that read only zeros do not count.
            return -(-(self.size + min(max(self.padding), self.span - 1)) // self.stride), 1
        if self.mode == "circular" and self.size % self.stride == 0 and len(self.windows) * self.stride <= self.size:
            return self.size // self.stride, 1
        return -(-len(self.padded) // self.stride), _most_copies(self.padded)


def operator_norm(kernel: NDArray, axes: Sequence[Axis], groups: int) -> float:
    """An upper bound for a float64 kernel of shape (outputs, inputs / groups, *taps). A dense layer has no axes."""
    reshaped = largest_norm([kernel.reshape(groups, len(kernel) // groups, -1)])
    # The layer gathers patches, which copies each input at most `reads` times, and applies the reshaped kernel.
    by_patches = upward(reshaped * math.sqrt(math.prod(axis.reads for axis in axes)))
    if all(axis.taps == 1 or len(axis.windows) == 1 for axis in axes):
        return by_patches
    return min(by_patches, fourier_norm(kernel, axes, groups))


def fourier_norm(kernel: NDArray, axes: Sequence[Axis], groups: int) -> float:
    lengths, copies = zip(*(axis.circle() for axis in axes), strict=True)
    taps = kernel.reshape(groups, len(kernel) // groups, kernel.shape[1], -1)
    # Each entry of a transform sums its taps, each times a root of unity that is right to a few roundoffs an axis.
    rounding = 4 * (taps.shape[-1] + 16 * len(axes)) * ROUNDOFF * math.sqrt(taps.shape[-1]) * np.linalg.norm(taps)
    return upward((largest_norm(_spectrum(taps, axes, lengths)) + rounding) * math.sqrt(math.prod(copies)))


def _spectrum(taps: NDArray, axes: Sequence[Axis], lengths: Sequence[int]) -> Iterator[NDArray]:
    """Stacks of matrices from (residue, input channel) to output channel, one for each frequency and group."""
    groups, outputs, inputs, count = taps.shape
    offsets = _grid([axis.taps for axis in axes]) * [axis.dilation for axis in axes]
    shifts, residues = np.divmod(offsets, [axis.stride for axis in axes])
    _, residue_of_tap = np.unique(residues, axis=0, return_inverse=True)
    in_residue = residue_of_tap.reshape(-1) == np.arange(residue_of_tap.max() + 1)[:, None]
    by_tap = np.ascontiguousarray(taps.reshape(-1, count).T)

    # A real kernel has conjugate matrices at opposite frequencies. Shuffled, few raise the largest norm so far.
    frequencies = np.random.default_rng(0).permutation(_grid([*lengths[:-1], lengths[-1] // 2 + 1]))
    at_once = max(1, ENTRIES_AT_ONCE // (max(by_tap.shape) * len(in_residue)))
    for start in range(0, len(frequencies), at_once):
        turns = (frequencies[start : start + at_once, None] * shifts % lengths / lengths).sum(axis=-1)
        roots = (np.exp(2j * np.pi * turns)[:, None] * in_residue).reshape(-1, count)
        entries = np.empty((len(roots), by_tap.shape[1]), complex)
        entries.real = np.ascontiguousarray(roots.real) @ by_tap
        entries.imag = np.ascontiguousarray(roots.imag) @ by_tap
        matrices = entries.reshape(len(turns), len(in_residue), groups * outputs, inputs).swapaxes(1, 2)
        yield matrices.reshape(len(turns) * groups, outputs, -1)


def _grid(sizes: Sequence[int]) -> NDArray:
    return np.indices(sizes).reshape(len(sizes), -1).T


def _most_copies(positions: NDArray) -> int:
    return int(np.unique_counts(positions[positions >= 0]).counts.max(initial=0))
