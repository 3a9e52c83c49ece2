"""Every command on a GPU, or on a pretend one where the machine has none."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

import adlcert
from tests.common import blobs, digits, mlp, quickly, trained, trained_mlp
from tests.golden.cases import CASES
from tests.gpu.pretend import Pretend

X, Y = blobs(200)
BRIEF = {"effort": "quick", "epochs": 2, "rate": 0.03}


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(144, 10)
    )


def one_output():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 1))


class MakesACpuTensor(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)

    def forward(self, x):
        return super().forward(x + torch.zeros(6))


@pytest.mark.parametrize("name", CASES if torch.cuda.is_available() else ["format2/constants"])
def test_a_certificate_from_a_cpu_verifies_on_the_gpu(gpu, name):
    assert adlcert.verify(CASES[name].path, **CASES[name].arguments(), device="cuda").verified


TRAININGS = {
    "built in": lambda: (None, (X, Y), {}),
    "images": lambda: (convolutional, [part[:120] for part in digits()], {"dials": {"move": "warp", "mirror": True}}),
    "regression": lambda: (one_output, (X, X[:, 0] + Y), {"metrics": "mae", "test": (-X, Y - X[:, 0])}),
    "threshold": lambda: (one_output, (X, Y.sign()), {"metrics": "sensitivity,auc", "min_sensitivity": 0.2}),
    "groups": lambda: (mlp, (X, Y), {"metrics": "recall,log-loss", "group": np.arange(200) // 2}),
    "head": lambda: (mlp, (X, Y), {"reference": mlp().state_dict(), "pretrained": True, "dials": {"moving": "head"}}),
}


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_on_the_gpu_is_replayed_on_the_cpu(gpu, name):
    torch.manual_seed(0)
    model, data, options = TRAININGS[name]()
    made = adlcert.train(model, tuple(data), device="cuda", **BRIEF, **options)
    given = {key: options[key] for key in options.keys() & {"reference", "group"}}
    assert adlcert.verify(made, model, tuple(data), device="cpu", **given).verified
    assert (adlcert.predict(made, data[0], device="cuda") == adlcert.predict(made, data[0], device="cpu")).mean() > 0.9


def test_a_search_on_the_gpu_verifies_on_the_cpu(gpu):
    made = quickly(lambda: nn.Linear(6, 3), (X, Y), device="cuda")
    assert adlcert.verify(made, lambda: nn.Linear(6, 3), (X, Y), device="cpu").bound < 0.5


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_holdout_and_extend_verify_on_the_other_device(gpu, first, second):
    model, test = trained_mlp(), blobs(200, seed=1)
    held = adlcert.holdout(model, test, metrics="error,log-loss", device=first)
    assert adlcert.verify(held, model, test, device=second).bound < 0.2
    assert len(adlcert.predict(held, X, device=first)) == len(X)
    others = {"unlabeled": blobs(200, seed=2)[0], "other": trained(mlp(), X, Y)}
    carried = adlcert.extend(held, model, test, device=first, **others)
    assert adlcert.verify(carried, model, test, device=second, **others).verified


def test_a_model_that_needs_the_cpu_gets_it_unless_a_gpu_is_demanded(gpu, capsys):
    made = adlcert.train(MakesACpuTensor, (X, Y), **BRIEF)
    assert "Using the CPU" in capsys.readouterr().err
    assert adlcert.verify(made, MakesACpuTensor, (X, Y)).verified
    held = adlcert.holdout(made.model, test := blobs(200, seed=1))
    assert adlcert.extend(held, made.model, test, unlabeled=blobs(200, seed=2)[0], other=made.model).bound < 1
    assert (adlcert.predict(made, X) == adlcert.predict(held, X)).all()
    with pytest.raises(adlcert.InputError, match="use --device cpu"):
        adlcert.verify(made, MakesACpuTensor, (X, Y), device="cuda")


def penalty_gradient(device):
    model = adlcert.initialise(nn.Sequential(nn.Linear(6, 5), adlcert.Erf(), nn.Linear(5, 3))).to(device)
    loss = adlcert.penalty(model, len(X), reference="builtin")(X.to(device), Y.to(device))
    assert loss.device.type == device
    loss.backward()
    return model[0].weight.grad.cpu()


def test_the_penalty_works_where_there_is_no_float64():
    with nullcontext() if torch.backends.mps.is_available() else Pretend("mps"):
        found = penalty_gradient("mps")
    torch.testing.assert_close(found, penalty_gradient("cpu"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_penalty_works_on_a_gpu():
    assert penalty_gradient("cuda").abs().sum() > 0
