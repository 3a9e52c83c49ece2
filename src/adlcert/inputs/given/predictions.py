"""A model's predictions, in the order of the data."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from adlcert.certificate.choices import as_number, label_key
from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import Array, DataRequest
from adlcert.inputs.data.frames import read_frame, read_values
from adlcert.inputs.data.input_tables import IDENTIFIER
from adlcert.inputs.data.labels import distinct
from adlcert.inputs.files import existing_file

ANSWERS = ("prediction", "predictions", "predicted", "pred", "y_pred")


def read_predictions(source: Any, labels: Array, outputs: Sequence[str] = ()) -> tuple[Array, tuple[str, ...]]:
    """A row for each example, and the classes that its columns are named after. `outputs` names several labels."""
    source = existing_file(source) if isinstance(source, str | os.PathLike) else source
    names: tuple[str, ...] = ()
    if (frame := read_frame(source, DataRequest(labelled=False, raw=True))) is not None:
        values, names = _from_frame(frame, labels, outputs, from_file=isinstance(source, os.PathLike))
    else:
        values = read_values(source, "The predictions")
    if values.shape[:1] != (len(labels),) or values.ndim > 2:
        raise InputError(
            f"The data has {len(labels):,} examples, but the predictions have shape {values.shape}. Give one row for "
            "each, in the data's order: an answer, or a score for each class."
        )
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "f" and len(gaps := np.flatnonzero(np.isnan(values).any(1))):
        raise InputError(
            f"Example {gaps[0]} has no prediction. Give it one, which may be wrong, and keep it in the data."
        )
    return values, names


def _from_frame(frame: Any, labels: Array, outputs: Sequence[str], from_file: bool) -> tuple[Array, tuple[str, ...]]:
    columns = {str(key).strip(): key for key in frame.columns}
    answers = [name for name in columns if name.lower() in ANSWERS]
    if len(outputs) > 1 and set(outputs) <= columns.keys():
        answers = list(outputs)
    kept = answers or [name for name in columns if name != "file" and not IDENTIFIER.fullmatch(name)]
    values = frame[[columns[name] for name in kept]].to_numpy()
    keys = (
        set()
        if labels.ndim > 1 or (labels.dtype.kind == "f" and len(np.unique(labels)) > 1000)
        else set(map(label_key, distinct(labels)[0]))
    )
    if len(kept) == 1:  # a first row that is a label or a number is no header, and any other is one
        if (
            from_file
            and len(values) == len(labels) - 1
            and (label_key(kept[0]) in keys or as_number(kept[0]) is not None)
        ):
            values = np.insert(values, 0, kept[0] if values.dtype == object else float(label_key(kept[0])), axis=0)
        elif from_file and len(values) == len(labels) + 1 and label_key(str(values[0, 0])) not in keys:
            values = values[1:]
        return values, ()
    if values.dtype.kind not in "biuf":
        raise InputError(f"Cannot tell which of {listed(kept)} holds the predictions. Call that column `prediction`.")
    for cut in range(len(os.path.commonprefix(kept)) + 1):  # noqa: RUF071 (p_cat and p_dog name the classes too)
        if keys and keys <= {label_key(name[cut:]) for name in kept}:
            return values, tuple(name[cut:] for name in kept)
    return values, ()
