"""Fitted scikit-learn classifiers as modules that make the same predictions."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from adlcert.certificate.network import Network, full_precision
from adlcert.errors import InputError
from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import Array
from adlcert.inputs.data.labels import as_labels

_ACTIVATIONS = {"identity": nn.Identity, "logistic": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}


class Standardise(nn.Module):
    """(x − mean) / deviation, as x·exp(log_gain) + shift.

    The deviations of raw columns span orders of magnitude. In this form zero means "unchanged", and the same noise
    does the same harm in every column, so one scale describes each tensor in few bits.
    """

    def __init__(self, mean: Any, deviation: Any) -> None:
        super().__init__()
        self.log_gain = _parameter(-np.log(deviation))
        self.shift = _parameter(-mean / deviation)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.log_gain.exp() + self.shift


@dataclass(frozen=True)
class OwnPredict:
    """The estimator's own `predict`, which a subclass may have changed."""

    estimator: Any

    def predict(self, inputs: Tensor) -> Any:
        table = inputs.double().numpy()
        if (names := getattr(self.estimator, "feature_names_in_", None)) is not None and "pandas" in sys.modules:
            table = sys.modules["pandas"].DataFrame(table, columns=names)
        with users_code("The model's `predict`"), warnings.catch_warnings(action="ignore"):
            return self.estimator.predict(table)


class Converted(nn.Sequential):
    """A converted model's layers, with a `predict` that takes the table as the estimator did."""

    def __init__(self, layers: Iterable[nn.Module], classes: Sequence[str], columns: Sequence[str] | None) -> None:
        super().__init__(*layers)
        self.takes_raw_bytes, self.classes_, self.columns = True, as_labels(classes), columns
        self.eval()

    def __getitem__(self, place: Any) -> Any:
        return nn.Sequential(*self)[place]

    def predict_proba(self, table: Any) -> Array:
        if self.columns and hasattr(table, "iloc"):
            table = table.rename(columns=lambda name: str(name).strip())[list(self.columns)]
        inputs = np.array(table.toarray() if hasattr(table, "toarray") else table, np.float32)
        if not np.isfinite(inputs).all():
            raise InputError("The table holds gaps or infinities, which this model does not take.")
        with full_precision():
            return Network(self).scores(torch.from_numpy(inputs)).double().softmax(1).numpy()

    def predict(self, table: Any) -> Array:
        return self.classes_[self.predict_proba(table).argmax(1)]


def convert(estimator: Any) -> tuple[nn.Module, tuple[str, ...], tuple[str, ...] | None]:
    """The module, its classes, and the names of its columns if it was fitted on a DataFrame."""
    *scalers, classifier = steps = _steps(estimator)
    for step in steps:
        allowed = LogisticRegression | MLPClassifier if step is classifier else StandardScaler
        if not isinstance(step, allowed):
            raise InputError(
                f"Cannot convert scikit-learn's {type(step).__name__}. Supported are MLPClassifier and "
                "LogisticRegression, alone or in a Pipeline after StandardScaler. `holdout` certifies any model, "
                "on a test set. Do not apply a fitted step to the data instead: what it learned would go unpaid, and "
                "the bound could be too low."
            )
        if not hasattr(step, "n_features_in_"):
            raise InputError(f"The {type(step).__name__} is not fitted. Call `fit` first.")
    module: Any = nn.Sequential(*map(_standardise, scalers), *_layers(classifier))
    module.takes_raw_bytes = True  # scikit-learn never divides by 255
    features = getattr(steps[0], "feature_names_in_", None)
    names = None if features is None else tuple(name.strip() for name in features)
    return module.eval(), tuple(map(str, classifier.classes_)), names


def _steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps if step not in (None, "passthrough") for inner in _steps(step)]


def _standardise(scaler: Any) -> Standardise:
    width = scaler.n_features_in_
    return Standardise(
        scaler.mean_ if scaler.with_mean else np.zeros(width), scaler.scale_ if scaler.with_std else np.ones(width)
    )


def _layers(classifier: Any) -> list[nn.Module]:
    """They end in logits; for two classes there is one."""
    if isinstance(classifier, LogisticRegression):
        weight = classifier.coef_
        return [_linear(weight.toarray() if hasattr(weight, "toarray") else weight, classifier.intercept_)]
    if classifier.out_activation_ == "logistic" and classifier.n_outputs_ > 1:
        raise InputError("The MLPClassifier was fitted to several labels an example. `holdout` certifies it.")
    layers: list[nn.Module] = []
    for weight, bias in zip(classifier.coefs_, classifier.intercepts_, strict=True):
        layers += [_linear(weight.T, bias), _ACTIVATIONS[classifier.activation]()]
    return layers[:-1]


def _linear(weight: Any, bias: Any) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")  # draws no random numbers
    layer.weight, layer.bias = _parameter(weight), _parameter(np.broadcast_to(bias, len(weight)))
    return layer


def _parameter(values: Any) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.array(values, np.float32, order="C")))
