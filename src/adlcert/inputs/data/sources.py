"""Every form of data, sent to its reader."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from adlcert.errors import InputError
from adlcert.inputs.data.archives import from_archive, from_mapping
from adlcert.inputs.data.array_files import read_array, read_npz, read_safetensors
from adlcert.inputs.data.datasets import from_dataset, from_loader
from adlcert.inputs.data.examples import DataRequest, Examples, as_array, from_arrays, name_parts
from adlcert.inputs.data.tables import from_frame, from_table_file
from adlcert.inputs.files import existing_file, table_suffix

_ARCHIVES = {".npz": read_npz, ".safetensors": read_safetensors}
_TABLES = {".csv", ".tsv", ".tab", ".txt", ".data", ".parquet", ".pq", ".jsonl", ".ndjson"}


def read_examples(data: Any, request: DataRequest) -> Examples:
    if isinstance(data, str | os.PathLike):
        return _from_path(os.fspath(data), request)
    if isinstance(data, DataLoader):
        return from_loader(data, request)
    if isinstance(data, Mapping):
        return from_mapping(data, request)
    if is_table(data):
        return from_frame(data, request)
    if isinstance(data, Tensor | np.ndarray) or hasattr(data, "tocsr"):
        return _from_parts([data], request)
    if isinstance(data, tuple | list) and are_parts(data, request):
        return _from_parts(data, request)
    if isinstance(data, Dataset) or (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        return from_dataset(data, request)
    raise InputError(
        f"Cannot read a {type(data).__name__} as data. Give a path, (inputs, labels), a DataFrame, a Dataset or a "
        "DataLoader."
    )


def data_paths(name: str) -> list[Path]:
    """The one path that `name` is, or the several that it joins with commas."""
    whole = Path(name).expanduser()
    return [whole] if whole.exists() else [Path(part.strip()).expanduser() for part in name.split(",")]


def _from_path(name: str, request: DataRequest) -> Examples:
    paths = data_paths(name)
    if len(paths) > 1:
        return _from_parts(paths, request)
    if paths[0].is_dir():
        from adlcert.inputs.data.images import from_folder

        return from_folder(paths[0], request)
    path = existing_file(paths[0])
    suffix = table_suffix(path)
    if suffix in _ARCHIVES:
        return from_archive(_ARCHIVES[suffix](path), request, str(path))
    if suffix in _TABLES:
        return from_table_file(path, suffix, request)
    array = read_array(path)
    if request.labelled:
        raise InputError(f"{path} holds one array, so no labels. Name both files, joined by a comma: {path},LABELS")
    return _from_parts([array], request)


def _from_parts(parts: Any, request: DataRequest) -> Examples:
    parts = [read_array(existing_file(part)) if isinstance(part, str | os.PathLike) else part for part in parts]
    if is_table(parts[0]) and len(parts) == 1 + request.labelled:
        table = from_frame(parts[0], replace(request, labelled=False), inputs_only=True)
        if not request.labelled:
            return table
        labels = as_array(parts[1], "The labels")
        if labels.shape[:1] != (table.count,):
            raise InputError(f"The table has {table.count:,} rows, but the labels have shape {labels.shape}.")
        return replace(table, labels=labels)
    return from_arrays(*name_parts(parts, request))


def is_table(data: Any) -> bool:
    return type(data).__module__.split(".")[0] in ("pandas", "pyarrow") and hasattr(data, "columns")


def are_parts(data: tuple[Any, ...] | list[Any], request: DataRequest) -> bool:
    """True for (inputs, labels); False for a list of examples."""
    if isinstance(data, tuple):
        return bool(data) and not all(isinstance(item, tuple) for item in data)
    return request.labelled and len(data) == 2 and not isinstance(data[1], tuple | Mapping)
