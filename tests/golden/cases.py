"""What each golden certificate is checked against. All of it is exact, so it is the same on every machine."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
VISITS = FOLDER / "format2" / "visits.csv"
INK = (PIXELS.reshape(-1, 8, 8).sum(1) / 32 - 1).astype(np.float32)  # in each column of a digit
LEFT = PIXELS.reshape(-1, 8, 8)[:, :4, :4].sum((1, 2)) * 2.5 + 100  # a quantity that the columns tell in part
TRAITS = np.column_stack([DIGITS % 2, DIGITS > 4, LEFT > 300]).astype(np.int64)
CORNERS = np.arange(1000) % 3
POINTS = ((np.random.Philox(key=9).random_raw((1000, 6)) >> 52) / 4096 - 0.5 + 2 * np.eye(3, 6)[CORNERS]).astype("f")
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
    model: object
    inputs: np.ndarray | Path
    labels: np.ndarray | None
    reference: str | dict | None = None
    weights: dict | None = None
    unlabeled: np.ndarray | None = None
    preprocess: Callable | None = None
    authors: dict = field(default_factory=dict)  # options that a verifier does not repeat
    predictions: np.ndarray | None = None
    other: object = None
    group: list | None = None
    command: str = "certify"
    extends: str | None = None

    @property
    def path(self):
        return FOLDER / f"{self.name}.json"

    @property
    def format(self):
        return 2 if self.name.startswith("format2/") else 1

    @property
    def kind(self):
        if self.unlabeled is not None:
            return "disagreement"
        return {"train": "replay", "holdout": "holdout"}.get(self.command, self.authors.get("method", "decoded"))

    def arguments(self):
        """For its command, and for `verify`."""
        given = {"reference": self.reference, "weights": self.weights, "unlabeled": self.unlabeled}
        given |= {key: as_torch(value) for key, value in given.items() if isinstance(value, dict)}
        given |= {"predictions": self.predictions, "other": self.other, "group": self.group}
        given = {key: value for key, value in given.items() if value is not None}
        data = self.inputs if self.labels is None else (self.inputs, self.labels)
        return {"model": self.model, "data": data, "preprocess": self.preprocess, "progress": False, **given}


def trained(name, model, inputs, labels=None, **authors):
    return Case(f"format2/{name}", model, inputs, labels, authors=authors, command="train")


def held_out(name, model, inputs, labels, *, weights=None, predictions=None, group=None, **authors):
    given = {"weights": weights, "predictions": predictions, "group": group}
    return Case(f"format2/{name}", model, inputs, labels, authors=authors, command="holdout", **given)


def extended(name, case, unlabeled, other):
    options = {"unlabeled": unlabeled, "other": other, "authors": {}, "command": "extend", "extends": case.name}
    return replace(case, name=f"format2/{name}", **options)


def as_torch(weights):
    return {name: torch.from_numpy(values) for name, values in weights.items()}


FITTED, PRETRAINED = perceptron(slice(1200)), perceptron(slice(600, None))
ESTIMATOR = {"method": "estimator"}
READING = {"label": "digit", "classes": "seven,zero,four", "model_arguments": {"hidden": 4, "limit": 20.0}}
ERF = {"0.weight": 2 * np.eye(5, 6) - np.eye(3, 6).sum(0) / 2, "0.bias": np.full(5, -0.25), "2.weight": np.eye(3, 5)}
ERF = {name: values.astype(np.float32) for name, values in (ERF | {"2.bias": np.zeros(3)}).items()}
SHIFTS = {"width": 4, "move": "shift", "rate": 0.05}
BY_PATIENT = {"label": "outcome", "group": "patient", "drop": "nurse", "dials": {"width": 8}, "rate": 0.1}
BY_CLASS = "error,recall,precision,balanced-error"
DIGIT = networks.Classifier(PRETRAINED["weight"])
IS_EIGHT = networks.Classifier(PRETRAINED["weight"][[1, 8]])
SOME = np.flatnonzero(np.isin(DIGITS[:600], [1, 8]))
REPLAY = trained("replay", networks.convolutional, IMAGES[REPEATED], DIGITS[REPEATED], held=0.45, epochs=5)
REGRESSION = trained("regression", networks.small, INK[:400], LEFT[:400], metrics="rmse,mae,beyond-62.5", epochs=12)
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
        Case("format2/erf", networks.with_erf, POINTS, CORNERS, None, ERF, authors=ESTIMATOR),
        Case("format2/reading", networks.tabular, TABLE, None, authors=READING),
        REPLAY,
        REGRESSION,
        trained("builtin", None, IMAGES[:300], DIGITS[:300], metrics="top-3-error", epochs=4, dials=SHIFTS),
        trained("groups", None, VISITS, metrics=f"{BY_CLASS},log-loss", epochs=6, **BY_PATIENT),
        trained("labels", None, INK[:300], TRAITS[:300], metrics="hamming", epochs=8, rate=0.1, dials={"width": 6}),
        trained("threshold", networks.small, INK[:600], TRAITS[:600, 2], epochs=4, min_sensitivity=0.6, positive=0),
        held_out("predictions", None, ROWS[:200], DIGITS[:200], predictions=DIGIT.predict(ROWS[:200])),
        held_out("object", IS_EIGHT, ROWS[SOME], DIGITS[SOME] // 8, metrics="auc,log-loss,error", cap=2.5),
        held_out("network", networks.linear, ROWS[:200], DIGITS[:200], weights=PRETRAINED, metrics="top-2-error"),
        extended("extended", REPLAY, IMAGES[1400:], networks.Line(FITTED["weight"])),
        extended(
            "extended_regression", REGRESSION, INK[1400:], networks.Line(np.array([-128, 32, 48, 40, 0, 0, 0, -128]))
        ),
    ]
}
DECODED = {name: case for name, case in CASES.items() if case.command == "certify" and case.kind != "estimator"}
