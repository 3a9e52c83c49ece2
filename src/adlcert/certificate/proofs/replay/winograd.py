"""F(4×4, 3×3) of Lavin and Gray (2016): a tile of 16 outputs of a convolution takes 36 products, not 144."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from adlcert.certificate.proofs.replay.windows import Geometry

COLUMNS = 64  # of each product, so that a group of tiles stays in the cache
POINTS = (0, 1, -1, 2, -0.5)  # at which polynomials are evaluated, with infinity
OVERLAPPING, ADJACENT = (Geometry((size, size), (4, 4), (0, 0), (1, 1)) for size in (6, 4))


class Winograd(torch.autograd.Function):
    """Stride 1 and padding 1, on (channels, rows, columns, batch)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight)[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        # The input's gradient is the convolution with the kernels turned round, and both use the same tiles.
        of_input, of_turned = _convolve(gradients[0], weight.transpose(0, 1), x)
        return of_input, of_turned.transpose(0, 1)


def _convolve(x: Tensor, weight: Tensor, against: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """With `against`, the kernels are turned round, and the weight's gradient of ⟨output, against⟩ comes too."""
    (channels, rows, columns, _), (of_input, of_weight, of_output) = x.shape, _transforms(x.device)
    down, across = -rows % 4, -columns % 4
    tiles = OVERLAPPING.patches(F.pad(x, (0, 0, 1, 1 + across, 1, 1 + down)))
    output = x.new_empty(len(weight), rows + down, columns + across, x.shape[3])
    if against is not None:
        of_weight = of_weight.flip(1)
        against = ADJACENT.patches(F.pad(against, (0, 0, 0, across, 0, down)) if down or across else against)
    matrices = (of_weight @ weight.reshape(-1, 9).T).view(36, -1, channels)
    gradient = torch.zeros_like(matrices) if against is not None else matrices[:, :0]
    targets = ADJACENT.patches(output)
    for group in _groups(tiles):
        values, target = _transformed(of_input, tiles[group]).view(36, channels, -1), targets[group].movedim(0, 2)
        products = (matrices @ values).view(6, 6, len(weight), -1).movedim(2, 0)
        target.copy_(_transformed(of_output, products).view(target.shape))
        if against is not None:
            gradient.baddbmm_(_transformed(of_output.T, against[group]).view(36, len(weight), -1), values.mT)
    output = output[:, :rows, :columns].clone() if down or across else output
    return output, (gradient.flatten(1).T @ of_weight).view(-1, channels, 3, 3)


def _groups(tiles: Tensor) -> Iterator[tuple[Any, ...]]:
    """Neighbouring tiles that are handled together."""
    rows, columns, batch = tiles.shape[3:]
    width = max(1, COLUMNS // batch) if tiles.is_cpu else rows * columns
    height = max(1, width // columns)
    for top, left in product(range(0, rows, height), range(0, columns, width)):
        yield ..., slice(top, top + height), slice(left, left + width), slice(None)


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    """From (channels, rows, columns, ...) to (rows, columns, all else), with the matrix applied along both."""
    new, old = matrix.shape
    return matrix.expand(new, -1, -1).bmm((matrix @ tiles.movedim(0, 2).reshape(old, -1)).view(new, old, -1))


@cache
def _transforms(device: torch.device) -> list[Tensor]:
    def powers(count: int) -> Tensor:
        finite = [[point**power for power in range(count)] for point in POINTS]
        return torch.tensor([*finite, [0] * (count - 1) + [1]], dtype=torch.float64)

    return [
        matrix.contiguous().to(device) for matrix in (powers(6).inverse().T, powers(3).kron(powers(3)), powers(4).T)
    ]
