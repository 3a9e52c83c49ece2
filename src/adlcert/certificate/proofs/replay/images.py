"""Random changes to images, drawn from the format's generator."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from adlcert.certificate.generator import Stream, words

KNOTS = 4  # along each side of a warp's mesh
DRAWS = 7 + 2 * KNOTS**2  # the shift, the mirror, a linear map and the knots
# A warp's largest changes. The last two are in halves of the image's side.
LINEAR, OFFSET, BEND = 1 / 8, 7 / 64, 5 / 64


def is_image(values: Tensor) -> bool:
    return values.is_floating_point() and values.ndim >= 3


def image_draws(step: int, examples: int) -> Tensor:
    """A row of 32-bit numbers for each example."""
    return torch.from_numpy((words(Stream.AUGMENT, step, DRAWS * examples) >> 32).astype(np.int64)).view(-1, DRAWS)


def augmented(move: str, mirror: bool, pixels: int | None, draws: Tensor, values: Tensor) -> Tensor:
    if not is_image(values):
        return values
    images = values.reshape(len(values), -1, *values.shape[-2:])
    if move == "shift":
        images = _shifted(images, draws, pixels or max(1, min(images.shape[2:]) // 16))
    elif move == "warp":
        images = _warped(images, draws)
    if mirror:
        images = images.flip(3).where(draws[:, 2].view(-1, 1, 1, 1) % 2 == 1, images)
    return images.reshape(values.shape)


def _shifted(images: Tensor, draws: Tensor, most: int) -> Tensor:
    offsets, (height, width) = draws[:, :2] % (2 * most + 1) - most, images.shape[2:]
    columns = (torch.arange(width) + offsets[:, :1]).clamp(0, width - 1)
    rows = (torch.arange(height) + offsets[:, 1:]).clamp(0, height - 1)
    sources, planes = rows[:, :, None] * width + columns[:, None], images.flatten(2)
    return planes.gather(2, sources.view(len(images), 1, -1).expand_as(planes)).view(images.shape)


def _warped(images: Tensor, draws: Tensor) -> Tensor:
    """Interpolation is continuous, so two machines differ here no more than in any sum."""
    units = draws.to(images.dtype) / 2**31 - 1
    line = torch.linspace(-1, 1, KNOTS, dtype=images.dtype)
    mesh = torch.stack(torch.meshgrid(line, line, indexing="xy")).flatten(1)
    knots = mesh + LINEAR * units[:, 3:7].view(-1, 2, 2) @ mesh + OFFSET * units[:, :2, None]
    knots = (knots + BEND * units[:, 7:].view(knots.shape)).view(-1, 2, KNOTS, KNOTS)
    sources = F.interpolate(knots, images.shape[2:], mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    return F.grid_sample(images, sources, padding_mode="border", align_corners=True)
