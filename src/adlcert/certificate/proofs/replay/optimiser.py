"""Updates, and the rounding after which every machine holds the same weights."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from adlcert.certificate.generator import Stream, words
from adlcert.certificate.proofs.replay.settings import Settings

CHUNK = 2**15  # weights that are updated at once, in the cache; the dither repeats after so many
BLOCK = 128  # rows that are orthogonalised together, which keeps the work for each weight bounded
NEGLIGIBLE = 2.0**-40  # a gradient that is zero by symmetry comes out as smaller noise, which Adam would magnify
EPSILON = 2.0**-20
GOLDEN = 0x9E3779B9  # of 2**32: the dither's stride, with which rounding errors cancel soonest


def dither(index: int, count: int) -> Tensor:
    """Odd multiples of 2**-33 in (0, 1), so that an update of zero is never on a boundary."""
    return torch.from_numpy(((words(Stream.DITHER, index, count) >> 32).astype(np.float64) + 0.5) / 2**32)


class Optimiser:
    """Muon (Jordan et al., 2024) on the `hidden` matrices and Adam on the rest. It reads and overwrites `.grad`."""

    def __init__(self, settings: Settings, weights: list[nn.Parameter], hidden: list[bool]) -> None:
        self._settings, self._weights, self._hidden = settings, [weight.data for weight in weights], hidden
        self.gradients = [torch.zeros_like(weight) for weight in self._weights]
        for weight, gradient in zip(weights, self.gradients, strict=True):
            weight.grad = gradient
        self.means = [torch.zeros_like(weight) for weight in self._weights]
        self.squares = [w.new_zeros(0 if muon else w.shape) for w, muon in zip(self._weights, hidden, strict=True)]
        self._dither = dither(0, min(CHUNK, max(weight.numel() for weight in weights))).to(weights[0].device)

    def step(self, step: int) -> None:
        offsets = (self._dither + step * GOLDEN % 2**32 / 2**32).frac_()
        for weights, update, grid in self.updates(step):
            # The grid is a power of two, so the product is exact and the sum is rounded in only one way.
            weights.add_(update.add_(offsets[: len(update)]).floor_(), alpha=grid)
            update.zero_()

    def updates(self, step: int) -> Iterator[tuple[Tensor, Tensor, float]]:
        """Chunks of weights, each with its update before rounding, in steps of its grid."""
        settings = self._settings
        # Only exactly rounded operations lead to the grid.
        peak = settings.rate * min(
            10 * (step + 1) / settings.steps, 10 * (settings.steps - step) / (9 * settings.steps), 1
        )
        tensors = zip(self._weights, self.gradients, self.means, self.squares, self._hidden, strict=True)
        for weights, gradient, mean, square, hidden in tensors:
            rate = peak * width_factor(weights, hidden)
            grid = math.ldexp(1, math.frexp(rate)[1] - 1 - settings.fineness)
            if hidden:
                _muon(gradient, mean)
            for start in range(0, weights.numel(), CHUNK):
                chunk = slice(start, start + CHUNK)
                values, direction = weights.view(-1)[chunk], gradient.view(-1)[chunk]
                if not hidden:
                    _adam(direction, mean.view(-1)[chunk], square.view(-1)[chunk], step)
                if weights.ndim > 1:
                    direction.add_(values, alpha=settings.decay)
                yield values, direction.mul_(-rate / grid), grid


def width_factor(weights: Tensor, hidden: bool) -> float:
    """A layer with many inputs adds up many changes, so each is smaller."""
    return min(1, math.sqrt(256 / weights[0].numel())) if hidden else 1


def _adam(gradient: Tensor, mean: Tensor, square: Tensor, step: int) -> None:
    clear = F.softshrink(gradient, NEGLIGIBLE)
    mean.lerp_(clear, 0.1)
    square.lerp_(clear.square_(), 0.01)
    size = square.div(1 - 0.99 ** (step + 1)).sqrt_().add_(EPSILON).mul_(1 - 0.9 ** (step + 1))
    torch.div(mean, size, out=gradient)


def _muon(gradient: Tensor, mean: Tensor) -> None:
    gradient, mean = gradient.flatten(1), mean.flatten(1)
    if len(gradient) > gradient.shape[1]:
        gradient, mean = gradient.T, mean.T
    blocks = -(-len(gradient) // BLOCK)
    for block, block_mean in zip(gradient.tensor_split(blocks), mean.tensor_split(blocks), strict=True):
        ahead = block.lerp(block_mean.lerp_(block, 0.1), 0.9)
        block.addmm_(_whitening(ahead @ ahead.T), ahead, beta=0, alpha=0.2 * math.sqrt(block.shape[1]))


def _whitening(gram: Tensor) -> Tensor:
    """Q, for which QX is the result of four Newton-Schulz steps on X. It needs only XXᵀ, which is small."""
    size = gram.trace() + EPSILON**2
    gram = gram / size
    whitening = factor = _newton_schulz(gram)
    for _ in range(3):
        gram = factor @ gram @ factor
        factor = _newton_schulz(gram)
        whitening = factor @ whitening
    return whitening / size.sqrt()


def _newton_schulz(gram: Tensor) -> Tensor:
    factor = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
    factor.diagonal().add_(3.4445)
    return factor
