"""Arrays in .npy, .npz, .safetensors and IDX files. They are memory-mapped unless the file is compressed."""

import gzip
import json
import math
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adlcert.errors import InputError
from adlcert.inputs.files import parsing


class Member(NamedTuple):
    """An array of an archive. It is read only if it is needed."""

    read: Callable[[], Any]
    shape: Callable[[], tuple[int, ...]]


Archive = dict[str, Member]

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_SAFETENSORS_TYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "uif" for size in (1, 2, 4, 8)
}


def read_array(path: Path) -> NDArray[Any]:
    """The one array of a .npy or IDX file."""
    with parsing(path, "a .npy or IDX array"), path.open("rb") as file:
        start = file.read(2)
        file.seek(0)
        if start == b"\x93N":
            return _map_npy(path, file)
        if start == b"\x1f\x8b":
            with gzip.open(file) as unzipped:
                dtype, shape = _idx_header(path, unzipped)
                return np.frombuffer(unzipped.read(), dtype).reshape(shape)
        return _mapped(path, *_idx_header(path, file), offset=file.tell())


def read_npz(path: Path) -> Archive:
    with parsing(path, "an .npz archive"), zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}

    def shape(name: str) -> tuple[int, ...]:
        with zipfile.ZipFile(path) as archive:
            return zipped_shape(archive, name)

    return {name: Member(partial(_npz_member, path, info), partial(shape, name)) for name, info in members.items()}


def zipped_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as file:
        return _any_npy_header(file)[0]


def read_safetensors(path: Path) -> Archive:
    from safetensors import safe_open

    with parsing(path, "a safetensors file"), path.open("rb") as file:
        names = safe_open(path, "np").keys()  # the library checks the header against the file
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    return {
        name: Member(
            partial(_safetensors_member, path, name, header[name], 8 + size), partial(tuple, header[name]["shape"])
        )
        for name in names
    }


def _safetensors_member(path: Path, name: str, entry: dict[str, Any], start: int) -> NDArray[Any]:
    if entry["dtype"] not in _SAFETENSORS_TYPES:
        raise InputError(f"{name} in {path} has type {entry['dtype']}. Save data as float32, float16 or integers.")
    return _mapped(path, _SAFETENSORS_TYPES[entry["dtype"]], entry["shape"], start + entry["data_offsets"][0])


def _npz_member(path: Path, member: zipfile.ZipInfo) -> NDArray[Any]:
    with parsing(path, "an .npz archive"), path.open("rb") as file:
        if member.compress_type != zipfile.ZIP_STORED:
            with zipfile.ZipFile(file) as archive, archive.open(member) as unzipped:
                _npy_header(path, unzipped)
                unzipped.seek(0)
                return np.lib.format.read_array(unzipped, allow_pickle=False)
        file.seek(member.header_offset + 26)  # a zip member's header ends with the lengths of its two texts
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        return _map_npy(path, file)


def _map_npy(path: Path, file: BinaryIO) -> NDArray[Any]:
    shape, fortran, dtype = _npy_header(path, file)
    return _mapped(path, dtype, shape[::-1], file.tell()).T if fortran else _mapped(path, dtype, shape, file.tell())


def _any_npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file) if major == 1 else np.lib.format.read_array_header_2_0(file)


def _npy_header(path: Path, file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    header = _any_npy_header(file)
    if header[2].hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which could run code. "
            "Save numbers as `array.astype('float32')` and names as `array.astype(str)`."
        )
    return header


def _idx_header(path: Path, file: Any) -> tuple[str, tuple[int, ...]]:
    zeros, kind, rank = struct.unpack(">HBB", file.read(4))
    if zeros or kind not in _IDX_TYPES:
        raise InputError(
            f"{path} is not a kind of data that adlcert reads. Give .npz, .safetensors, two .npy or IDX files joined "
            "by a comma, .csv, .tsv, .parquet, .jsonl, or a folder of images."
        )
    return _IDX_TYPES[kind], struct.unpack(f">{rank}I", file.read(4 * rank))


def _mapped(path: Path, dtype: Any, shape: tuple[int, ...], offset: int) -> NDArray[Any]:
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    # A plain view, because indexing the memmap subclass is slower.
    return np.asarray(np.memmap(path, dtype, "r", offset, (math.prod(shape),))).reshape(shape)
