"""The examples of each step: their order, their parts and their augmentation."""

from collections.abc import Iterator
from functools import lru_cache, partial

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.generator import Stream, words
from adlcert.certificate.network import Inputs
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.images import augmented, image_draws
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.proofs.replay.settings import Settings
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import plain


def parts(settings: Settings, seen: Sample, step: int, processes: Processes) -> Iterator[tuple[int, Inputs, Tensor]]:
    """This process's parts of a step's batch: the number of each in the whole run, its inputs and their positions."""
    epoch, start = divmod(step, len(seen) // settings.batch)
    positions = _order(epoch, len(seen))[start * settings.batch :][: settings.batch]
    count = min(settings.batch, max(settings.parts, processes.count)) if settings.any_parts else settings.parts
    for index in range(processes.rank, count, processes.count):
        rows = positions.tensor_split(count)[index]
        inputs = fetch(seen, rows)
        if settings.move != "none" or settings.mirror:
            draws = image_draws(step, settings.batch).tensor_split(count)[index]
            inputs = tree_map(partial(augmented, settings.move, settings.mirror, settings.pixels, draws), inputs)
        yield step * count + index, inputs, rows


def fetch(seen: Sample, positions: Tensor) -> Inputs:
    return tree_map(_widened, (seen.precise or seen.take)(positions))


def take_precisely(sample: Sample, positions: Tensor) -> Inputs:
    """The last bits of a user's preprocessing differ between processors, so it runs in float64 before it is rounded."""
    with in_float64():
        inputs = sample.take(positions)
    return tree_map(plain, inputs)


def _widened(values: Tensor) -> Tensor:
    return values.double() if values.is_floating_point() else values


@lru_cache(1)
def _order(epoch: int, examples: int) -> Tensor:
    return torch.from_numpy(words(Stream.ORDER, epoch, examples).argsort(stable=True))
