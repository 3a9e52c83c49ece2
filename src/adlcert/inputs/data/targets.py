"""What is known of each example beside its inputs and its class: a number, several labels, or its group."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.choices import label_key
from adlcert.certificate.network import TaskType
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import Array, as_array
from adlcert.inputs.data.frames import read_values
from adlcert.inputs.data.labels import GAPS, distinct, numbered
from adlcert.inputs.data.left_out import as_column
from adlcert.inputs.data.options import DataOptions

NUMBER = ("value",)  # a regression's one output
_TRUTHS = {"0": 0, "1": 1, "no": 0, "yes": 1, "n": 0, "y": 1}


def with_targets(sample: Sample, labels: Array, left_out: Mapping[str, Any], options: DataOptions) -> Sample:
    """For regression, or for several labels."""
    if options.task == "regression":
        return replace(sample, labels=_numbers(labels), classes=NUMBER)
    first, *others = options.label_names or [""]
    columns = [labels, *(_column(left_out, name, len(labels), "--label") for name in others)] if others else labels.T
    if not others and (labels.ndim != 2 or labels.shape[1] < 2):
        raise InputError(
            "hamming is for several yes-or-no labels an example. Name their columns, as in --label a,b,c, or give "
            "the labels as an array with a column for each."
        )
    names = (first, *others) if others else numbered(len(columns))
    return replace(sample, labels=torch.stack(list(map(_truths, columns, names)), 1), classes=names)


def without_labels(sample: Sample, classes: tuple[str, ...], task: TaskType) -> Sample:
    """Zeros, in the form of the task's labels."""
    shape = (len(sample), len(classes)) if task == "multilabel" else (len(sample),)
    return sample.with_labels(torch.zeros(shape, dtype=torch.float64 if task == "regression" else torch.int64), classes)


def with_groups(sample: Sample, left_out: Mapping[str, Any], options: DataOptions) -> Sample:
    if (group := options.group) is None:
        return sample
    if options.group_name is not None:
        values = _column(left_out, options.group_name, len(sample), "--group")
    else:
        given = read_values(group, "The groups") if isinstance(group, str | os.PathLike) else group
        if (found := as_column(given, len(sample))) is None:
            raise InputError(f"`group` must be a column's name, or hold one name for each of {len(sample):,} examples.")
        values = found
    names, places = distinct(values, "group")
    if gaps := GAPS.intersection(names):
        raise InputError(f"Some examples have the group {min(gaps)!r}. Fill in their groups, or leave them out.")
    # Merging two groups can only loosen a bound, and splitting one can void it.
    keys, numbers = np.unique([label_key(name).casefold() for name in names], return_inverse=True)
    if not numbers.any():
        raise InputError(f"Every example is in the group {names[0]!r}, and one group is one draw. Check --group.")
    said = f"The groups are in {options.group_name!r}." if options.group_name else "The groups were given as an array."
    return replace(
        sample,
        groups=torch.from_numpy(numbers[places]),
        group_names=frozenset(keys.tolist()),
        decisions=(*sample.decisions, said),
    )


def _column(left_out: Mapping[str, Any], name: str, count: int, option: str) -> Array:
    if name not in left_out:
        raise InputError(f"The data has no column or key {name!r} ({option}), apart from its labels.")
    if (values := as_column(left_out[name], count)) is None:
        raise InputError(f"{name!r} ({option}) must hold one number or name for each example.")
    return values


def _numbers(labels: Array) -> Tensor:
    if labels.size != len(labels):
        raise InputError(f"The labels have shape {labels.shape}, and regression takes one number for each example.")
    try:
        values = as_array(labels, "The labels").reshape(-1).astype(np.float64) + 0.0  # not −0
    except (TypeError, ValueError) as error:
        raise InputError(f"Regression needs labels that are numbers ({error}). Check --label.") from None
    if len(faults := np.flatnonzero(~(np.abs(values) <= 1e30))):
        raise InputError(f"The label of example {faults[0]} is {values[faults[0]]}. Label it, or leave it out.")
    return torch.from_numpy(values)


def _truths(column: Array, name: str) -> Tensor:
    names, places = distinct(column)
    if others := [text for text in names if label_key(text).lower() not in _TRUTHS]:
        raise InputError(f"The label {name!r} must be 0 or 1, true or false, or yes or no, not {listed(others)}.")
    return torch.tensor([_TRUTHS[label_key(text).lower()] for text in names])[places]
