"""A prefix-free code for chains of layers, so that an architecture found by trial and error can be paid for.

A network is built from its bits alone, and their number is its `--extra-bits`.
"""

import string

import torch
from torch import nn

from adlcert.certificate.bits import Bits, Reader, fixed, natural
from adlcert.certificate.builtin import filters

# Each kind: how many numbers follow it, and the layer for inputs of c channels or features.
STANDARD = {
    "conv": (4, lambda c, outputs, kernel, stride, padding: nn.Conv2d(c, outputs, kernel, stride, padding)),
    "dense": (1, nn.Linear),
    "max": (3, lambda c, kernel, stride, padding: nn.MaxPool2d(kernel, stride, padding)),
    "mean": (3, lambda c, kernel, stride, padding: nn.AvgPool2d(kernel, stride, padding)),
    "instance norm": (0, lambda c: nn.GroupNorm(c, c, affine=False)),
    "layer norm": (0, lambda c: nn.GroupNorm(1, c, affine=False)),
    "batch norm": (0, nn.BatchNorm2d),
    "flatten": (0, lambda c: nn.Flatten()),
    "relu": (0, lambda c: nn.ReLU()),
    "leaky relu": (0, lambda c: nn.LeakyReLU()),
    "gelu": (0, lambda c: nn.GELU()),
    "silu": (0, lambda c: nn.SiLU()),
    "tanh": (0, lambda c: nn.Tanh()),
    "sigmoid": (0, lambda c: nn.Sigmoid()),
}
# These were picked with the data in view, so a short code would hide that choice. Their names are spelled out.
SPELLED = {
    "morlet": (7, lambda c, *numbers: filters.Morlet(*numbers)),
    "sqrt": (0, lambda c: filters.Root()),
    "rms": (1, lambda c, digits: filters.RMS(digits)),
}
OTHER, END = len(STANDARD), len(STANDARD) + 1
LETTERS = " " + string.ascii_lowercase  # five bits each; a space ends a name


def describe(*layers: tuple) -> Bits:
    fields, spelled = [], []
    for kind, *numbers in layers:
        if kind in STANDARD:
            fields.append(fixed([*STANDARD].index(kind), 4))
        elif kind in spelled:
            fields += [fixed(OTHER, 4), natural(1 + spelled.index(kind))]
        else:
            fields += [fixed(OTHER, 4), natural(0), *(fixed(LETTERS.index(letter), 5) for letter in kind + " ")]
            spelled.append(kind)
        fields += [natural(number, 2) for number in numbers]
    return "".join(fields) + fixed(END, 4)


def build(description: Bits) -> nn.Module:
    reader, layers, passed, spelled = Reader(description), [], torch.zeros(2, 1, 28, 28), []
    while (kind := reader.fixed(4)) != END:
        count, make = SPELLED[_name(reader, spelled)] if kind == OTHER else [*STANDARD.values()][kind]
        layers.append(make(passed.shape[1], *(reader.natural(2**16, 2) for _ in range(count))))
        passed = layers[-1].eval()(passed)
    reader.finish()
    return nn.Sequential(*layers).train()


def _name(reader: Reader, spelled: list[str]) -> str:
    if earlier := reader.natural(len(spelled)):
        return spelled[earlier - 1]
    spelled.append("".join(iter(lambda: LETTERS[reader.fixed(5)], " ")))
    return spelled[-1]
