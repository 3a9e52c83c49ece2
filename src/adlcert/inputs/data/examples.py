"""Data as it is stored, before the model decides its layout and the meaning of its labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError, listed

Array = NDArray[Any]
Fields = dict[str, Array]  # by the keyword that `forward` takes each as
ONLY = ""  # the key of a model's one positional input

SAME_SIZE = "Pad or resize them to a size fixed beforehand, not to the longest in a batch or in the sample."


@dataclass(frozen=True)
class DataRequest:
    """What the model and the user ask of a source of data."""

    label: str | None = None  # the user's name for the labels
    labelled: bool = True
    numeric: bool = False  # the labels are quantities, not names
    held_out: bool = False  # from a file with both parts, the test part
    parameters: tuple[str, ...] = ()  # of the model's `forward`; empty if it takes any keyword
    required: int = 1  # how many of them have no default
    features: tuple[str, ...] | None = None  # the columns that a table must have
    width: int | None = None  # how many numbers make one input, where that is known
    drop: tuple[str, ...] = ()  # columns to leave out
    aside: tuple[str, ...] = ()  # columns or keys to hand over in `left_out`, such as the groups
    raw: bool = False  # a table's cells may hold anything, since a built-in network reads them
    finds_counters: bool = False  # and drops any column that only numbers the rows
    every_row: bool = False  # each must get an answer, so none is passed over as a title or as empty
    day_first: bool | None = None  # how to read a date that could be either
    keeps_gaps: bool = False  # as NaN, in a table of numbers, for a preprocessing to fill
    format: int = 2  # of the certificate; data is read as it was when that format was written
    size: tuple[int, int] | None = None  # the width and height to which image files are resized


@dataclass(frozen=True)
class Examples:
    count: int
    fetch: Callable[[Array], Fields]  # positions to fresh arrays, one row each
    labels: Array | None
    decisions: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None  # a table's named columns
    folders: tuple[str, ...] | None = None  # an image folder's classes, in order
    files: tuple[str, ...] = ()  # and its images
    in_grey: "Examples | None" = None  # the same images, for a model that takes one channel
    stored: Callable[[int], bytes] | None = None  # an example's bytes before a preprocessing, if there is one
    left_out: Mapping[str, Any] = field(default_factory=dict)  # the columns or keys that are neither input nor label
    other_part: bool = False  # an archive has several parts, and the user named none
    dropped: Mapping[str, int] | None = None  # a table's columns, with their places among the would-be inputs
    texts: Mapping[str, int] = field(default_factory=dict)  # in a raw table, each with its kind
    day_first: bool | None = None  # how its dates were read
    slow: bool = False  # `fetch` decodes or computes each example

    def __post_init__(self) -> None:
        if self.count == 0:
            raise InputError("The data has no rows.")

    def one(self, position: int) -> Fields:
        """A batch of one example, which need not have the shape of the others."""
        return self.fetch(np.array([position]))


def decoded(item: Any) -> Any:
    """SciPy, HDF5 and Python 2 give names as bytes."""
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def stacked(rows: Sequence[Fields]) -> Fields:
    return {key: as_numbers([row[key] for row in rows], key) for key in rows[0]}


def from_arrays(inputs: Mapping[str, Any], labels: Any = None, unused: Mapping[str, Any] | None = None) -> Examples:
    arrays = {key: value if hasattr(value, "tocsr") else as_numbers(value, key) for key, value in inputs.items()}
    labels = None if labels is None else as_array(labels, "The labels")
    shapes = {key or "the inputs": array.shape for key, array in arrays.items()}
    shapes |= {} if labels is None else {"the labels": labels.shape}
    if () in shapes.values() or len({shape[0] for shape in shapes.values()}) > 1:
        described = listed(f"{key} {shape}" for key, shape in shapes.items())
        raise InputError(f"The data's arrays must have one row for each example, but their shapes are: {described}.")
    arrays = {key: array.tocsr() if hasattr(array, "tocsr") else array for key, array in arrays.items()}

    def fetch(positions: Array) -> Fields:
        rows = {key: array[positions] for key, array in arrays.items()}
        return {key: some.toarray() if hasattr(some, "toarray") else some for key, some in rows.items()}

    return Examples(next(iter(shapes.values()))[0], fetch, labels, left_out=unused or {})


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
    if holds_more(array):
        raise InputError(f"{what} must be real numbers of one shape, not {array.dtype.name}. Convert them first.")
    return array.astype(np.float64) if array.dtype.kind == "O" else array


def holds_more(array: Array) -> bool:
    """Than real numbers, as the result of `DataFrame.to_numpy` may."""
    return array.dtype.kind not in "biuf" and not all(isinstance(x, Real) and array.dtype == object for x in array.flat)
