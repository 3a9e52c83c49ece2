"""docs/format.md, "Tensors": what the verifier knows of an architecture, its references and its fingerprints."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.second_verifier.randomness import bell, uniform


@dataclass
class Tensor:
    shape: tuple
    layer: str = "other"  # or "normalisation", "embedding", "recurrent"
    parameter: bool = True
    floating: bool = True
    hidden_size: int = 0  # of a recurrent layer
    built: np.ndarray | None = None  # for a possible constant, what the code builds
    saved: bool = True  # in a state dict


@dataclass
class Architecture:
    tensors: dict
    forward: Callable  # (weights, inputs) to outputs, one row for each input
    squashed: bool = False  # whether the code ends in a softmax or a sigmoid

    def describable(self):
        return [
            (name, tensor.shape)
            for name, tensor in sorted(self.tensors.items())
            if tensor.floating and math.prod(tensor.shape) > 0
        ]


def rows_and_columns(shape):
    return (shape[0], math.prod(shape[1:])) if shape else (1, 1)


def reference(architecture, kind, constants, given):
    weights = {}
    for i, (name, tensor) in enumerate(sorted(architecture.tensors.items())):
        if kind == "given" and name in given:
            values = given[name]
        elif constants.get(name):
            values = tensor.built
        elif tensor.layer == "normalisation":
            values = np.full(tensor.shape, name.split(".")[-1] in ("weight", "running_var"))
        elif kind == "builtin" and tensor.parameter and tensor.floating:
            values = drawn(architecture, name, i)
        else:
            values = np.zeros(tensor.shape)
        weights[name] = values.reshape(tensor.shape).astype(np.float32 if tensor.floating else np.int64)
    return weights


def drawn(architecture, name, i):
    tensor = architecture.tensors[name]
    count = math.prod(tensor.shape)
    if tensor.layer == "embedding":
        return bell(3, i, count)
    weight = ".".join([*name.split(".")[:-1], "weight"])
    if tensor.layer == "recurrent":
        n = tensor.hidden_size
    elif len(tensor.shape) < 2 and weight in architecture.tensors:
        n = rows_and_columns(architecture.tensors[weight].shape)[1]
    else:
        n = rows_and_columns(tensor.shape)[1]
    return uniform(3, i, count) / math.sqrt(n)


def bytes_of(values):
    return np.asarray(values).astype("<f4" if np.asarray(values).dtype.kind == "f" else "<i8").tobytes()


def message_fingerprint(bits):
    return hashlib.sha256(bits.encode("ascii")).hexdigest()


def architecture_fingerprint(architecture):
    listed = [[name, list(tensor.shape)] for name, tensor in sorted(architecture.tensors.items())]
    return hashlib.sha256(json.dumps(listed, separators=(",", ":")).encode("ascii")).hexdigest()


def weights_fingerprint(weights, constants=None):
    kept = [name for name in sorted(weights) if not ((constants or {}).get(name) and weights[name].dtype.kind == "f")]
    return hashlib.sha256(b"".join(bytes_of(weights[name]) for name in kept)).hexdigest()


def digests(stored, labels=None):
    labels = np.zeros(len(stored), int) if labels is None else labels
    pairs = zip(stored, labels, strict=True)
    return [hashlib.sha256(hashlib.sha256(bytes_of(x)).digest() + bytes_of(y)).digest() for x, y in pairs]


def examples_fingerprint(stored, labels=None):
    return hashlib.sha256(b"".join(sorted(digests(stored, labels)))).hexdigest()


def format_1_examples_fingerprint(inputs, labels=None):
    total = 0
    for n, example in enumerate(inputs):
        content = bytes_of(example) + (b"" if labels is None else bytes_of(labels[n]))
        total += int.from_bytes(hashlib.sha256(content).digest(), "big")
    return f"{total % 2**256:064x}"
