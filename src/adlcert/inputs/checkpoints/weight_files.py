"""The named tensors in a checkpoint file. No pickled code ever runs."""

import argparse
import json
import os
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adlcert.errors import InputError
from adlcert.inputs.data.array_files import read_npz
from adlcert.inputs.files import existing_file, listed, parsing

_NESTS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "module", "weights")
_IN_A_FOLDER = ("*.index.json", "*.safetensors", "pytorch_model.bin")
_SAVE_A_STATE_DICT = 'Save the weights alone: torch.save(model.state_dict(), "weights.pt")'


class _Inert:
    """Stands in for every class and function that a pickle names and torch does not allow. It does nothing."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _InertDict:
    """Likewise for a subclass of dict, such as Lightning's hyperparameters, whose items the pickle then sets."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_weight_file(name: str | os.PathLike[str]) -> dict[str, Tensor]:
    path = Path(name).expanduser()
    path = existing_file(_file_in(path) if path.is_dir() else path)
    return _read_shards(path) if path.suffix == ".json" else _read_one(path)


def find_state(saved: object, source: str) -> dict[str, Tensor]:
    """The state dict inside what was saved, beside an optimizer's state for example."""
    if isinstance(saved, _Inert):
        raise InputError(f"{source} holds a whole pickled model, and loading it would run code. {_SAVE_A_STATE_DICT}")
    if not isinstance(saved, Mapping):
        raise InputError(f"{source} holds a {type(saved).__name__}, not named tensors. {_SAVE_A_STATE_DICT}")
    nests = [key for key in _NESTS if isinstance(saved.get(key), Mapping | _Inert)]
    filled = [key for key, value in saved.items() if isinstance(value, Mapping) and _tensors_of(value)]
    if usual := [key for key in nests if key in filled]:
        return find_state(saved[usual[0]], source)
    if len(filled) > 1:
        raise InputError(f"{source} holds several sets of tensors: {listed(filled)}. {_SAVE_A_STATE_DICT}")
    if filled or nests:
        return find_state(saved[(filled or nests)[0]], source)
    if not (state := _tensors_of(saved)):
        raise InputError(f"{source} holds no tensors. {_SAVE_A_STATE_DICT}")
    return state


def _tensors_of(saved: Mapping[Any, Any]) -> dict[str, Tensor]:
    state = {str(key): value for key, value in saved.items() if isinstance(value, Tensor)}
    arrays = {str(key): value for key, value in saved.items() if isinstance(value, np.ndarray)}
    return state | {key: torch.from_numpy(value.copy()) for key, value in arrays.items() if value.dtype.kind in "biuf"}


def _file_in(folder: Path) -> Path:
    for pattern in _IN_A_FOLDER:
        if len(found := list(folder.glob(pattern))) == 1:
            return found[0]
    raise InputError(f"{folder} is a folder without one clear checkpoint. Name the file itself.")


def _read_shards(index: Path) -> dict[str, Tensor]:
    with parsing(index, "the index of a sharded checkpoint"):
        shards = sorted({index.parent / shard for shard in json.loads(index.read_bytes())["weight_map"].values()})
    return {name: tensor for shard in shards for name, tensor in _read_one(existing_file(shard)).items()}


def _read_one(path: Path) -> dict[str, Tensor]:
    with parsing(path, "a checkpoint"):
        with path.open("rb") as file:
            start = file.read(9)
        if start[8:] == b"{":
            from safetensors.torch import load_file

            return find_state(load_file(path), str(path))
        if path.suffix.lower() == ".npz":
            return find_state({name: member.read() for name, member in read_npz(path).items()}, str(path))
        return find_state(_unpickle(path), str(path))


def _unpickle(path: Path) -> object:
    allowed: list[Any] = [argparse.Namespace]
    if zipfile.is_zipfile(path):
        if any(name.endswith("/constants.pkl") for name in zipfile.ZipFile(path).namelist()):
            raise InputError(f"{path} is a TorchScript program, and loading it would run code. {_SAVE_A_STATE_DICT}")
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        allowed = [(_InertDict if name.lower().endswith("dict") else _Inert, name) for name in named]
    try:
        with torch.serialization.safe_globals(allowed), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not a checkpoint, or holds a whole pickled model or other objects that could run code. "
            + _SAVE_A_STATE_DICT
        ) from error
