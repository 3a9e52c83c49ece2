"""What each golden certificate is checked against. All of it is exact, so it is the same on every machine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

from tests.golden import networks

FOLDER = Path(__file__).parent
PIXELS, DIGITS = (array.astype(np.int64) for array in load_digits(return_X_y=True))
ROWS = (PIXELS / 16).astype(np.float32)
IMAGES = ROWS.reshape(-1, 1, 8, 8)
BYTES = PIXELS.astype(np.uint8).reshape(-1, 8, 8)
TABLE = FOLDER / "format2" / "table.csv"
REPEATED = np.r_[:800, :6]  # so that a replay holds out some inputs that it has also seen


def perceptron(rows):
    """Weights for `networks.linear`, trained in integers."""
    weight, total = np.zeros((2, 10, 64), np.int64)
    for pixels, digit in zip(PIXELS[rows], DIGITS[rows], strict=True):
        guess = np.argmax(weight @ pixels)
        weight[digit] += pixels
        weight[guess] -= pixels
        total += weight
    return {"weight": (total / 2**15).astype(np.float32), "bias": np.zeros(10, np.float32)}


def snapshot():
    """Untrained weights for `networks.convolutional`, with all that `adlcert.snapshot` keeps."""
    weights = {name: tensor.numpy() for name, tensor in networks.convolutional().state_dict().items()}
    for key, name in enumerate(["0.weight", "0.bias", "5.weight", "5.bias"]):
        words = np.random.Philox(key=key).random_raw(weights[name].shape)
        weights[name] = ((words >> 56) / 512 - 0.25).astype(np.float32)
    return weights


@dataclass(frozen=True)
class Case:
    name: str
    model: Callable
    inputs: np.ndarray | Path
    labels: np.ndarray | None
    reference: str | dict | None = None
    weights: dict | None = None
    unlabeled: np.ndarray | None = None
    preprocess: Callable | None = None
    authors: dict = field(default_factory=dict)  # options that a verifier does not repeat

    @property
    def path(self):
        return FOLDER / f"{self.name}.json"

    @property
    def format(self):
        return 2 if self.name.startswith("format2/") else 1

    @property
    def kind(self):
        if "held" in self.authors:
            return "replay"
        return self.authors.get("method", "decoded" if self.unlabeled is None else "disagreement")

    def arguments(self):
        """For `certify`, `train` and `verify`."""
        given = {"reference": self.reference, "weights": self.weights, "unlabeled": self.unlabeled}
        given |= {key: as_torch(value) for key, value in given.items() if isinstance(value, dict)}
        data = self.inputs if self.labels is None else (self.inputs, self.labels)
        return {"model": self.model, "data": data, "preprocess": self.preprocess, "progress": False, **given}


def as_torch(weights):
    return {name: torch.from_numpy(values) for name, values in weights.items()}


FITTED, PRETRAINED = perceptron(slice(1200)), perceptron(slice(600, None))
ESTIMATOR, TRAINING = {"method": "estimator"}, {"held": 0.45, "epochs": 5}
READING = {"label": "digit", "classes": "seven,zero,four", "model_arguments": {"hidden": 4, "limit": 20.0}}
CASES = {
    case.name: case
    for case in [
        Case("searched", networks.convolutional, IMAGES, DIGITS, "builtin"),
        Case("unlabeled", networks.linear, ROWS[:1200], DIGITS[:1200], None, FITTED, ROWS[1200:]),
        Case("one_bit", networks.linear, ROWS[:600], DIGITS[:600], PRETRAINED),
        Case("grids", networks.convolutional, IMAGES[:400], DIGITS[:400]),
        Case("anchors", networks.Menagerie, PIXELS[:400], DIGITS[:400] % 2, "builtin"),
        Case("no_path", networks.Menagerie, PIXELS[:400], DIGITS[:400] % 2),
        Case("snapshot", networks.convolutional, IMAGES, DIGITS, snapshot()),
        Case("estimator", networks.linear, ROWS, DIGITS, None, FITTED, authors=ESTIMATOR),
        Case("format2/constants", networks.Menagerie, PIXELS[:400], DIGITS[:400] % 2, "builtin"),
        Case(
            "format2/unchanged", networks.linear, BYTES[:600], DIGITS[:600], PRETRAINED, preprocess=networks.flattened
        ),
        Case("format2/disagreement", networks.linear, ROWS[:1200], DIGITS[:1200], None, FITTED, ROWS[1200:]),
        Case("format2/estimator", networks.linear, ROWS, DIGITS, None, FITTED, authors=ESTIMATOR),
        Case("format2/reading", networks.tabular, TABLE, None, authors=READING),
        Case("format2/replay", networks.convolutional, IMAGES[REPEATED], DIGITS[REPEATED], authors=TRAINING),
    ]
}
DECODED = {name: case for name, case in CASES.items() if case.kind in ("decoded", "disagreement")}
