"""A trained model can hold what it learned in Python values, such as a threshold or a list of columns."""

import math
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from torch import nn

from adlcert.certificate.bits import natural
from adlcert.certificate.captured import CodeRun, class_tables, code_run, is_table, is_users, script_tables
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import full_precision
from adlcert.certificate.python_values import bits_for, is_dropout, settings_used, spelled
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
            f"The model predicts with values that its code does not build afresh: {listed(unpaid)}. They may be "
            f"learned, and their {sum(unpaid.values()):,} bits are not paid for. If they owe nothing to this data, "
            "compute them in the constructor and pass the class or function that builds the model, with the trained "
            "one as `weights`. If they were fitted to it, make them parameters, or fit them on a separate part of the "
            "data and certify on the rest with --reference and --pretrained."
        )


def bits_to_pay(evidence: Evidence) -> int:
    """What an author pays for the values of an instance, and for the script's tables."""
    bits = sum(unpaid_values(evidence).values())
    return 0 if evidence.terms.pretrained or bits > MOST_BITS else bits


def unpaid_values(evidence: Evidence) -> dict[str, int]:
    """The bits that spell each value which may be learned. Empty if the terms pay for them all."""
    costs = _costs(evidence) if evidence.origin.build or evidence.origin.instance is not None else {}
    if evidence.origin.picks_columns and (spare := len(evidence.sample.left_out)):
        columns = spare + len(evidence.sample.features or ())
        costs["the choice of columns"] = (math.comb(columns, spare) * (columns + 1)).bit_length()
    return costs if sum(costs.values()) > evidence.terms.instance_bits else {}


def _costs(evidence: Evidence) -> dict[str, int]:
    module = evidence.architecture.module
    sizes = {size for tensor in tensors(module).values() for size in tensor.shape}
    texts: dict[str, list[str]] = {}  # the layers of one class usually share their settings
    read, run = _values_read(evidence)
    names = {name for code in run for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
    for path, name in () if evidence.origin.build else sorted(read):
        layer = module.get_submodule(path)
        value, kind = vars(layer).get(name, ()), type(layer)
        free = is_dropout(name, value) or (type(value) is int and value in sizes)
        if text := "" if free else spelled(value, module):
            built = any((kind, name, text) in build.values for build in evidence.origin.builds)
            text = "" if built else spelled(settings_used(value, names), module)
        texts.setdefault(f"{kind.__name__}.{name}", []).append(text)
    tables = class_tables(module, "forward") | script_tables(run)
    texts |= {name: [spelled(tables[name], module)] for name in sorted(tables)}
    return {
        name: len(natural(place)) + 2 + sum(map(bits_for, found[:1] if len(set(found)) == 1 else found))
        for place, (name, found) in enumerate(texts.items())
        if any(found)
    }


def _values_read(evidence: Evidence) -> tuple[set[tuple[str, str]], CodeRun]:
    """The attributes that the user's own code reads while the model predicts, and that code.

    Hooks count too, and so do tables on a library's layers.
    """
    network = evidence.architecture.with_weights(tensors(evidence.architecture.module))
    paths = {id(layer): path for path, layer in network.module.named_modules()}
    read = {(path, name) for path in paths.values() for name in CALLED_BY_TORCH}

    def noting(layer: nn.Module, name: str) -> Any:
        held = object.__getattribute__(layer, "__dict__")
        if id(layer) in paths and (is_users(sys._getframe(1)) or _is_list_of_data(held.get(name))):
            read.update((paths[id(layer)], key) for key in (held if name == "__dict__" else held.keys() & {name}))
        return object.__getattribute__(layer, name)

    inputs, _ = next(evidence.sample.few(64).batches())
    with full_precision(), patch.object(nn.Module, "__getattribute__", noting), code_run() as run:
        network.scores(inputs)
    return {item for item in read if item[1] not in ("training", "_modules", "_parameters", "_buffers")}, run


def _is_list_of_data(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, float) for item in value) and is_table(value)
