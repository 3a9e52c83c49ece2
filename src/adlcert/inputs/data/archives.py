"""Named arrays: .npz and .safetensors files, and dicts."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from adlcert.errors import InputError, listed
from adlcert.inputs.data.array_files import read_npz, read_safetensors, zipped_shape
from adlcert.inputs.data.examples import DataRequest, Examples, from_arrays
from adlcert.inputs.data.roles import choose_fields
from adlcert.inputs.files import table_suffix

_FILES = {".npz": read_npz, ".safetensors": read_safetensors}
_PART = re.compile(r"^(train|test|val|valid)_|_(train|test|val|valid)$", re.IGNORECASE)


def read(data: Any, request: DataRequest) -> Examples | None:
    if isinstance(data, Path) and (suffix := table_suffix(data)) in _FILES:
        return _from_archive(_FILES[suffix](data), request, str(data))
    return _from_archive(data, request, "the data") if isinstance(data, Mapping) else None


def _from_archive(archive: Mapping[Any, Any], request: DataRequest, source: str) -> Examples:
    """Keys such as Keras's `x_train` and `x_test` belong to parts, of which one is read."""
    parts = {part for key in archive if (part := _part_of(key))}
    named = None if request.held_out else _part_of(request.label or "")
    keys = {str(key): key for key in archive if not _part_of(key)}  # by their names without the part
    if parts:
        usual = next(iter(parts)) if len(parts) == 1 else "test" if request.held_out else "train"
        if (part := named or usual) not in parts:
            raise InputError(f"{source} has no {part} part among {listed(archive)}. Save the data as x and y.")
        keys |= {_PART.sub("", key): key for key in archive if _part_of(key) == part}
        request = replace(request, label=request.label and _PART.sub("", request.label))
    if sorted(keys) == ["arr_0", "arr_1"] and request.label is None:  # np.savez(file, x, y)
        keys = {"x": keys["arr_0"], "y": keys["arr_1"]}
    inputs, label, unused = choose_fields(keys, request, source)
    decisions = [f"The inputs are read from {', '.join(map(repr, inputs.values()))}."]
    if label is not None:
        decisions.append(f"The labels are read from {label!r}.")
    if unread := [key for key in archive if key not in keys.values()]:
        decisions.append(f"Not read, as another part of the data: {', '.join(map(repr, unread))}.")
    arrays = {keyword: archive[key] for keyword, key in inputs.items()}
    examples = from_arrays(arrays, None if label is None else archive[label])
    left_out = {name: _if_small(archive, key, examples.count) for name, key in unused.items()}
    other_part = len(parts) > 1 and not request.held_out and named is None
    return replace(examples, decisions=tuple(decisions), left_out=left_out, other_part=other_part)


def _part_of(key: object) -> str | None:
    return found[0].strip("_").lower() if (found := _PART.search(str(key))) else None


def _if_small(archive: Any, key: Any, count: int) -> Any:
    with suppress(ValueError, KeyError):  # pickled objects are never read, and an unused key is no reason to refuse
        # Looking an array up in an .npz file may read all of it, so its header is asked first.
        if not hasattr(archive, "zip") or math.prod(zipped_shape(archive.zip, key)) == count:
            return archive[key]
    return None
