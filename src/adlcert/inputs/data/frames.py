"""A table as pandas holds it, for a model that does its own preparation."""

from pathlib import Path
from typing import Any

from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.tables import is_frame
from adlcert.inputs.files import parsing, table_suffix


def read_frame(data: Any, request: DataRequest) -> Any | None:
    """None if `data` is no table. The columns of a file with no header are the integers from 0."""
    import pandas

    if not isinstance(data, Path):
        return (data if hasattr(data, "iloc") else data.to_pandas()) if is_frame(data) else None
    read = {".csv": pandas.read_csv, ".parquet": pandas.read_parquet}.get(table_suffix(data))
    with parsing(data, "a table"):
        return read and read(data)
