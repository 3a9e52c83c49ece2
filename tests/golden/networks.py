"""The models of the golden certificates. Changing a name or a shape here orphans them."""

import numpy as np
import torch
from torch import nn

import adlcert


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(54, 10)
    )


def linear():
    return nn.Linear(64, 10)


class Menagerie(nn.Module):
    """Every kind of tensor that the format names. It reads pixels as integers, and gives the chance of an odd digit."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(17, 3)
        self.line = nn.Conv1d(3, 4, 4, stride=4)
        self.rnn = nn.RNN(4, 6, batch_first=True)
        self.norm = nn.LayerNorm(6)
        self.mix = nn.Linear(6, 6)
        self.again = self.mix
        self.Out = nn.Linear(6, 1)  # a capital sorts first
        self.température = nn.Parameter(torch.ones(()))
        self.nothing = nn.Parameter(torch.zeros(0, 3))
        self.register_buffer("order", torch.arange(3))
        self.register_buffer("ramp", torch.arange(6) / 4, persistent=False)
        self.shifts = [torch.full((6,), 0.5)]

    def forward(self, pixels):
        states, _ = self.rnn(self.line(self.embed(pixels).transpose(1, 2)).transpose(1, 2))
        hidden = self.norm(states.mean(1)) + self.ramp + self.shifts[0]
        return torch.sigmoid(self.température * self.Out(self.again(self.mix(hidden).tanh())))


def tabular(hidden=2, limit=1.0):
    """One argument shapes the tensors, and the other shows only in the scores."""
    return nn.Sequential(nn.Linear(8, hidden), nn.Hardtanh(-limit, limit), nn.Linear(hidden, 3))


def small(outputs=1):
    return nn.Sequential(nn.Linear(8, 12), nn.ReLU(), nn.Linear(12, outputs))


def with_erf():
    return nn.Sequential(nn.Linear(6, 5), adlcert.Erf(), nn.Linear(5, 3))


class Line:
    """An object with `predict`. On the golden inputs, its arithmetic is exact."""

    def __init__(self, weight):
        self.weight = weight.astype(float)

    def predict(self, inputs):
        outputs = inputs.reshape(len(inputs), -1) @ self.weight.T
        return outputs.argmax(1) if outputs.ndim > 1 else outputs


class Classifier(Line):
    def predict_proba(self, inputs):
        scores = inputs @ self.weight.T
        shares = 1 / (1 + scores.max(1, keepdims=True) - scores) ** 3
        return shares / np.sum(shares, 1, keepdims=True)


def flattened(images):
    return images.reshape(len(images), -1) * 16
