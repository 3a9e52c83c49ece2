"""What the bounds need from the sample, gathered in one pass: margins, and the sizes of the inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import Inputs, full_precision
from adlcert.certificate.sample import Sample
from adlcert.norms.layers import Affine
from adlcert.norms.spectral import upward
from adlcert.norms.tracing import only_input


@dataclass(frozen=True)
class SampleStatistics:
    """Sizes are means over the examples, so that a bound can be asked about a larger sample like this one."""

    margins: NDArray  # sorted, and lowered by the tolerance for rounding
    guessing_error: float
    mean_square: float  # ‖X‖²/n
    column_mean_square: float  # the same for the largest column of X
    largest_norm: float
    in_unit_cube: bool
    output_mean_square: float | None = None  # ‖X·W⁰ᵀ + b⁰‖²/n, for the first layer, if it was asked for

    @property
    def examples(self) -> int:
        return len(self.margins)

    def margin_loss(self, gammas: NDArray) -> NDArray:
        """The share of margins that are at most γ."""
        return np.searchsorted(self.margins, gammas, side="right") / self.examples

    @property
    def training_error(self) -> float:
        return float(self.margin_loss(np.zeros(1))[0])

    def ramp_loss(self, gammas: NDArray) -> NDArray:
        """The mean of min(1, max(0, 1 − margin/γ))."""
        totals = np.concatenate([[0], np.cumsum(self.margins.clip(min=0))])
        within = np.searchsorted(self.margins, gammas, side="right")
        return (within - totals[within] / gammas) / self.examples


def sample_statistics(
    scores: Callable[[Inputs], Tensor], sample: Sample, first_layer: Affine | None = None
) -> SampleStatistics:
    """`first_layer` is a dense layer that reads the input, if the size of its outputs is wanted."""
    found, columns, largest, low, high = [], np.zeros(1), 0.0, math.inf, -math.inf
    outputs = None if first_layer is None else _OutputSquares(first_layer)
    with full_precision():
        for inputs, labels in sample.batches():
            x = only_input(inputs).numpy(force=True).reshape(len(labels), -1)
            low, high = min(low, x.min()), max(high, x.max())
            x = x.astype(np.float64)
            columns = columns + np.einsum("nd,nd->d", x, x)
            largest = max(largest, np.einsum("nd,nd->n", x, x).max())
            if outputs:
                outputs.add(x)
            found.append(margins(scores(inputs), labels))
    return SampleStatistics(
        margins=np.sort(torch.cat(found).numpy()) - 2 * TOLERANCE,
        guessing_error=sample.guessing_error,
        mean_square=upward(columns.sum() / len(sample)),
        column_mean_square=upward(columns.max() / len(sample)),
        largest_norm=math.sqrt(largest),
        in_unit_cube=bool(low >= 0 and high <= 1),
        output_mean_square=outputs.total() / len(sample) if outputs else None,
    )


class _OutputSquares:
    """‖X·Wᵀ + b‖² over batches of X. For a wide layer, the inputs' second moments are the cheaper way to it."""

    def __init__(self, layer: Affine) -> None:
        bias = torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias
        self._matrix = np.column_stack([layer.weight.numpy(force=True), bias.numpy(force=True)]).astype(np.float64)
        self._wide = 2 * layer.outputs > layer.inputs
        self._sum = np.zeros([layer.inputs + 1] * 2 if self._wide else [])

    def add(self, x: NDArray) -> None:
        x = np.column_stack([x, np.ones(len(x))])
        self._sum += x.T @ x if self._wide else np.square(x @ self._matrix.T).sum()

    def total(self) -> float:
        return upward(abs(np.vdot(self._matrix @ self._sum, self._matrix) if self._wide else self._sum))
