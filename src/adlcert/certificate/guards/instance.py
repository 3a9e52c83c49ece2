"""A trained model can hold what it learned in Python values, such as a threshold or a list of columns."""

import math
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from torch import nn

from adlcert.certificate.bits import natural
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import full_precision
from adlcert.certificate.python_values import bits_for, from_library, spelled
from adlcert.certificate.state import tensors
from adlcert.errors import listed

MOST_BITS = 2048  # more than settings take, and enough to spoil most bounds
# An auditor's instance may hold a few settings that the author's builder held. They are listed as assumptions.
MOST_UNPAID_BITS = 96
CALLED_BY_TORCH = ("forward", "_forward_hooks", "_forward_pre_hooks")


def learned_values(evidence: Evidence) -> Iterator[str]:
    unpaid, paid = unpaid_values(evidence), evidence.terms.instance_bits
    if not evidence.terms.pretrained and sum(unpaid.values()) > paid + MOST_UNPAID_BITS:
        yield (
            f"The model predicts with Python values that its class does not build afresh: {listed(unpaid)}. They may "
            f"be learned, and their {sum(unpaid.values()):,} bits are not paid for. If they are constants, pass the "
            "class or function that builds the model, with the trained one as `weights`. If they were fitted to this "
            "data, make them parameters, or fit them on a separate part of the data and certify on the rest with "
            "--pretrained."
        )


def bits_to_pay(evidence: Evidence) -> int:
    """What an author pays for the values of an instance."""
    bits = sum(unpaid_values(evidence).values())
    return 0 if evidence.terms.pretrained or bits > MOST_BITS else bits


def unpaid_values(evidence: Evidence) -> dict[str, int]:
    """The bits that spell each value which may be learned. Empty if the terms pay for them all."""
    costs = {} if evidence.origin.instance is None else _costs(evidence)
    if evidence.origin.picks_columns and (spare := len(evidence.sample.left_out)):
        columns = spare + len(evidence.sample.features or ())
        costs["the choice of columns"] = (math.comb(columns, spare) * (columns + 1)).bit_length()
    return costs if sum(costs.values()) > evidence.terms.instance_bits else {}


def _costs(evidence: Evidence) -> dict[str, int]:
    module = evidence.architecture.module
    sizes = {size for tensor in tensors(module).values() for size in tensor.shape}
    texts: dict[tuple[type, str], list[str]] = {}  # the layers of one class usually share their settings
    for path, name in sorted(_values_read(evidence)):
        layer = module.get_submodule(path)
        value = vars(layer).get(name, ())
        texts.setdefault((type(layer), name), []).append(
            "" if type(value) is int and value in sizes else spelled(value, module)
        )
    costs = {}
    for place, ((kind, name), found) in enumerate(texts.items()):
        if any(text and not any((kind, name, text) in b.values for b in evidence.origin.builds) for text in found):
            written = found[:1] if len(set(found)) == 1 else found
            costs[f"{kind.__name__}.{name}"] = len(natural(place)) + 2 + sum(map(bits_for, written))
    return costs


def _values_read(evidence: Evidence) -> set[tuple[str, str]]:
    """The attributes that the user's own code reads while the model predicts, and the hooks that torch calls."""
    network = evidence.architecture.with_weights(tensors(evidence.architecture.module))
    paths = {id(layer): path for path, layer in network.module.named_modules()}
    read = {(path, name) for path in paths.values() for name in CALLED_BY_TORCH}

    def noting(layer: nn.Module, name: str) -> Any:
        held = object.__getattribute__(layer, "__dict__")
        if id(layer) in paths and not from_library(sys._getframe(1).f_globals.get("__name__", "")):
            read.update((paths[id(layer)], key) for key in (held if name == "__dict__" else held.keys() & {name}))
        return object.__getattribute__(layer, name)

    inputs, _ = next(evidence.sample.few(64).batches())
    with full_precision(), patch.object(nn.Module, "__getattribute__", noting):
        network.scores(inputs)
    return {(path, name) for path, name in read if name not in ("training", "_modules", "_parameters", "_buffers")}
