"""Data as it is stored, before the model decides its layout and the meaning of its labels."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.inputs.files import listed

Array = NDArray[Any]
Fields = dict[str, Array]  # by the keyword that `forward` takes each as
ONLY = ""  # the key of a model's one positional input

SAME_SIZE = "Pad or resize them to a size fixed beforehand, not to the longest in a batch or in the sample."
LABEL_NAMES = ("y", "label", "labels", "target", "targets", "class")
_INPUT_NAMES = ("x", "image", "images", "img", "input", "inputs", "features", "data", "pixel_values")


@dataclass(frozen=True)
class DataRequest:
    """What the model and the user ask of a source of data."""

    label: str | None = None  # the user's name for the labels
    labelled: bool = True
    held_out: bool = False  # from a file with both parts, the test part
    parameters: tuple[str, ...] = ()  # of the model's `forward`; empty if it takes any keyword
    required: int = 1  # how many of them have no default
    features: tuple[str, ...] | None = None  # the columns that a table must have
    width: int | None = None  # how many numbers make one input, where that is known


@dataclass(frozen=True)
class Examples:
    count: int
    fetch: Callable[[Array], Fields]  # positions to fresh arrays, one row each
    labels: Array | None
    decisions: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None  # a table's named columns
    folders: tuple[str, ...] | None = None  # an image folder's classes, in order
    in_grey: "Examples | None" = None  # the same images, for a model that takes one channel
    stored: Callable[[int], bytes] | None = None  # an example's bytes before a preprocessing, if there is one
    # The columns or keys that are neither input nor label. None for one that is not a single value for each example.
    left_out: Mapping[str, Array | None] = field(default_factory=dict)
    other_part: bool = False  # an archive has several parts, and the user named none


def from_arrays(inputs: Mapping[str, Any], labels: Any = None, unused: Mapping[str, Any] | None = None) -> Examples:
    arrays = {key: value if hasattr(value, "tocsr") else as_numbers(value, key) for key, value in inputs.items()}
    labels = None if labels is None else as_array(labels, "The labels")
    shapes = {key or "the inputs": array.shape for key, array in arrays.items()}
    shapes |= {} if labels is None else {"the labels": labels.shape}
    if () in shapes.values() or len({shape[0] for shape in shapes.values()}) > 1:
        described = listed(f"{key} {shape}" for key, shape in shapes.items())
        raise InputError(f"The data's arrays must have one row for each example, but their shapes are: {described}.")
    arrays = {key: array.tocsr() if hasattr(array, "tocsr") else array for key, array in arrays.items()}
    count = next(iter(shapes.values()))[0]
    left_out = {name: as_column(values, count) for name, values in (unused or {}).items()}
    return Examples(
        count, lambda at: {key: _dense(array[at]) for key, array in arrays.items()}, labels, left_out=left_out
    )


def as_array(value: Any, what: str) -> Array:
    """A tensor, array, Series or nested list as an array, without a copy where none is needed."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(f"{what} differ in shape. {SAME_SIZE}") from None


def as_numbers(value: Any, key: str) -> Array:
    what = f"The inputs {key!r}" if key else "The inputs"
    array = as_array(value, what)
    if array.dtype.kind == "O" and all(isinstance(item, int | float | np.number) for item in array.flat):
        return array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers of one shape, not {array.dtype.name}. Convert them first.")
    return array


def as_column(values: Any, count: int) -> Array | None:
    """`values`, if they are one number or name for each of `count` examples."""
    shape = (len(values),) if isinstance(values, list | tuple) else tuple(getattr(values, "shape", ()))
    if shape not in ((count,), (count, 1)):
        return None
    if hasattr(values, "shape") and (values := as_array(values, "The values").reshape(-1)).dtype.kind != "O":
        return values
    column = np.fromiter(map(single_value, values), object)  # an array of strings would pad all to the longest
    return None if any(cell is ... for cell in column) else column


def single_value(cell: Any) -> Any:
    """A number or a name, out of any tensor or list of one. `...` stands for anything larger."""
    if hasattr(cell, "tolist") and math.prod(cell.shape) == 1:
        cell = cell.tolist()
    if isinstance(cell, list | tuple) and len(cell) == 1:
        return single_value(cell[0])
    if isinstance(cell, str | bytes):
        return cell.strip()
    return ... if isinstance(cell, Sized) or hasattr(cell, "getbands") else cell  # the second is a Pillow image


def choose_fields(
    names: Collection[str], request: DataRequest, source: str
) -> tuple[dict[str, str], str | None, list[str]]:
    """Among named arrays: the stored name for each of the model's inputs, that of the labels, and the rest."""
    label = find_label(names, request, source)
    if label is None and request.labelled:
        raise InputError(f"{source} has no labels under a usual name. It holds {listed(names)}; name one with --label.")
    others = [name for name in names if name != label]
    parameters = request.parameters
    keywords = [name for name in parameters if name in others] if parameters else sorted(others)
    usual = others if len(others) == 1 else [name for name in others if name.lower() in _INPUT_NAMES]
    if parameters and keywords and set(parameters[: request.required]) <= set(keywords):
        inputs = {ONLY: keywords[0]} if keywords == [parameters[0]] else {name: name for name in keywords}
    elif len(usual) == 1 and request.required <= 1:
        inputs = {ONLY: usual[0]}
    elif keywords and not parameters:
        inputs = {name: name for name in keywords}
    else:
        raise InputError(
            f"Cannot tell which of {listed(names) or 'nothing'} in {source} the model reads. "
            f"Name the inputs as its `forward` does: {listed(parameters) or 'x'}."
        )
    return inputs, label, [name for name in others if name not in inputs.values()]


def pick_inputs(named: Mapping[str, Any], request: DataRequest, source: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Named values whose labels lie elsewhere: the model's inputs, and the rest."""
    inputs, _, _ = choose_fields(list(named), replace(request, label=None, labelled=False), source)
    unused = {name: value for name, value in named.items() if name not in inputs.values()}
    return {keyword: named[name] for keyword, name in inputs.items()}, unused


def find_label(names: Collection[str], request: DataRequest, source: str) -> str | None:
    if request.label in names:
        return request.label
    wanted = LABEL_NAMES if request.label is None else (request.label.strip().lower(),)
    found = [name for name in names if name.lower() in wanted]
    if len(found) > 1:
        raise InputError(f"Any of {listed(found)} in {source} could be the labels. Name one with --label.")
    if not found and request.label is not None and request.labelled:
        raise InputError(f"{source} has nothing called {request.label!r} (--label). It holds {listed(names)}.")
    return found[0] if found else None


def are_parts(data: Any, request: DataRequest) -> bool:
    """True for (inputs, labels); False for a list of examples."""
    if isinstance(data, tuple):
        return bool(data) and not all(isinstance(item, tuple) for item in data)
    return isinstance(data, list) and request.labelled and len(data) == 2 and not isinstance(data[1], tuple | Mapping)


def name_parts(parts: Sequence[Any], request: DataRequest) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """The inputs, the labels and the unused keys of a tuple: inputs in the order of `forward`, then labels."""
    unlabeled = 1 if parts and isinstance(parts[0], Mapping) else max(1, request.required)
    inputs = parts[:-1] if request.labelled else parts[:unlabeled]
    labels = parts[-1] if request.labelled and parts else None
    if not inputs:
        raise InputError("The data has no labels. Give (inputs, labels).")
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        picked, unused = pick_inputs(inputs[0], request, "the data")
        return picked, labels, unused
    if len(inputs) == 1:
        return {ONLY: inputs[0]}, labels, {}
    if len(inputs) > len(request.parameters):
        raise InputError(
            f"The data has {len(parts)} parts, more than the model's inputs and a label. Give (inputs, labels)."
        )
    return dict(zip(request.parameters, inputs, strict=False)), labels, {}


def _dense(rows: Any) -> Array:
    return rows.toarray() if hasattr(rows, "toarray") else rows
