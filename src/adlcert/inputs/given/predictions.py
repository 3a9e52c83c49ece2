"""A model's predictions, in the order of the data."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adlcert.certificate.choices import as_number, label_key
from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import Array, DataRequest
from adlcert.inputs.data.frames import read_frame, read_values
from adlcert.inputs.data.input_tables import IDENTIFIER
from adlcert.inputs.data.labels import distinct, numbered
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.roles import LABEL_NAMES
from adlcert.inputs.files import existing_file
from adlcert.inputs.given.rows import ANSWERS, SCORES, Rows

TRUTHS = (*LABEL_NAMES, "y_true", "true", "truth", "actual")
ONE_COLUMN = "Keep only the answers, in a column `prediction`, or the scores, in a column named after each class."


class Predictions(NamedTuple):
    answers: Array  # a row for each example: one answer, or scores
    scores: Array | None = None  # beside answers
    classes: tuple[str, ...] = ()  # that the columns of scores are named after
    decisions: tuple[str, ...] = ()
    ids: Mapping[str, Array] = {}  # its columns that name rows or groups


def read_predictions(source: Any, rows: Rows, options: DataOptions) -> Predictions:
    labels = rows.labels
    assert labels is not None
    source = existing_file(source) if isinstance(source, str | os.PathLike) else source
    if hasattr(source, "iloc"):
        _require_same_order("index", source.index, rows.index, by_default=True)
    if (frame := read_frame(source, DataRequest(labelled=False, raw=True))) is None:
        found = Predictions(read_values(source, "The predictions"))
    else:
        frame = frame.set_axis([str(key).strip() for key in frame], axis=1)
        ids = {
            name: frame[name].to_numpy() for name in frame if name == options.group_name or IDENTIFIER.fullmatch(name)
        }
        found = _from_frame(frame, rows, options, source)._replace(ids=ids if len(frame) == len(labels) else {})
    if found.answers.shape[:1] != (len(labels),) or found.answers.ndim > 2:
        raise InputError(
            f"The data has {len(labels):,} examples, but the predictions have shape {found.answers.shape}. Give one "
            "row for each, in the data's order: an answer, or a score for each class."
        )
    values = found.answers.reshape(len(labels), -1)
    if values.dtype.kind == "f" and len(gaps := np.flatnonzero(np.isnan(values).any(1))):
        raise InputError(
            f"Example {gaps[0]} has no prediction. Give it one, even a wrong one, and keep it in the data."
        )
    is_several = options.task == "classification" and values.shape[1] > 1 and values.dtype.kind in "biuf"
    if is_several and not np.allclose(values.sum(1), 1) and any(_is_same(column, labels) for column in values.T):
        raise InputError(f"A column of the predictions is the labels themselves. {ONE_COLUMN}")
    return found._replace(answers=values)


def _from_frame(frame: Any, rows: Rows, options: DataOptions, source: Any) -> Predictions:
    labels = rows.labels
    assert labels is not None
    names = [name for name in frame if name not in ("file", options.group_name) and not IDENTIFIER.fullmatch(name)]
    for name in frame.columns.difference(names):
        ours = rows.files if name == "file" and rows.files else rows.left_out.get(name)
        _require_same_order(name, frame[name], ours, by_default=name.startswith("Unnamed"))
    if options.task == "multilabel":
        return Predictions(frame[_several_labels(names, options.label_names or numbered(labels.shape[1]))].to_numpy())
    keys = [] if options.task == "regression" or labels.ndim > 1 else list(map(label_key, distinct(labels)[0]))
    if frame.shape[1] == 1 and isinstance(source, Path) and abs(len(frame) - len(labels)) == 1:
        return Predictions(_with_or_without_header(frame, keys, len(labels)))
    truths = {*TRUTHS, (rows.label or "").lower()} - set(keys) if len(names) > 1 else set()
    answers = [name for name in names if ANSWERS.fullmatch(name)][:1]
    others = [name for name in names if name not in answers and name.lower() not in truths]
    scores, classes = _scores_among(frame, others, keys)
    if not (answers or scores or len(others) == 1):
        raise InputError(f"Cannot tell which of {listed(names)} holds the predictions. {ONE_COLUMN}")
    if not (answers or scores) and names[1:] and np.array_equal(frame[others[0]].to_numpy(), labels):
        raise InputError(f"The column {others[0]!r} of the predictions is the labels themselves. {ONE_COLUMN}")
    read = [frame[columns].to_numpy() for columns in (answers, scores) if columns] or [frame[others].to_numpy()]
    if answers and keys and not set(map(label_key, distinct(read[0], "prediction")[0])) & set(keys):
        read, scores, classes = read[:1], [], ()  # the column `prediction` holds scores itself
    said = f"The predictions are read from {listed(map(repr, answers + scores or others))}."
    return Predictions(read[0], read[1] if read[1:] else None, classes, (said,))


def _scores_among(frame: Any, names: list[str], keys: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """The columns that are surely scores, and the classes that they are named after."""
    if not keys:
        return [], ()
    names = [name for name in names if frame[name].dtype.kind in "biuf"]
    named = {name: key for name in names for key in keys if key in map(label_key, re.split(r"^[^_ ]*[_ ]", name))}
    if set(named.values()) == set(keys) and len(named) == len(keys):
        return list(named), tuple(named.values())
    if len(keys) == 2 and len(lone := [name for name in names if name in named or SCORES.fullmatch(name)]) == 1:
        return lone, tuple(sorted(keys, key=named[lone[0]].__eq__)) if lone[0] in named else ()
    counted = tuple(re.sub(r"^\D*", "", name) for name in names) in (numbered(len(names)), numbered(len(names), 1))
    add_up = bool(names) and np.allclose(frame[names].to_numpy(float).sum(1), 1, atol=0.02)
    return (names, ()) if len(names) >= len(keys) and (counted or add_up) else ([], ())


def _several_labels(names: list[str], labels: Sequence[str]) -> list[str]:
    names = [name for name in names if not ANSWERS.fullmatch(name)]
    if len(names) != len(labels):
        raise InputError(f"The predictions have the columns {listed(names)}. Keep one for each of {listed(labels)}.")
    ends = [[name for name in names if re.search(rf"(^|\W|_){re.escape(label)}($|\W|_)", name)] for label in labels]
    if set(names) == set(labels):
        return list(labels)
    return [found[0] for found in ends] if all(len(found) == 1 for found in ends) else names


def _with_or_without_header(frame: Any, keys: list[str], count: int) -> Array:
    """In a file of one column, a first row that is a label or a number is no header, and any other is one."""
    values, name = frame.to_numpy(), frame.columns[0]
    if len(values) > count:
        return (
            values if label_key(str(values[0, 0])) in keys or as_number(str(values[0, 0])) is not None else values[1:]
        )
    if label_key(name) in keys or (as_number(name) is not None and name != "0"):
        return np.insert(values, 0, name if values.dtype == object else float(label_key(name)), axis=0)
    return values


def _require_same_order(name: str, theirs: Any, ours: Any, *, by_default: bool) -> None:
    """`by_default` says that 0, 1, 2 … is only what pandas gives rows that have no names."""
    if ours is None or len(theirs) != len(ours):
        return
    theirs, ours = np.asarray(theirs), np.asarray(ours)
    if np.array_equal(theirs, ours) or (by_default and np.array_equal(theirs, np.arange(len(theirs)))):
        return
    theirs, ours = theirs.astype(str), ours.astype(str)
    if not np.array_equal(theirs, ours) and np.array_equal(np.sort(theirs), np.sort(ours)):
        raise InputError(f"By their {name}, the predictions are in another order than the data. Put them in its order.")


def _is_same(column: Array, labels: Array) -> bool:
    return labels.size == len(column) and labels.dtype.kind in "biuf" and np.array_equal(column, labels.reshape(-1))
