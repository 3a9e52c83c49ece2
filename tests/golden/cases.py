"""What each golden certificate is checked against. All of it is exact, so it is the same on every machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

from tests.golden import networks

FOLDER = Path(__file__).parent
PIXELS, DIGITS = (array.astype(np.int64) for array in load_digits(return_X_y=True))
ROWS = (PIXELS / 16).astype(np.float32)
IMAGES = ROWS.reshape(-1, 1, 8, 8)


def perceptron(rows):
    """Weights for `networks.linear`, trained in integers."""
    weight, total = np.zeros((2, 10, 64), np.int64)
    for pixels, digit in zip(PIXELS[rows], DIGITS[rows], strict=True):
        guess = np.argmax(weight @ pixels)
        weight[digit] += pixels
        weight[guess] -= pixels
        total += weight
    return {"weight": (total / 2**15).astype(np.float32), "bias": np.zeros(10, np.float32)}


@dataclass(frozen=True)
class Case:
    name: str
    model: Callable
    inputs: np.ndarray
    labels: np.ndarray
    reference: str | dict | None = None
    weights: dict | None = None
    unlabeled: np.ndarray | None = None

    @property
    def path(self):
        return FOLDER / f"{self.name}.json"

    def arguments(self):
        """For `certify` and `verify`."""
        given = {"reference": self.reference, "weights": self.weights, "unlabeled": self.unlabeled}
        given |= {key: as_torch(value) for key, value in given.items() if isinstance(value, dict)}
        return {"model": self.model, "data": (self.inputs, self.labels), "progress": False, **given}


def as_torch(weights):
    return {name: torch.from_numpy(values) for name, values in weights.items()}


CASES = {
    case.name: case
    for case in [
        Case("searched", networks.convolutional, IMAGES, DIGITS, "builtin"),
        Case("unlabeled", networks.linear, ROWS[:1200], DIGITS[:1200], None, perceptron(slice(1200)), ROWS[1200:]),
        Case("one_bit", networks.linear, ROWS[:600], DIGITS[:600], perceptron(slice(600, None))),
        Case("grids", networks.convolutional, IMAGES[:400], DIGITS[:400]),
        Case("anchors", networks.Menagerie, PIXELS[:400], DIGITS[:400] % 2, "builtin"),
        Case("no_path", networks.Menagerie, PIXELS[:400], DIGITS[:400] % 2),
    ]
}
