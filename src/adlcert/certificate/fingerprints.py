"""SHA-256 fingerprints. They tell an auditor which input differs; no bound rests on them."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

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


def of_whole(state: Mapping[str, Tensor]) -> str:
    return sha256((of_architecture(state) + of_tensors(state)).encode()).hexdigest()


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


def row_hashes(columns: Iterable[NDArray[Any]]) -> NDArray[np.uint64]:
    """Eight bytes for each row of whole numbers. Not cryptographic, and a hundred times as quick."""
    mixed = None
    for column in columns:
        words = column.astype(np.uint64)
        if mixed is not None:
            words += mixed
        words += np.uint64(0x9E3779B97F4A7C15)
        words *= np.uint64(0xBF58476D1CE4E5B9)
        words ^= words >> np.uint64(29)
        words *= np.uint64(0x94D049BB133111EB)
        words ^= words >> np.uint64(32)
        mixed = words
    assert mixed is not None
    return mixed


def of_rows(columns: Iterable[NDArray[Any]]) -> str:
    return sha256(np.sort(row_hashes(columns)).astype("<u8", copy=False).data).hexdigest()


def _rows(matrix: Tensor) -> NDArray[np.uint8]:
    kind, stored = (torch.float32, "<f4") if matrix.is_floating_point() else (torch.int64, "<i8")
    return np.ascontiguousarray(matrix.detach().to("cpu", kind).numpy(), stored).view(np.uint8)
