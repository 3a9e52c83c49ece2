"""Every form of data, sent to its reader."""

import os
from pathlib import Path
from typing import Any, Protocol

from adlcert.errors import InputError
from adlcert.inputs.data import archives, arrays, datasets, images, input_tables
from adlcert.inputs.data.examples import DataRequest, Examples
from adlcert.inputs.files import existing_file


class DataReader(Protocol):
    def __call__(self, data: Any, request: DataRequest, /) -> Examples | None:
        """None if `data` has another form. A file or folder comes as a `Path` that exists, and several as a tuple."""


# In order: `arrays` takes any file that is left, and `datasets` anything with a length.
READERS: tuple[DataReader, ...] = (images.read, archives.read, input_tables.read, arrays.read, datasets.read)


def read_examples(data: Any, request: DataRequest) -> Examples:
    if isinstance(data, str | os.PathLike):
        whole = Path(data).expanduser()
        names = [whole] if whole.exists() else [name.strip() for name in os.fspath(data).split(",")]
        data = whole if whole.is_dir() else tuple(map(existing_file, names)) if names[1:] else existing_file(names[0])
    for read in READERS:
        if (examples := read(data, request)) is not None:
            if request.drop and examples.dropped is None:
                raise InputError("--drop leaves columns out of a table, and this data is none.")
            return examples
    raise InputError(
        f"Cannot read a {type(data).__name__} as data. Give a path, (inputs, labels), a DataFrame, a Dataset or a "
        "DataLoader."
    )
