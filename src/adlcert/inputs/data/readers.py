"""Every form of data, sent to its reader."""

import os
from pathlib import Path
from typing import Any

from adlcert.errors import InputError
from adlcert.inputs.data import arrays, datasets, images, input_tables
from adlcert.inputs.data.array_files import stored_in
from adlcert.inputs.data.examples import DataRequest, Examples
from adlcert.inputs.files import existing_file


def read_examples(data: Any, request: DataRequest) -> Examples:
    """Each reader gives None for data of another form."""
    source = "the data"
    if isinstance(data, str | os.PathLike):
        whole = Path(source := os.fspath(data)).expanduser()
        names = [whole] if whole.exists() else [name.strip() for name in source.split(",")]
        data = whole if whole.is_dir() else tuple(map(existing_file, names)) if names[1:] else existing_file(names[0])
    if (examples := images.read(data, request)) is None:
        data = stored_in(data) if isinstance(data, Path) else [data] if hasattr(data, "getbands") else data
        examples = input_tables.read(data, request) or arrays.read(data, request, source)
    if not (examples := examples or datasets.read(data, request)):
        forms = "a path, (inputs, labels), a DataFrame, a Dataset or a DataLoader"
        raise InputError(f"Cannot read a {type(data).__name__} as data. Give {forms}.")
    if request.drop and examples.dropped is None:
        raise InputError("--drop leaves columns out of a table, and this data is none.")
    return examples
