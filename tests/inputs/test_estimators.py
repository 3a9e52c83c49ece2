import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adlcert.certificate.state import tensors
from adlcert.inputs.checkpoints.matching import read_checkpoint
from adlcert.inputs.models.architecture import read_architecture
from tests.inputs.common import GREY, LABELS, everything, read, refused

WINE, KINDS = load_wine(return_X_y=True, as_frame=True)
NAMES = np.array(["red", "amber", "white"])[KINDS]


def fitted(estimator, inputs=WINE, labels=NAMES):
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(inputs, labels)


def perceptron(activation):
    return MLPClassifier((6, 5), activation, max_iter=15, learning_rate_init=0.02, random_state=0)


@pytest.mark.parametrize("labels", [NAMES, KINDS == 1, 5 * KINDS + 3], ids=["names", "two", "numbers"])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(max_iter=20, fit_intercept=False),
        make_pipeline(StandardScaler(with_mean=False), "passthrough", LogisticRegression()),
        *(make_pipeline(StandardScaler(), perceptron(name)) for name in ("relu", "tanh", "logistic", "identity")),
    ],
)
def test_a_converted_model_predicts_as_the_original(estimator, labels):
    network, sample = read(fitted(estimator, labels=labels), (WINE, labels))
    scores = network.scores(everything(sample)).detach()
    np.testing.assert_allclose(scores.softmax(1), estimator.predict_proba(WINE), atol=1e-4)
    assert np.array_equal(estimator.classes_[scores.argmax(1)], estimator.predict(WINE))
    assert np.array_equal(estimator.classes_[sample.labels], labels)


def test_the_scaler_is_state_that_a_certificate_must_describe():
    pipeline = fitted(make_pipeline(StandardScaler(), LogisticRegression()))
    network, sample = read(pipeline, (WINE, NAMES))
    inputs = everything(sample)
    assert torch.equal(inputs, torch.tensor(WINE.to_numpy(), dtype=torch.float32))
    assert list(read_checkpoint(pipeline, network.module)) == ["0.log_gain", "0.shift", "1.bias", "1.weight"]
    zeros = {name: torch.zeros_like(tensor) for name, tensor in tensors(network.module).items()}
    assert torch.equal(network.with_weights(zeros).module[0](inputs), inputs)


def test_columns_are_found_by_the_names_that_the_model_was_fitted_on():
    frame = WINE.assign(kind=NAMES)
    _, sample = read(fitted(LogisticRegression(max_iter=5)), frame[frame.columns[::-1]])
    assert torch.equal(everything(sample), torch.tensor(WINE.to_numpy(), dtype=torch.float32))


def test_bytes_are_not_scaled_for_a_model_fitted_on_bytes():
    pixels = GREY.reshape(12, -1)
    _, sample = read(fitted(LogisticRegression(), pixels, LABELS), (pixels, LABELS))
    assert torch.equal(everything(sample), torch.from_numpy(pixels).float())


def test_what_cannot_be_converted_is_refused():
    with refused("PCA.*unpaid"):
        read_architecture(fitted(make_pipeline(PCA(2), LogisticRegression())))
    with refused("not fitted"):
        read_architecture(LogisticRegression())
    with refused("several labels"):
        read_architecture(fitted(perceptron("relu"), labels=np.eye(3)[KINDS]))
