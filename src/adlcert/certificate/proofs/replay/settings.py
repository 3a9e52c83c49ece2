"""A recipe's usual values. They are part of the format, and depend only on sizes."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from torch import nn

from adlcert.certificate.builtin.image import ImageNetwork
from adlcert.certificate.builtin.table import TableNetwork
from adlcert.certificate.fields import exact
from adlcert.certificate.proofs.replay.recipe import Recipe

T = TypeVar("T")
BY_PART = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A recipe with nothing left open."""

    steps: int
    batch: int
    parts: int  # of each batch
    any_parts: bool  # without BatchNorm and dropout, other parts give the same gradient
    optimiser: str
    rate: float
    decay: float
    fineness: int
    smoothing: float
    dropout: bool
    move: str
    pixels: int | None  # None goes by the image's size
    mirror: bool


def held_share(recipe: Recipe, examples: int) -> Fraction:
    """`examples` counts the whole sample, or its groups."""
    if recipe.held is not None:
        return exact(recipe.held)
    if not recipe.trains:
        return Fraction(1)
    return Fraction(_by_size(examples, {0: "1/2", 2_000: "2/5", 8_000: "1/3", 150_000: "1/6"}))


def usual_epochs(module: nn.Module, seen: int, pretrained: bool) -> int:
    if isinstance(module, ImageNetwork) and seen >= 8_000:
        return 6
    return 8 if pretrained or seen >= 150_000 else 24


def settle(recipe: Recipe, module: nn.Module, seen: int, pretrained: bool) -> Settings:
    weights = sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)
    # The optimiser's work grows with the weights and not with the batch, so a large network takes larger ones.
    large = weights >= 2**22 and seen >= 8_000 and not pretrained
    usual_batch = _by_size(seen, {0: 32, 2_000: 32 if pretrained else 64, 8_000: 256 if large else 128, 150_000: 512})
    batch = max(1, min(seen, _given(recipe.batch, usual_batch)))
    epochs = (
        Fraction(recipe.length) * usual_epochs(module, seen, pretrained)
        if recipe.epochs is None
        else exact(recipe.epochs)
    )
    steps = math.ceil(epochs * (seen // batch)) if weights else 0
    top_rate = _by_size(weights, {0: 0.01, 2**16: 0.001, 2**21: 0.0002, 2**25: 0.00005}) if pretrained else 0.01
    any_parts = not any(isinstance(layer, BY_PART) for layer in module.modules())
    return Settings(
        steps=steps,
        batch=batch,
        parts=-(-batch // _given(recipe.part, max(128 if any_parts else 64, usual_batch // 2))),
        any_parts=any_parts,
        optimiser=_given(recipe.optimiser, "adam" if pretrained else "muon"),
        rate=_given(recipe.rate, top_rate * math.sqrt(2048 / max(2048, steps))),
        decay=_given(recipe.decay, 1 if isinstance(module, TableNetwork) and seen < 8_000 else 0.1),
        fineness=_given(recipe.fineness, 4),
        smoothing=_given(recipe.smoothing, 0.1),
        dropout=_given(recipe.dropout, True),
        move=recipe.move,
        pixels=recipe.pixels,
        mirror=recipe.mirror,
    )


def _given(value: T | None, usual: T) -> T:
    return usual if value is None else value


def _by_size(size: int, table: dict[int, T]) -> T:
    return table[max(least for least in table if least <= size)]
