"""A prefix-free code for chains of standard layers, so that an architecture found by trial and error can be paid for.

A network is built from its bits alone, and their number is its `--extra-bits`.
"""

import torch
from torch import nn

from adlcert.certificate.bits import Bits, Reader, fixed, natural

# Each kind: how many numbers follow it, and the layer for inputs of c channels or features.
KINDS = {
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
    "softplus": (0, lambda c: nn.Softplus()),
}
END = len(KINDS)


def describe(*layers: tuple) -> Bits:
    fields = [fixed([*KINDS].index(kind), 4) + "".join(natural(n, 2) for n in numbers) for kind, *numbers in layers]
    return "".join(fields) + fixed(END, 4)


def build(description: Bits) -> nn.Module:
    reader, layers, passed = Reader(description), [], torch.zeros(2, 1, 28, 28)
    while (kind := reader.fixed(4)) != END:
        count, make = [*KINDS.values()][kind]
        layers.append(make(passed.shape[1], *(reader.natural(2**16, 2) for _ in range(count))))
        passed = layers[-1].eval()(passed)
    reader.finish()
    return nn.Sequential(*layers).train()
