"""The noise on the weights, the information that it leaves, and the loss of the noisy network.

The verifier runs this in float64 on a header's numbers. The search and the penalty differentiate the same code.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from adlcert.certificate.mistakes import margins
from adlcert.certificate.proofs.decoded.decoder import cosines, tilt_features
from adlcert.certificate.proofs.estimator.form import Layer
from adlcert.certificate.proofs.estimator.header import MOST_COLUMNS, Header
from adlcert.certificate.proofs.estimator.symbols import FormError

Normal = Callable[[torch.Size], Tensor]  # independent standard normal numbers
ROUNDING = 2.0**-30  # float64 errs by less than this share of the absolute terms, in a sum of MOST_COLUMNS terms
MOST_VARIANCE = 1 - 2.0**-20


class Frame:
    """The coordinates in which the first layer's noise is independent: a cosine basis, or centred columns."""

    def __init__(self, header: Header, layers: Sequence[Layer]) -> None:
        weight, area = layers[0].weight, math.prod(header.grid)
        width = weight.shape[1]
        if width > MOST_COLUMNS:
            raise FormError(f"it has more than {MOST_COLUMNS:,} features")
        if bool(header.output) != (len(layers) == 2) or width % area or len(header.columns) not in (0, width):
            raise FormError("the message describes noise for other layers")
        octaves, centres = weight.new_tensor(header.columns or [(0, 0)]).expand(width, 2).T
        self.octaves, self.centres = octaves, centres * 2**octaves
        self.waves = [weight.new_tensor(cosines(side)) for side in header.grid]
        tilted = tilt_features((*header.grid, 1, 1))[2:]
        self.tilted = torch.stack([weight.new_tensor(feature).flatten().repeat(width // area) for feature in tilted])

    def rotated(self, rows: Tensor) -> Tensor:
        down, across = self.waves
        if len(down) * len(across) == 1:
            return rows
        return (down @ rows.reshape(-1, len(down), len(across)) @ across.T).reshape(rows.shape)

    def energies(self, features: Tensor) -> Tensor:
        return self.rotated(features - self.centres) ** 2


@dataclass(frozen=True)
class Noise:
    frame: Frame
    threshold: Tensor  # t
    weight: Tensor  # the deviation of each coordinate of a row of W
    bias: Tensor
    output: Sequence[Tensor]  # σ_V, σ_c and A; empty for a linear model

    @classmethod
    def of(cls, frame: Frame, threshold: Tensor, scales: Tensor, tilts: Tensor, output: Tensor) -> "Noise":
        """From numbers in the header's units."""
        weight = 2 ** (scales[0] / 16 + tilts @ frame.tilted / 4 - frame.octaves)
        steps = output.new_tensor([16, 16, 64][: len(output)])
        return cls(frame, threshold / 16, weight, 2 ** (scales[1] / 16), (2 ** (output / steps)).unbind())

    @classmethod
    def named_by(cls, header: Header, layers: Sequence[Layer]) -> "Noise":
        numbers = header.threshold, header.scales, header.tilts, header.output
        return cls.of(Frame(header, layers), *map(layers[0].weight.new_tensor, numbers))

    def variance(self, energies: Tensor) -> Tensor:
        """s², of the noise on each output of the first layer."""
        return energies @ self.weight**2 + self.bias**2

    def nats(self, layers: Sequence[Layer], reference: Sequence[Layer]) -> Tensor:
        """K. Sums that may cancel are padded by more than their rounding error."""
        (weight, bias), *last = [(w - w0, b - b0) for (w, b), (w0, b0) in zip(layers, reference, strict=True)]
        centres, size = self.frame.centres, weight.detach().abs()
        coordinates = self.frame.rotated(weight).abs() + ROUNDING * size.sum(1, keepdim=True)
        at_centre = (bias + weight @ centres).abs() + ROUNDING * (bias.detach().abs() + size @ centres.abs())
        moves = [coordinates / self.weight, at_centre / self.bias]
        moves += [move / deviation for layer in last for move, deviation in zip(layer, self.output[:2], strict=True)]
        return torch.stack([(move**2).sum() for move in moves]).sum() / 2

    def losses(
        self, first: Tensor, variance: Tensor, last: Layer, labels: Tensor, normal: Normal, tolerance: float
    ) -> Tensor:
        """One draw for each row of the first layer's outputs, from 0 to 1. Every doubt is a loss of 1."""
        sound = first.isfinite().all(1) & variance.isfinite()
        outputs, t = len(last.bias), self.threshold
        noisy_sides = min(outputs, 2)  # a single output f is the pair (0, f), and the 0 has no noise
        if self.output:
            sound &= variance < MOST_VARIANCE
            variance = variance.clamp(max=MOST_VARIANCE)
            output_weight, output_bias, reach = self.output
            stretch = (2 * (1 - variance[:, None])).rsqrt()
            hidden = torch.addcmul(first * stretch, variance[:, None].sqrt() * stretch, normal(first.shape)).erf()
            spread = (output_weight**2 * (hidden**2).sum(1, keepdim=True) + output_bias**2).sqrt()
            scores = torch.addmm(last.bias, hidden, last.weight.T)
            margin = margin_of(scores + spread * normal(scores.shape), labels) - tolerance
            from_outputs = noisy_sides * (first.shape[1] * output_weight**2 + output_bias**2)
            deviation = (reach**2 * 2 / math.pi * variance.asin() + from_outputs).sqrt()
            loss = 1 - ((margin / deviation + 1 / t) / (t + 1 / t)).clamp(0, 1) ** 2
        else:
            # The noise on the label's own score is integrated out, which leaves nothing to draw for one output.
            deviation = variance.sqrt()
            if outputs > 1:
                first = first + deviation[:, None] * normal(first.shape).scatter(1, labels[:, None], 0.0)
            loss = torch.special.ndtr(t * math.sqrt(noisy_sides) - (margin_of(first, labels) - tolerance) / deviation)
        return loss.where(sound & ~loss.isnan(), 1.0)


def margin_of(outputs: Tensor, labels: Tensor) -> Tensor:
    return margins(as_scores(outputs), labels).to(outputs)


def reach_of(weight: Tensor) -> Tensor:
    """The greatest distance between the rows of V of two classes."""
    rows = as_scores(weight.T).T
    return torch.cdist(rows, rows, compute_mode="donot_use_mm_for_euclid_dist").max()


def as_scores(outputs: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(outputs), outputs], dim=1) if outputs.shape[1] == 1 else outputs
