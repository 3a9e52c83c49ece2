"""The data as the user has it, for a model that does its own preparation."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from adlcert.certificate.given import Outputs
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.code import named_object
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, as_array
from adlcert.inputs.data.frames import read_frame, read_values
from adlcert.inputs.data.input_tables import IDENTIFIER
from adlcert.inputs.data.left_out import as_column
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.preprocess import preprocessed
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.data.roles import are_parts, find_label
from adlcert.inputs.files import existing_file
from adlcert.inputs.given.cells import sample_of_arrays, sample_of_frame

CELLS_AT_ONCE = 2**22
ANSWERS = re.compile(r"(y_?)?(pred|preds|hat|predictions?|predicted)([_ ](label|class|value))?", re.IGNORECASE)
SCORES = re.compile(r"(y_?|pred\w*_)?(p|prob|proba|probability|score|logit|risk)s?", re.IGNORECASE)


class Like(NamedTuple):
    """Of the claim that a model is run for, on data without labels."""

    classes: tuple[str, ...]
    columns: Sequence[str] | None
    outputs: Outputs | None = None  # if they have been read before
    inputs: Collection[str] = ()  # their names


class Rows(NamedTuple):
    take: Callable[[Array], Any]  # positions to a DataFrame, an array, a sparse matrix or a list
    sample: Sample  # the same inputs for the guards, with no labels yet
    labels: Array | None
    left_out: dict[str, Any]
    batch: int
    files: tuple[str, ...] = ()
    index: Any = None  # of a DataFrame
    label: str | None = None  # the column of the labels
    label_is_guessed: bool = False


class Wanted(NamedTuple):
    """What the model says of its inputs."""

    columns: Sequence[Any] | None = None
    width: int | None = None
    size: tuple[int, int] | None = None  # of an image
    grey: bool = False
    order: Sequence[str] | None = None  # the columns as the claim has them, for a model that does not name its own
    runs: bool = True  # False for a list of predictions


def read_rows(data: Any, options: DataOptions, wanted: Wanted, *, labelled: bool) -> Rows:
    request = replace(options.request(labelled), held_out=True, every_row=not labelled)
    inputs, labels, paired = data, None, labelled and are_parts(data, request) and len(data) == 2
    if paired:
        inputs, labels = data
        labels = read_values(labels, "The labels")
    source = existing_file(inputs) if _is_path(inputs) and Path(inputs).expanduser().is_file() else inputs
    frame = (
        None if options.preprocess else read_frame(source, replace(request, labelled=labelled and not paired, raw=True))
    )
    if frame is not None:
        rows = _from_frame(frame, request, wanted, isinstance(source, Path), has_labels=labelled and not paired)
    elif not options.preprocess and (paired or not labelled) and (held := _in_memory(inputs)) is not None:
        rows = held
    else:
        return _from_examples(data, replace(request, size=wanted.size, parameters=("x",)), options, wanted.grey)
    if labels is not None and labels.shape[:1] != (len(rows.sample),):
        raise InputError(f"There are {len(rows.sample):,} inputs, but the labels have shape {labels.shape}.")
    return rows._replace(labels=labels) if paired else rows


def only_labels(labels: Array) -> Rows:
    return Rows(lambda _: None, _blank(len(labels)), labels, {}, CELLS_AT_ONCE // 64)


def _from_frame(frame: Any, request: DataRequest, wanted: Wanted, from_file: bool, has_labels: bool) -> Rows:
    if not len(frame):
        raise InputError("The data has no rows.")
    numbered = from_file and list(frame.columns) == list(range(frame.shape[1]))  # options count such columns from 1
    keys = {str(key + 1 if numbered else key).strip(): key for key in frame.columns}
    if len(keys) < frame.shape[1]:
        raise InputError("Several columns of the table have one name. Give each its own.")
    named = {str(name).strip(): name for name in wanted.columns or ()}
    order = [] if named or numbered else list(wanted.order or ())
    if missing := [name for name in (*named, *order, *(request.drop if has_labels else ())) if name not in keys]:
        raise InputError(f"The table has no column {listed(missing)}. It has {listed(keys, 30)}.")
    taken = {*named, *order, *request.aside, *request.drop}
    free = [name for name in keys if name not in taken and (name == request.label or not ANSWERS.fullmatch(name))]
    label, is_guessed = _label_among(free, request, has_labels)
    ids, others = (
        [n for n in free if n != label and bool(IDENTIFIER.fullmatch(n)) == is_id] for is_id in (True, False)
    )
    plain = list(named) or order or [name for name in others if wanted.runs or not SCORES.fullmatch(name)]
    if named or len(plain) == wanted.width:
        inputs = plain
    else:  # the claim's columns come in its order, and any others keep their places
        known, given = iter(order), {*ids, *order, *others}
        inputs = [next(known) if name in order else name for name in keys if name in given]
        plain = inputs if len(inputs) == wanted.width else plain  # it reads the ids too, so the guards must
    table = frame[[keys[name] for name in inputs]]
    table = table.set_axis(list(named.values()), axis=1) if named else table
    left_out = {name: frame[key] for name, key in keys.items() if name in request.aside or name not in (*plain, label)}
    left_out |= {str(name): frame.index.get_level_values(name) for name in frame.index.names if name}
    decisions = [f"The model is given the columns {listed(inputs, 20)}."] if wanted.runs else []
    decisions += [f"The labels are in the column {label!r}."] if has_labels else []
    columns = {name: as_column(cells, len(frame)) for name, cells in left_out.items() if name not in request.aside}
    sample = replace(
        sample_of_frame(frame[[keys[name] for name in plain]]) if plain else _blank(len(frame)),
        features=tuple(plain) or None,
        decisions=tuple(decisions),
        left_out={name: column for name, column in columns.items() if column is not None},
    )
    labels = frame[keys[label]].to_numpy() if has_labels and label else None
    if labels is not None and isinstance(labels[0], list | np.ndarray):
        labels = as_array(list(labels), "The labels")
    rows = Rows(lambda at: table.iloc[_as_slice(at)], sample, labels, left_out, _batch(len(inputs)), index=frame.index)
    # A lone free column can only be the labels.
    return rows._replace(label=label, label_is_guessed=is_guessed and bool(others)) if has_labels else rows


def _label_among(names: list[str], request: DataRequest, has_labels: bool) -> tuple[str | None, bool]:
    """The one that the user names, or the one with a usual name, or as a guess the last."""
    request = replace(request, labelled=has_labels)
    usual = None if request.label else find_label([name for name in names if name.lower() != "y"], request, "The table")
    label = usual or (find_label(names, request, "The table") if has_labels or request.label else None)
    if label is not None or not has_labels:
        return label, False
    others = [name for name in names if not IDENTIFIER.fullmatch(name)]
    if not others or (others[1:] and SCORES.fullmatch(others[-1])):
        raise InputError(
            f"Cannot tell which of {listed(names) or 'no columns'} holds the labels. Name it with --label."
        )
    return others[-1], True


def _in_memory(inputs: Any) -> Rows | None:
    import pandas

    if hasattr(inputs, "tocsr"):
        matrix = inputs.tocsr()
        sample = sample_of_arrays(lambda rows: matrix[rows].toarray(), matrix.shape[0])
        return Rows(matrix.__getitem__, sample, None, {}, _batch(matrix.nnz // matrix.shape[0]))
    is_list = isinstance(inputs, list | pandas.Series) and len(inputs) > 0
    if is_list and isinstance(first := next(iter(inputs)), str | dict):
        items = list(inputs)
        sample = sample_of_frame(pandas.DataFrame(items if isinstance(first, dict) else {"text": items}))
        return Rows(lambda rows: [items[row] for row in rows.tolist()], sample, None, {}, _batch(256))
    if not isinstance(inputs, np.ndarray | torch.Tensor) or not inputs.ndim or not len(inputs):
        return None
    array = as_array(inputs, "The inputs")
    if array.dtype.kind in "biuf":
        sample = sample_of_arrays(lambda rows: array[_as_slice(rows)], len(array))
    else:
        sample = sample_of_frame(pandas.DataFrame(array.reshape(len(array), -1)))
    # A copy, because a `predict` may write to its input.
    return Rows(lambda rows: array[_as_slice(rows)].copy(), sample, None, {}, _batch(array[:1].size))


def _from_examples(data: Any, request: DataRequest, options: DataOptions, grey: bool) -> Rows:
    examples, assumed = read_examples(data, request), []
    examples = (grey and examples.in_grey) or examples
    if (function := options.preprocess) is not None:
        examples = preprocessed(examples, named_object(function) if isinstance(function, str) else function, scale=True)
        assumed.append("The preprocessing was fixed beforehand: nothing in it was fitted to the sample.")

    def take(rows: Array) -> Array:
        return examples.fetch(rows)[ONLY]

    columns = {name: as_column(values, examples.count) for name, values in examples.left_out.items()}
    left_out = {name: column for name, column in columns.items() if column is not None and name not in request.aside}
    sample = sample_of_arrays(take, examples.count)
    sample = replace(sample, decisions=examples.decisions, assumptions=tuple(assumed), left_out=left_out)
    return Rows(take, sample, examples.labels, dict(examples.left_out), _batch(take(np.arange(1)).size), examples.files)


def _blank(count: int) -> Sample:
    return replace(sample_of_arrays(lambda rows: np.zeros((len(rows), 1)), count), has_inputs=False)


def _batch(width: int) -> int:
    return max(1, min(2**18, CELLS_AT_ONCE // max(1, width)))


def _as_slice(rows: Array) -> Array | slice:
    return slice(int(rows[0]), int(rows[-1]) + 1) if (np.diff(rows) == 1).all() else rows


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
