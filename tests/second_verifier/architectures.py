"""The networks of tests/golden/networks.py, described and run in plain NumPy."""

import numpy as np
from scipy.special import erf

from tests.second_verifier.layers import (
    EPSILON,
    Layer,
    Sequence,
    average_pooling,
    batch_norm,
    convolution,
    dense,
    flattening,
    relu,
)
from tests.second_verifier.tensors import Architecture, Tensor


def run_menagerie(weights, pixels):
    windows = weights["embed.weight"][pixels].reshape(-1, 16, 4, 3)
    states = [np.zeros((len(pixels), 6), np.float32)]
    for x in np.einsum("ntkc,ock->tno", windows, weights["line.weight"]) + weights["line.bias"]:
        fresh = x @ weights["rnn.weight_ih_l0"].T + weights["rnn.bias_ih_l0"]
        states.append(np.tanh(fresh + states[-1] @ weights["rnn.weight_hh_l0"].T + weights["rnn.bias_hh_l0"]))
    x = np.mean(states[1:], axis=0)
    x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + EPSILON)
    x = x * weights["norm.weight"] + weights["norm.bias"] + weights["ramp"] + weights["shifts.0"]
    x = np.tanh(x @ weights["again.weight"].T + weights["again.bias"])
    x = x @ weights["again.weight"].T + weights["again.bias"]
    return 1 / (1 + np.exp(-weights["température"] * (x @ weights["Out.weight"].T + weights["Out.bias"])))


def layer(name, *shape):
    return {f"{name}weight": Tensor(shape), f"{name}bias": Tensor(shape[:1])}


def tabular(hidden=2, limit=1.0):
    def run(weights, rows):
        x = rows @ weights["0.weight"].T + weights["0.bias"]
        return x.clip(-limit, limit) @ weights["2.weight"].T + weights["2.bias"]

    return Architecture(layer("0.", hidden, 8) | layer("2.", 3, hidden), run)


def small(outputs=1):
    return Sequence(dense("0.", 8, 12), relu, dense("2.", 12, outputs))


def builder(name):
    return {"tabular": tabular, "small": small}.get(name, lambda: FIXED[name])


FIXED = {
    "linear": Sequence(dense("", 64, 10)),
    "convolutional": Sequence(
        convolution("0.", 1, 6), batch_norm("1.", 6), relu, average_pooling, flattening, dense("5.", 54, 10)
    ),
    "with_erf": Sequence(dense("0.", 6, 5), Layer(lambda w, x, run: (erf(x / 2**0.5), None)), dense("2.", 5, 3)),
    "Menagerie": Architecture(
        {
            "embed.weight": Tensor((17, 3), "embedding"),
            **layer("line.", 4, 3, 4),
            "rnn.weight_ih_l0": Tensor((6, 4), "recurrent", hidden_size=6),
            "rnn.weight_hh_l0": Tensor((6, 6), "recurrent", hidden_size=6),
            "rnn.bias_ih_l0": Tensor((6,), "recurrent", hidden_size=6),
            "rnn.bias_hh_l0": Tensor((6,), "recurrent", hidden_size=6),
            "norm.weight": Tensor((6,), "normalisation"),
            "norm.bias": Tensor((6,), "normalisation"),
            **layer("again.", 6, 6),
            **layer("Out.", 1, 6),
            "température": Tensor(()),
            "nothing": Tensor((0, 3)),
            "order": Tensor((3,), parameter=False, floating=False, built=np.arange(3)),
            "ramp": Tensor((6,), parameter=False, built=np.arange(6) / 4, saved=False),
            "shifts.0": Tensor((6,), parameter=False, built=np.full(6, 0.5), saved=False),
        },
        run_menagerie,
        squashed=True,
    ),
}
