"""One array, (inputs, labels) or named arrays: in memory, or in files."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from adlcert.errors import InputError, listed
from adlcert.inputs.data import input_tables
from adlcert.inputs.data.array_files import stored_in, zipped_shape
from adlcert.inputs.data.examples import ONLY, DataRequest, Examples, as_array, decoded, from_arrays
from adlcert.inputs.data.roles import are_parts, choose_fields, name_parts
from adlcert.inputs.data.tables import read_table
from adlcert.inputs.files import existing_file

_PART = re.compile(r"^(train|test|val|valid)_|_(train|test|val|valid)$", re.IGNORECASE)


def read(data: Any, request: DataRequest, source: str) -> Examples | None:
    if isinstance(data, Tensor | np.ndarray) or hasattr(data, "tocsr"):
        if source != "the data" and request.labelled:
            raise InputError(f"{source} holds one array, so no labels. Name both, joined by a comma: {source},LABELS")
        data = (data,)
    if not are_parts(data, request):
        return _from_archive(data, request, source) if isinstance(data, Mapping) else None
    parts = [stored_in(existing_file(part)) if isinstance(part, str | os.PathLike) else part for part in data]
    inputs, labels, unused = name_parts(parts, request)
    examples = _joined(inputs, labels, request)
    return replace(examples, left_out={**examples.left_out, **unused})


def _joined(inputs: Mapping[str, Any], labels: Any, request: DataRequest) -> Examples:
    """The inputs may be a table, and so may the labels, in its last column."""
    if isinstance(labels, Path) and (table := read_table(labels, DataRequest())):
        labels = [*table.columns[-1], *(cell for _, columns in table.more for cell in columns[-1])]
    if not (examples := input_tables.read(inputs.get(ONLY), replace(request, labelled=False), inputs_only=True)):
        return from_arrays(inputs, labels)
    labels = None if labels is None else as_array(labels, "The labels")
    if labels is not None and labels.shape[:1] != (examples.count,):
        raise InputError(f"The table has {examples.count:,} rows, but the labels have shape {labels.shape}.")
    return replace(examples, labels=labels)


def _from_archive(archive: Mapping[Any, Any], request: DataRequest, source: str) -> Examples:
    """Keys such as Keras's `x_train` and `x_test` belong to parts, of which one is read."""
    parts = {part for key in archive if (part := _part_of(key))}
    named = None if request.held_out else _part_of(request.label or "")
    keys = {str(decoded(key)): key for key in archive if not _part_of(key)}  # by their names without the part
    if parts:
        usual = next(iter(parts)) if len(parts) == 1 else "test" if request.held_out else "train"
        if (part := named or usual) not in parts:
            raise InputError(f"{source} has no {part} part among {listed(archive)}. Save the data as x and y.")
        keys |= {_PART.sub("", decoded(key)): key for key in archive if _part_of(key) == part}
        request = replace(request, label=request.label and _PART.sub("", request.label))
    if sorted(keys) == ["arr_0", "arr_1"] and request.label is None:  # np.savez(file, x, y)
        keys = {"x": keys["arr_0"], "y": keys["arr_1"]}
    inputs, label, unused = choose_fields(keys, request, source)
    decisions = [f"The inputs are read from {', '.join(map(repr, inputs.values()))}."]
    if label is not None:
        decisions.append(f"The labels are read from {label!r}.")
    if unread := [key for key in archive if key not in keys.values()]:
        decisions.append(f"Not read, as another part of the data: {', '.join(map(repr, unread))}.")
    named_inputs = {keyword: archive[key] for keyword, key in inputs.items()}
    examples = _joined(named_inputs, None if label is None else archive[label], request)
    left_out = {**examples.left_out} | {name: _if_small(archive, key, examples.count) for name, key in unused.items()}
    other_part = len(parts) > 1 and not request.held_out and named is None
    return replace(examples, decisions=(*decisions, *examples.decisions), left_out=left_out, other_part=other_part)


def _part_of(key: object) -> str | None:
    return found[0].strip("_").lower() if (found := _PART.search(str(decoded(key)))) else None


def _if_small(archive: Any, key: Any, count: int) -> Any:
    with suppress(ValueError, KeyError):  # an unused key is no reason to refuse
        # Looking an array up in an .npz file may read all of it, so its header is asked first.
        if not hasattr(archive, "zip") or math.prod(zipped_shape(archive.zip, key)) == count:
            return archive[key]
    return None
