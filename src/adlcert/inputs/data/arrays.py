"""One array, or (inputs, labels): in memory, or as .npy or IDX files."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from adlcert.errors import InputError
from adlcert.inputs.data import input_tables
from adlcert.inputs.data.array_files import read_array
from adlcert.inputs.data.examples import DataRequest, Examples, as_array, from_arrays
from adlcert.inputs.data.roles import are_parts, name_parts
from adlcert.inputs.files import existing_file


def read(data: Any, request: DataRequest) -> Examples | None:
    if isinstance(data, Path | Tensor | np.ndarray) or hasattr(data, "tocsr"):
        parts = [data]
    elif are_parts(data, request):
        parts = data
    else:
        return None
    parts = [read_array(existing_file(part)) if isinstance(part, str | os.PathLike) else part for part in parts]
    if isinstance(data, Path) and request.labelled:
        raise InputError(f"{data} holds one array, so no labels. Name both files, joined by a comma: {data},LABELS")
    may_be_table = len(parts) == (2 if request.labelled else 1)
    table = input_tables.read(parts[0], replace(request, labelled=False), inputs_only=True) if may_be_table else None
    if table is None:
        return from_arrays(*name_parts(parts, request))
    labels = as_array(parts[1], "The labels") if request.labelled else None
    if labels is not None and labels.shape[:1] != (table.count,):
        raise InputError(f"The table has {table.count:,} rows, but the labels have shape {labels.shape}.")
    return replace(table, labels=labels)
