"""An ONNX file, run by onnxruntime."""

import glob
import json
import math
from dataclasses import replace
from hashlib import file_digest, sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from adlcert.certificate.builtin.table import DATE, KINDS, NUMBERS
from adlcert.errors import InputError, listed
from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import Array, DataRequest
from adlcert.inputs.data.layout import plain_layout
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.files import parsing
from adlcert.inputs.given.objects import Opened, Run
from adlcert.inputs.given.outputs import as_output
from adlcert.inputs.given.rows import Rows, Wanted

_TYPES = {"float": "float32", "double": "float64", "string": "object"}


def open_onnx(path: Path) -> Opened:
    if find_spec("onnxruntime") is None:
        raise InputError('Running ONNX needs one more library: pip install onnxruntime, or ".[onnx]".')
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    with parsing(path, "ONNX"):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        reading = json.loads(session.get_modelmeta().custom_metadata_map.get("reading", "{}"))  # `export` writes it
    inputs, outputs = session.get_inputs(), session.get_outputs()
    is_table = inputs[0].name == "numbers" and NUMBERS in reading.get("layout", ())
    by_name = len(inputs) > 1 and not is_table
    at_once = inputs[0].shape[0] if inputs[0].shape and isinstance(inputs[0].shape[0], int) else 0

    def feed(rows: Any) -> dict[str, Array]:
        if is_table and hasattr(rows, "iloc"):
            return dict(zip((each.name for each in inputs), _cells(rows, reading.get("day_first")), strict=False))
        if by_name and not hasattr(rows, "iloc"):
            raise InputError(
                f"{path} has the inputs {listed(each.name for each in inputs)}. Give a table with those columns."
            )
        return {each.name: _fitted(rows[each.name] if by_name else rows, each) for each in inputs}

    def bind(rows: Rows) -> tuple[Run, Run | None]:
        def run(name: str) -> Run:
            def some(positions: Array) -> Array:
                filled = np.resize(positions, at_once or len(positions))
                with users_code(f"Running {path.name}"):
                    (found,) = session.run([name], feed(rows.take(filled)))
                found = [list(row.values()) for row in found] if isinstance(found, list) else found
                return as_output(found, len(filled))[: len(positions)]

            step = at_once or 2**30
            return lambda at: np.concatenate([some(at[start : start + step]) for start in range(0, len(at), step)])

        answers = next(
            (each.name for each in outputs if "int" in each.type or "string" in each.type if "map" not in each.type),
            None,
        )
        scores = next((each.name for each in outputs if "float" in each.type or "double" in each.type), None)
        return run(answers or scores or outputs[0].name), run(scores) if answers and scores else None

    shape = inputs[0].shape[1:] if all(isinstance(size, int) for size in inputs[0].shape[1:]) else []
    channels, *sides = (shape if shape[0] in (1, 3) else [shape[2], *shape[:2]]) if len(shape) == 3 else [0]
    columns = [each.name for each in inputs] if by_name else reading.get("columns")
    wanted = Wanted(columns, math.prod(shape), (sides[1], sides[0]) if sides else None, channels == 1)
    files = [path, *sorted(path.parent.glob(f"{glob.escape(path.name)}?data"))]  # large weights are kept beside it
    digest = sha256(b"".join(map(_digest, files))).hexdigest()
    return Opened("onnx", wanted, bind, tuple(reading.get("classes", ())), digest)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()


def _fitted(rows: Any, wanted: Any) -> Array:
    """In the input's type and shape. Bytes of images are divided by 255 for an input that takes floats."""
    kind, shape = wanted.type.removeprefix("tensor(").rstrip(")"), wanted.shape[1:]
    if kind == "string":
        rows = np.asarray(rows.astype(object).where(rows.notna(), "") if hasattr(rows, "iloc") else rows).astype(str)
    values = rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
    if values.dtype == np.uint8 and values.ndim > 2 and list(values.shape[1:]) != shape:
        values = values.transpose(0, 3, 1, 2) if plain_layout(values, scale=True).channels_last else values
    if values.dtype == np.uint8 and values.ndim > 2 and "int" not in kind:
        values = values / np.float32(255)
    if "int" in kind and values.dtype.kind == "f" and (values != values.round()).any():
        raise InputError(f"The input {wanted.name} takes whole numbers, but the data holds fractions or gaps.")
    if all(isinstance(size, int) for size in shape):
        values = values.reshape(len(values), *shape)
    return values.astype(_TYPES.get(kind, kind))


def _cells(frame: Any, day_first: bool | None) -> tuple[Array, Array]:
    """The numbers and the texts that an exported built-in network takes."""
    request = DataRequest(labelled=False, raw=True, every_row=True, day_first=day_first)
    cells = read_examples(frame, replace(request, features=tuple(map(str, frame.columns)))).fetch(np.arange(len(frame)))
    texts = frame.astype(object).where(frame.notna(), "").to_numpy().astype(str)
    return np.where(cells[KINDS] <= DATE, cells[NUMBERS], np.float32("nan")), np.char.strip(texts).astype(object)
