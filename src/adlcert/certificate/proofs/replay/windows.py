"""The patches of an image that is stored as (channels, rows, columns, batch)."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

BAND = 2**18  # numbers in the patches that are copied at once, so that they stay in the cache
COLUMNS = 512  # but a product with fewer columns than this is slow


class Geometry(NamedTuple):
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]

    def pad(self, x: Tensor) -> Tensor:
        rows, columns = self.padding
        return F.pad(x, (0, 0, columns, columns, rows, rows)) if rows or columns else x.contiguous()

    def patches(self, padded: Tensor) -> Tensor:
        """A view of (channels, rows, columns, batch) as (channels, *kernel, output rows, output columns, batch)."""
        for axis in 0, 1:
            padded = padded.unfold(axis + 1, self.dilation[axis] * (self.size[axis] - 1) + 1, self.stride[axis])
        return padded[..., :: self.dilation[0], :: self.dilation[1]].permute(0, 4, 5, 1, 2, 3)


def bands(patches: Tensor) -> Iterator[slice]:
    """Runs of output rows."""
    rows, columns = patches.shape[3], patches.shape[4] * patches.shape[5]
    height = max(1, BAND * rows // patches.numel(), COLUMNS // columns) if patches.is_cpu else rows
    return (slice(top, top + height) for top in range(0, rows, height))
