"""SHA-256 fingerprints. They tell an auditor which input differs; no bound rests on them."""

import json
from collections.abc import Mapping
from hashlib import sha256

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.fields import Terms
from adlcert.certificate.network import Inputs


def of_message(message: Bits) -> str:
    return sha256(message.encode()).hexdigest()


def of_architecture(state: Mapping[str, Tensor]) -> str:
    shapes = [[name, list(state[name].shape)] for name in sorted(state)]
    return sha256(json.dumps(shapes, separators=(",", ":")).encode()).hexdigest()


def of_tensors(state: Mapping[str, Tensor]) -> str:
    digest = sha256()
    for name in sorted(state):
        digest.update(_rows(state[name].reshape(1, -1)).data)
    return digest.hexdigest()


def of_state(state: Mapping[str, Tensor], terms: Terms) -> str:
    """Without the real-valued constants of the code, whose last bits may differ between processors."""
    return of_tensors({n: t for n, t in state.items() if not (terms.constants.get(n) and t.is_floating_point())})


def example_digests(inputs: Inputs, labels: Tensor | None = None) -> list[bytes]:
    """One digest for each example of a batch: of its inputs in the order of their names, then its label."""
    parts = [inputs[name] for name in sorted(inputs)] if isinstance(inputs, dict) else [inputs]
    if labels is not None:
        parts.append(labels)
    rows = np.concatenate([_rows(part.reshape(len(part), -1)) for part in parts], axis=1)
    return [sha256(row).digest() for row in rows]


def _rows(matrix: Tensor) -> NDArray[np.uint8]:
    kind, stored = (torch.float32, "<f4") if matrix.is_floating_point() else (torch.int64, "<i8")
    return np.ascontiguousarray(matrix.detach().to("cpu", kind).numpy(), stored).view(np.uint8)
