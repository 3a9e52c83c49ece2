"""A smooth guess at the estimator's bound, as a function of the weights and of the noise. Nothing here is proved."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from adlcert.certificate.mistakes import TOLERANCE
from adlcert.certificate.network import Inputs
from adlcert.certificate.proofs.decoded.message import LONGEST_SIDE, MOST_TILT
from adlcert.certificate.proofs.estimator import header as limits
from adlcert.certificate.proofs.estimator.form import Form, Layer
from adlcert.certificate.proofs.estimator.header import Header
from adlcert.certificate.proofs.estimator.noise import Frame, Noise, reach_of
from adlcert.methods.adam import Adam
from adlcert.methods.estimate import estimated_bound

SMALLEST_FLAT_IMAGE = 64
UNEVEN = 8  # columns whose sizes differ by this factor are worth listing
OUTLIER = 10  # times the 90th percentile of the examples' sizes
RAMP = 0.06  # the width, in s², of the ramp up to the jump in the loss at s = 1


class Batch(NamedTuple):
    first: Tensor  # the first layer's outputs
    energies: Tensor
    labels: Tensor


def outlines(form: Form, inputs: Inputs, moving: Sequence[str]) -> list[Header]:
    """Unfinished headers, one for each basis of the noise, the likeliest first. `Objective` finds their numbers."""
    plain = Header(moving=tuple(moving), threshold=1, scales=(0, 0), output=(0, 0, 0) * (len(form.layers) - 1))
    features = form.features.detach().nan_to_num(0, 0, 0)
    width, shape = features.shape[1], () if isinstance(inputs, dict) else inputs.shape[1:]
    images = [(shape[-2], shape[-1])] if len(shape) > 1 and math.prod(shape) == width else []
    if width >= SMALLEST_FLAT_IMAGE and math.isqrt(width) ** 2 == width:
        images.append((math.isqrt(width), math.isqrt(width)))
    grids = [replace(plain, grid=grid) for grid in images[:1] if 1 < max(grid) <= LONGEST_SIDE]
    means, deviations, sizes = features.mean(0), features.std(0, correction=0), features.square().mean(0).sqrt()
    listed = []
    for spread, centre in [(deviations.where(deviations > sizes / 2**16, sizes), means), (sizes, 0 * means)]:
        octaves = _rounded(spread.where(spread > 0, 1).log2(), limits.MOST_OCTAVES)
        centres = _rounded(centre / 2 ** centre.new_tensor(octaves), limits.MOST_CENTRE)
        listed.append(replace(plain, columns=tuple(zip(octaves, centres, strict=True))))
    uneven = sizes.max() > UNEVEN * deviations.kthvalue(-(-width // 4)).values
    return list(dict.fromkeys([*grids, *listed, plain] if uneven else [*grids, plain, *listed]))


class Objective:
    """Its parameters are in octaves, and relative to the features and to A, so that one step size suits them all."""

    def __init__(self, outline: Header, form: Form, examples: int, bits: float, deviation: float, seed: int) -> None:
        """`deviation` is a first guess at s; `bits` are all that is paid for beside K."""
        self._outline, self._examples, self._bits = outline, examples, bits
        self._generator = torch.Generator(form.features.device).manual_seed(seed)
        self.frame = Frame(outline, form.layers)
        energies = self.frame.energies(form.features.detach()).nan_to_num(0, 0, 0)
        sizes = energies.sum(1)  # an outlier counts as a mistake, and must not set the scale for the others
        self._typical = energies[sizes <= OUTLIER * sizes.double().quantile(0.9)].mean(0)
        # In the symbols of docs/estimator.md: t; s; the biases' part of s; three tilts; σ_V·√H / A; σ_c / A
        start = [1 if outline.output else 0, math.log2(deviation), -2, 0, 0, 0, -1.5, -2]
        self.parameters = form.features.new_tensor(start).requires_grad_()
        self._adam = Adam(self.parameters, 0.8, 0.95)

    def __call__(
        self, batch: Batch, layers: Sequence[Layer], reference: Sequence[Layer], header: Header | None = None
    ) -> Tensor:
        """At the parameters, or at a finished header."""
        noise = Noise.named_by(header, layers) if header else Noise.of(self.frame, *self._header_values(layers))
        variance, t = noise.variance(batch.energies), noise.threshold
        losses = noise.losses(batch.first, variance, layers[-1], batch.labels, self._normal, 2 * TOLERANCE)
        if noise.output and not header:  # the jump at s = 1 has no slope, so put a ramp before it and a rise after
            losses = losses + (1 - losses) * ((variance - 1) / RAMP + 1).clamp(0, 1) + variance.clamp(min=1).log() / 5
        nats = noise.nats(layers, reference) + self._bits * math.log(2)
        at_a_mistake = t**2 / (1 + t**2) if noise.output else torch.special.ndtr(t)
        return _kl_inverse(losses.mean(), nats / self._examples, self._examples) / at_a_mistake

    def step(self, rate: float) -> None:
        """Move the parameters down the gradient that the last backward pass left, if there was one."""
        if self.parameters.grad is not None:
            self._adam.step(self.parameters.detach(), self.parameters.grad, self.parameters.new_tensor(rate))
            self.parameters.grad = None

    def header(self, layers: Sequence[Layer]) -> Header:
        threshold, scales, tilts, output = self._header_values(layers)
        weight, bias = _rounded(scales, limits.MOST_SCALE)
        return replace(
            self._outline,
            threshold=max(1, *_rounded(threshold[None], limits.MOST_THRESHOLD)),
            scales=(weight, bias),
            tilts=tuple(_rounded(tilts, MOST_TILT)),
            output=(*_rounded(output[:2], limits.MOST_SCALE), *_rounded(output[2:].ceil(), limits.MOST_REACH)),
        )

    def _header_values(self, layers: Sequence[Layer]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """In the header's units."""
        parameters = self.parameters.clone()  # so that `step` cannot spoil a backward pass that is still to come
        threshold, level, bias, *_ = parameters
        tilts = parameters.new_zeros(3) if self._outline.grid == (1, 1) else (4 * parameters[3:6]).clamp(-24, 24)
        shape = 2 ** (tilts @ self.frame.tilted / 4 - self.frame.octaves)
        weight = level - (self._typical @ shape**2).clamp(min=2.0**-60).log2() / 2
        output = parameters[:0]
        if self._outline.output:
            reach = (reach_of(layers[1].weight) * (1 + TOLERANCE)).clamp(min=2.0**-20).log2()
            noise = reach + parameters[6:] - parameters.new_tensor([math.log2(len(layers[0].bias)) / 2, 0])
            output = torch.cat([16 * noise, 64 * reach[None]])
        return 16 * 2 ** threshold.clamp(-4, 3), 16 * torch.stack([weight, level + bias]), tilts, output

    def _normal(self, shape: torch.Size) -> Tensor:
        return self.parameters.new_empty(shape).normal_(generator=self._generator)


def _rounded(numbers: Tensor, most: int) -> list[int]:
    return numbers.detach().nan_to_num().round().clamp(-most, most).long().tolist()


def _kl_inverse(loss: Tensor, rate: Tensor, examples: int) -> Tensor:
    """With its slopes. Where it would flatten out near 1, a tangent plane goes on instead."""
    q, c = float(loss.detach().nan_to_num().clamp(1e-3, 0.5)), float(rate.detach().nan_to_num(1).clamp(max=0.25))
    p = estimated_bound(q, c * examples / math.log(2), examples)
    return p + p * (1 - p) / (p - q) * (rate - c + math.log(p / (1 - p) * (1 - q) / q) * (loss - q))
