"""Small networks of every kind, on data that is the same on every machine.

As a program, it prints each one's fingerprint: `python -m tests.replay.cases`.
"""

import json
from dataclasses import replace

import torch
from torch import nn

from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.generator import Stream, words
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.cost import cost
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import settle
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample

EXAMPLES = 96


def whole_numbers(below, *shape, seed=0):
    return torch.tensor((words(Stream.CODEBOOK, seed, torch.Size(shape).numel()) % below).tolist()).view(shape)


def as_sample(inputs, labels, classes=3):
    def take(rows):
        return {key: value[rows] for key, value in inputs.items()} if isinstance(inputs, dict) else inputs[rows]

    return Sample(take, labels, tuple(map(str, range(classes))))


def floats(*shape, classes=3):
    labels = whole_numbers(classes, EXAMPLES, seed=1)
    values = whole_numbers(100, EXAMPLES, *shape) + 70 * labels.view(-1, *[1] * len(shape))
    return as_sample(values / 255, labels, classes)


def texts():
    labels = whole_numbers(3, EXAMPLES, seed=1)
    tokens = whole_numbers(10, EXAMPLES, 7) + 5 * labels[:, None]
    mask = torch.arange(7) < 3 + whole_numbers(5, EXAMPLES, 1, seed=2)
    return as_sample({"tokens": tokens, "mask": mask}, labels)


def convolutional():
    """It meets every kernel, and its first bias has a gradient of zero."""
    return nn.Sequential(
        *[nn.Conv2d(2, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout2d(0.1)],
        *[nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.AvgPool2d(2)],
        *[nn.Conv2d(32, 8, 3, padding=1), nn.GELU(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32, 3)],
    )


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(20, 16), nn.Parameter(torch.zeros(1, 7, 16))
        self.body = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
        self.norm, self.head = nn.RMSNorm(16), nn.Linear(16, 3)

    def forward(self, tokens, mask):
        states = self.body(self.words(tokens) + self.places, src_key_padding_mask=~mask)
        weights = mask.float().softmax(1, dtype=torch.float32)
        return {"logits": self.head(self.norm((states.float() * weights[..., None]).sum(1)))}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.LSTM(4, 8, 2, batch_first=True, dropout=0.3, bidirectional=True)
        self.second, self.head = nn.GRU(16, 8, batch_first=True), nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.second(self.first(x)[0], torch.zeros(1, len(x), 8))[1][0]).sigmoid().squeeze()


def dense():
    return nn.Sequential(nn.Linear(6, 140), nn.ReLU(), nn.Linear(140, 130), nn.Tanh(), nn.Linear(130, 3))


# On so fine a grid, even these short runs would part after any difference the size of float32's rounding.
FINE = Recipe(epochs=6, fineness=12)
CASES = {
    "convolutional": (replace(FINE, part=12, move="shift", mirror=True), Network(convolutional()), floats(2, 8, 8)),
    "transformer": (replace(FINE, part=16), Network(Transformer()), texts()),
    "recurrent": (
        replace(FINE, move="warp", optimiser="adam", rate=0.05),
        Network(Recurrent(), True),
        floats(5, 4, classes=2),
    ),
    "dense": (replace(FINE, epochs=None, length=1 / 4), Network(dense()), floats(6)),
}


def work(recipe, module, seen):
    settings = settle(recipe, module, len(seen), False)
    return cost(Run(settings, Job(Network(module), builtin_reference(module), seen))).of(settings)


def trained(name, **options):
    recipe, architecture, seen = CASES[name]
    return replay(recipe, Job(architecture, builtin_reference(architecture.module), seen), **options)


def fingerprints(**options):
    return {name: of_tensors(trained(name, **options)) for name in CASES}


if __name__ == "__main__":
    print(json.dumps(fingerprints(), indent=2))
