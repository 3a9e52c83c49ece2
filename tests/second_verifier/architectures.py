"""The networks of tests/golden/networks.py, described and run in plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.second_verifier.tensors import Architecture, Tensor

EPSILON = 1e-5  # PyTorch's, in BatchNorm and LayerNorm


def run_convolutional(weights, images):
    windows = sliding_window_view(images, (3, 3), axis=(2, 3))
    x = np.einsum("ncyxij,ocij->nyxo", windows, weights["0.weight"]) + weights["0.bias"]
    x = (x - weights["1.running_mean"]) / np.sqrt(weights["1.running_var"] + EPSILON)
    x = np.maximum(x * weights["1.weight"] + weights["1.bias"], 0)
    x = x.reshape(-1, 3, 2, 3, 2, 6).mean(axis=(2, 4)).transpose(0, 3, 1, 2)
    return x.reshape(-1, 54) @ weights["5.weight"].T + weights["5.bias"]


def run_linear(weights, rows):
    return rows @ weights["weight"].T + weights["bias"]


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


def builder(name):
    return tabular if name == "tabular" else lambda: FIXED[name]


FIXED = {
    "linear": Architecture(layer("", 10, 64), run_linear),
    "convolutional": Architecture(
        {
            **layer("0.", 6, 1, 3, 3),
            "1.weight": Tensor((6,), "normalisation"),
            "1.bias": Tensor((6,), "normalisation"),
            "1.running_mean": Tensor((6,), "normalisation", parameter=False),
            "1.running_var": Tensor((6,), "normalisation", parameter=False),
            "1.num_batches_tracked": Tensor((), "normalisation", parameter=False, floating=False),
            **layer("5.", 10, 54),
        },
        run_convolutional,
    ),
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
