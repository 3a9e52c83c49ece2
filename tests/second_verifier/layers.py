"""A few of PyTorch's layers, each giving its output and the function that takes a gradient back through it.

`run` is None in eval mode, and otherwise the replay's pass over one part of a batch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.second_verifier.tensors import Architecture, Tensor

EPSILON = 1e-5  # PyTorch's, in BatchNorm and LayerNorm
NOT_CHANNELS = 0, 2, 3


@dataclass
class Layer:
    apply: Callable  # (weights, x, run) to (y, back)
    tensors: dict = field(default_factory=dict)


class Sequence(Architecture):
    def __init__(self, *layers):
        self.layers, self.whole = layers, chain(*layers)
        super().__init__(self.whole.tensors, lambda weights, x: self.whole.apply(weights, x, None)[0])


def chain(*layers, skip=False):
    def apply(w, x, run):
        y, backs = x, []
        for layer in layers:
            y, back = layer.apply(w, y, run)
            backs.append(back)

        def all_back(dy):
            dx = dy
            for back in reversed(backs):
                dx = back(dx)
            return dx + dy if skip else dx

        return x + y if skip else y, all_back

    return Layer(apply, {name: tensor for layer in layers for name, tensor in layer.tensors.items()})


def dense(name, inputs, outputs):
    def apply(w, x, run):
        def back(dy):
            run.gradients[name + "weight"] += dy.T @ x
            run.gradients[name + "bias"] += dy.sum(0)
            return dy @ w[name + "weight"]

        return x @ w[name + "weight"].T + w[name + "bias"], back

    return Layer(apply, {name + "weight": Tensor((outputs, inputs)), name + "bias": Tensor((outputs,))})


def convolution(name, inputs, outputs, padding=0, bias=True):
    def windows(x, margin):
        return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)]), (3, 3), (2, 3))

    def apply(w, x, run):
        kernels, patches = w[name + "weight"], windows(x, padding)

        def back(dy):
            run.gradients[name + "weight"] += np.tensordot(dy, patches, [NOT_CHANNELS, NOT_CHANNELS])
            if bias:
                run.gradients[name + "bias"] += dy.sum(NOT_CHANNELS)
            return np.einsum("noyxij,ocij->ncyx", windows(dy, 2 - padding), kernels[..., ::-1, ::-1], optimize=True)

        y = np.einsum("ncyxij,ocij->noyx", patches, kernels, optimize=True)
        return y + w[name + "bias"][:, None, None] if bias else y, back

    own = {name + "bias": Tensor((outputs,))} if bias else {}
    return Layer(apply, own | {name + "weight": Tensor((outputs, inputs, 3, 3))})


def batch_norm(name, channels):
    def apply(w, x, run):
        gain, bias, mean, variance = (w[name + key][:, None, None] for key in keys)
        if run:
            mean, variance = x.mean(NOT_CHANNELS, keepdims=True), x.var(NOT_CHANNELS, keepdims=True)
            run.statistics[name].append((mean.ravel(), x.var(NOT_CHANNELS, ddof=1)))
        z = (x - mean) / np.sqrt(variance + EPSILON)

        def back(dy):
            run.gradients[name + "weight"] += (dy * z).sum(NOT_CHANNELS)
            run.gradients[name + "bias"] += dy.sum(NOT_CHANNELS)
            dz = dy - dy.mean(NOT_CHANNELS, keepdims=True) - z * (dy * z).mean(NOT_CHANNELS, keepdims=True)
            return dz * gain / np.sqrt(variance + EPSILON)

        return z * gain + bias, back

    keys = "weight", "bias", "running_mean", "running_var"
    own = {name + key: Tensor((channels,), "normalisation", parameter="running" not in key) for key in keys}
    return Layer(apply, own | {name + "num_batches_tracked": Tensor((), "normalisation", False, floating=False)})


def dropout(p):
    def apply(w, x, run):
        numbers = run and run.dropout_numbers(x.size)
        kept = 1 if numbers is None else (numbers >= math.floor(2**16 * p)).reshape(x.shape) / (1 - p)
        return x * kept, lambda dy: dy * kept

    return Layer(apply)


@Layer
def relu(w, x, run):
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


@Layer
def tanh(w, x, run):
    return np.tanh(x), lambda dy: dy * (1 - np.tanh(x) ** 2)


@Layer
def flattening(w, x, run):
    return x.reshape(len(x), -1), lambda dy: dy.reshape(x.shape)


def squares(x):
    """Each 2×2 square along a last axis. The sides must be even."""
    return sliding_window_view(x, (2, 2), (2, 3))[:, :, ::2, ::2].reshape(*x[:, :, ::2, ::2].shape, 4)


@Layer
def average_pooling(w, x, run):
    return squares(x).mean(-1), lambda dy: np.kron(dy, np.full((2, 2), 1 / 4))


@Layer
def max_pooling(w, x, run):
    def back(dy):
        first = squares(x).argmax(-1)
        return sum(np.kron(dy * (first == n), np.eye(4)[n].reshape(2, 2)) for n in range(4))

    return squares(x).max(-1), back
