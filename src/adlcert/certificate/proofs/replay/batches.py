"""The examples of each step: their order, their parts and their augmentation."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.generator import Stream, words
from adlcert.certificate.network import Batch, Inputs
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.proofs.replay.settings import Settings
from adlcert.certificate.sample import Sample

DRAWS = 8  # for each example, with some to spare for new augmentations


def parts(settings: Settings, seen: Sample, step: int, processes: Processes) -> Iterator[tuple[int, Batch]]:
    """This process's parts of a step's batch, each with its number in the whole run."""
    epoch, start = divmod(step, len(seen) // settings.batch)
    positions = _order(epoch, len(seen))[start * settings.batch :][: settings.batch]
    draws = torch.from_numpy((words(Stream.AUGMENT, step, DRAWS * settings.batch) >> 32).astype(np.int64))
    count = min(settings.batch, max(settings.parts, processes.count)) if settings.any_parts else settings.parts
    for index in range(processes.rank, count, processes.count):
        rows, own_draws = positions.tensor_split(count)[index], draws.view(-1, DRAWS).tensor_split(count)[index]
        inputs = fetch(seen, rows)
        if settings.shift or settings.mirror:
            inputs = tree_map(partial(_augmented, settings, own_draws), inputs)
        yield step * count + index, (inputs, seen.labels[rows])


def fetch(seen: Sample, positions: Tensor) -> Inputs:
    """The last bits of a user's preprocessing differ between processors, so it runs in float64 like the network."""
    with nullcontext() if seen.stored is None else in_float64():
        inputs = seen.take(positions)
    return tree_map(lambda values: values.double() if values.is_floating_point() else values, inputs)


def is_image(values: Tensor) -> bool:
    return values.is_floating_point() and values.ndim >= 3


def usual_pixels(images: Tensor) -> int:
    return max(1, min(images.shape[-2:]) // 16)


def moved(images: Tensor, down: Tensor, right: Tensor, mirrored: Tensor) -> Tensor:
    """Each image is read from its own offset, with its edge repeated. Numbers only move, so this is exact."""
    count, height, width = len(images), *images.shape[-2:]
    rows = (torch.arange(height) + down[:, None]).clamp(0, height - 1)
    columns = (torch.arange(width) + right[:, None]).clamp(0, width - 1)
    columns = columns.flip(1).where(mirrored[:, None], columns)
    sources, planes = rows[:, :, None] * width + columns[:, None], images.reshape(count, -1, height * width)
    return planes.gather(2, sources.view(count, 1, -1).expand_as(planes)).view(images.shape)


def _augmented(settings: Settings, draws: Tensor, values: Tensor) -> Tensor:
    if not is_image(values):
        return values
    most = (settings.pixels or usual_pixels(values)) if settings.shift else 0
    down, right = (draws[:, :2] % (2 * most + 1) - most).T
    return moved(values, down, right, (draws[:, 2] % 2 == 1) & settings.mirror)


@lru_cache(1)
def _order(epoch: int, examples: int) -> Tensor:
    return torch.from_numpy(words(Stream.ORDER, epoch, examples).argsort(stable=True))
