"""Named arrays: .npz and .safetensors files, and dicts."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from adlcert.errors import InputError
from adlcert.inputs.data.array_files import Archive, Member, zipped_shape
from adlcert.inputs.data.examples import Array, DataRequest, Examples, as_column, choose_fields, from_arrays
from adlcert.inputs.files import listed

_PART = re.compile(r"^(train|test|val|valid)_|_(train|test|val|valid)$", re.IGNORECASE)


def from_mapping(data: Mapping[Any, Any], request: DataRequest) -> Examples:
    def member(key: Any) -> Member:
        # What `np.load` returns reads an array whenever it is indexed, so there the header gives the shape.
        shape = partial(zipped_shape, data.zip, key) if hasattr(data, "zip") else lambda: _shape(data[key])
        return Member(lambda: data[key], shape)

    return from_archive({str(key): member(key) for key in data}, request, "the data")


def from_archive(archive: Archive, request: DataRequest, source: str) -> Examples:
    """Keys such as Keras's `x_train` and `x_test` belong to parts, of which one is read."""
    parts = {part for key in archive if (part := _part_of(key))}
    named = None if request.held_out else _part_of(request.label or "")
    keys = {key: key for key in archive if not _part_of(key)}  # by their names without the part
    if parts:
        usual = next(iter(parts)) if len(parts) == 1 else "test" if request.held_out else "train"
        if (part := named or usual) not in parts:
            raise InputError(f"{source} has no {part} part among {listed(archive)}. Save the data as x and y.")
        keys |= {_PART.sub("", key): key for key in archive if _part_of(key) == part}
        request = replace(request, label=request.label and _PART.sub("", request.label))
    if sorted(keys) == ["arr_0", "arr_1"] and request.label is None:  # np.savez(file, x, y)
        keys = {"x": keys["arr_0"], "y": keys["arr_1"]}
    inputs, label, unused = choose_fields(list(keys), request, source)
    decisions = [f"The inputs are read from {', '.join(repr(keys[name]) for name in inputs.values())}."]
    labels = None
    if label is not None and request.labelled:
        labels = archive[keys[label]].read()
        decisions.append(f"The labels are read from {keys[label]!r}.")
    if unread := [key for key in archive if key not in keys.values()]:
        decisions.append(f"Not read, as another part of the data: {', '.join(map(repr, unread))}.")
    examples = from_arrays({keyword: archive[keys[name]].read() for keyword, name in inputs.items()}, labels)
    return replace(
        examples,
        decisions=tuple(decisions),
        left_out={name: _column(archive[keys[name]], examples.count) for name in unused},
        other_part=len(parts) > 1 and not request.held_out and named is None,
    )


def _part_of(key: str) -> str | None:
    return found[0].strip("_").lower() if (found := _PART.search(key)) else None


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, list | tuple) else tuple(getattr(value, "shape", ()))


def _column(member: Member, count: int) -> Array | None:
    with suppress(ValueError, KeyError):  # pickled objects are never read, and an unused key is no reason to refuse
        if member.shape() in ((count,), (count, 1)):
            return as_column(member.read(), count)
    return None
