"""The columns and keys that are neither input nor label. The guards look among them for groups and row numbers."""

import math
from collections.abc import Sized
from typing import Any

import numpy as np

from adlcert.inputs.data.examples import Array, as_array


def as_column(values: Any, count: int) -> Array | None:
    """`values`, if they are one number or name for each of `count` examples."""
    shape = (len(values),) if isinstance(values, list | tuple) else tuple(getattr(values, "shape", ()))
    if shape not in ((count,), (count, 1)):
        return None
    if hasattr(values, "shape") and (values := as_array(values, "The values").reshape(-1)).dtype.kind != "O":
        return values
    column = np.fromiter(map(single_value, values), object)  # an array of strings would pad all to the longest
    return None if any(cell is ... for cell in column) else column


def single_value(cell: Any) -> Any:
    """A number or a name, out of any tensor or list of one. `...` stands for anything larger."""
    if hasattr(cell, "tolist") and math.prod(cell.shape) == 1:
        cell = cell.tolist()
    if isinstance(cell, list | tuple) and len(cell) == 1:
        return single_value(cell[0])
    if isinstance(cell, str | bytes):
        return cell.strip()
    return ... if isinstance(cell, Sized) or hasattr(cell, "getbands") else cell  # the second is a Pillow image
