"""Arrays in .npy, .npz, .safetensors, .pt and IDX files. They are memory-mapped unless the file is compressed."""

import gzip
import json
import math
import re
import struct
import zipfile
from collections import UserDict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from adlcert.errors import InputError
from adlcert.inputs.files import kind_of, parsing
from adlcert.inputs.pickles import InertUnpickler, read_torch_file, revived

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class Archive(UserDict[str, Any]):
    """Holds a function for each array, and calls it only when the array is looked up."""

    zip: zipfile.ZipFile  # of an .npz file, as in what `np.load` returns

    def __getitem__(self, name: str) -> Any:
        return self.data[name]()


def stored_in(path: Path) -> Any:
    """The array, the named arrays or the parts that a file holds. A table stays a path."""
    with parsing(path, "data"):
        if (kind := kind_of(path)) == ".pt":
            return revived(read_torch_file(path))
        if kind != ".npz":
            return _read_safetensors(path) if kind == ".safetensors" else path if kind else _read_array(path)
        if not {"format", "shape", "data"} <= set(archive := read_npz(path)):
            return archive
        import scipy.sparse

        return scipy.sparse.load_npz(path)


def _read_array(path: Path) -> NDArray[Any]:
    """The one array of a .npy or IDX file."""
    with path.open("rb") as file:
        if (start := file.peek(2)[:2]) == b"\x1f\x8b":
            dtype, shape = _idx_header(path, unzipped := gzip.GzipFile(fileobj=file))
            return np.frombuffer(unzipped.read(), dtype).reshape(shape)
        return _map_npy(path, file) if start == b"\x93N" else _mapped(path, *_idx_header(path, file), file.tell())


def read_npz(path: Path) -> Archive:
    zipped = zipfile.ZipFile(path)
    members = [member for member in zipped.infolist() if member.filename.endswith(".npy")]
    arrays = Archive({member.filename[:-4]: partial(_npz_member, path, zipped, member) for member in members})
    arrays.zip = zipped
    return arrays


def zipped_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as file:
        return _npy_header(file)[0]


def _read_safetensors(path: Path) -> Archive:
    def member(name: str) -> NDArray[Any]:
        entry = header[name]
        if not (found := re.fullmatch(r"([UIF])(8|16|32|64)|BOOL", entry["dtype"])):
            raise InputError(f"{name} in {path} has type {entry['dtype']}. Save data as float32, float16 or integers.")
        dtype = f"<{found[1].lower()}{int(found[2]) // 8}" if found[1] else "?"
        return _mapped(path, dtype, entry["shape"], 8 + size + entry["data_offsets"][0])

    names = safe_open(path, "np").keys()  # the library checks the header against the file
    with path.open("rb") as file:
        header = json.loads(file.read(size := int.from_bytes(file.read(8), "little")))
    return Archive({name: partial(member, name) for name in names})


def _npz_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with parsing(path, "an .npz archive"), path.open("rb") as file:
        if member.compress_type != zipfile.ZIP_STORED:
            with archive.open(member) as unzipped:
                if _npy_header(unzipped)[2].hasobject:
                    return revived(InertUnpickler(unzipped, {}).load())
                unzipped.seek(0)
                return np.lib.format.read_array(unzipped, allow_pickle=False)
        file.seek(member.header_offset + 26)  # a zip member's header ends with the lengths of its two texts
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        return _map_npy(path, file)


def _map_npy(path: Path, file: BinaryIO) -> NDArray[Any]:
    shape, fortran, dtype = _npy_header(file)
    if dtype.hasobject:
        return revived(InertUnpickler(file, {}).load())
    return _mapped(path, dtype, shape[::-1], file.tell()).T if fortran else _mapped(path, dtype, shape, file.tell())


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file) if major == 1 else np.lib.format.read_array_header_2_0(file)


def _idx_header(path: Path, file: Any) -> tuple[str, tuple[int, ...]]:
    zeros, kind, rank = struct.unpack(">HBB", file.read(4))
    if zeros or kind not in _IDX_TYPES:
        kinds = ".npz, .safetensors, .pt, two .npy or IDX files joined by a comma, .csv, .xlsx, .parquet, .jsonl"
        raise InputError(f"{path} is not a kind of data that adlcert reads. Give {kinds}, or a folder of images.")
    return _IDX_TYPES[kind], struct.unpack(f">{rank}I", file.read(4 * rank))


def _mapped(path: Path, dtype: Any, shape: tuple[int, ...], offset: int) -> NDArray[Any]:
    flat = np.memmap(path, dtype, "r", offset, (count,)) if (count := math.prod(shape)) else np.empty(0, dtype)
    return np.asarray(flat).reshape(shape)  # a plain view, because indexing the memmap subclass is slower
