"""The networks that `certify` uses without a model. Their first layers are fixed, so few weights need describing."""

import math

import torch
from torch import Tensor, nn

from adlcert.certificate.builtin.filters import RMS, Morlet, Root
from adlcert.certificate.fields import Compact

LONGEST_SIDE = 32  # larger images are averaged down first


class Shaped(nn.Module):
    """Refuses inputs of any other shape, which tells the readers how to lay them out."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.shape:
            raise ValueError(f"the built-in network takes the shape {self.shape}")
        return x


class Colours(nn.Module):
    """Red, green and blue as brightness and two contrasts."""

    def forward(self, x: Tensor) -> Tensor:
        red, green, blue = x.unbind(1)
        return torch.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue) / 4 - green / 2], 1)


class Squash(nn.Module):
    """Brings columns in any units to one scale."""

    def forward(self, x: Tensor) -> Tensor:
        return x.asinh()


def compact_network(kind: Compact, shape: tuple[int, ...]) -> nn.Module:
    """`shape` is an example's: columns, or channels, rows and columns."""
    layers: list[nn.Module] = [Shaped(shape), *([Squash()] if len(shape) == 1 else _for_images(kind, shape))]
    with torch.no_grad():
        features = nn.Sequential(*layers)(torch.zeros(1, *shape)).numel()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, kind.outputs))


def _for_images(kind: Compact, shape: tuple[int, ...]) -> list[nn.Module]:
    channels, down, across = shape[0], *(math.ceil(side / LONGEST_SIDE) for side in shape[1:])
    start: list[nn.Module] = [nn.AvgPool2d((down, across))] * (down * across > 1)
    colours = [Colours()] * (channels == 3)
    if kind.strokes:
        waves = Morlet(8, 5, 2, 11, 4, 4, 1), RMS(11), Morlet(6, 4, 2, 11, 5, 3, 1), nn.AvgPool2d(3, 2, 1)
        return [*start, *colours, *waves, nn.GroupNorm(1, 63 * channels, affine=False)]
    pool = nn.AvgPool2d((math.ceil(shape[1] // down / 7), math.ceil(shape[2] // across / 7)))
    fixed = Root(), *colours, Morlet(8, 3, 1, 6, 2, 2, 1), Root(), pool
    return [*start, *fixed, nn.Conv2d(9 * channels, 16, 1), nn.ReLU(), nn.GroupNorm(1, 16, affine=False)]
