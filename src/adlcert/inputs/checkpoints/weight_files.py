"""The named tensors in a checkpoint file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from adlcert.errors import InputError, listed
from adlcert.inputs.checkpoints import torch_files
from adlcert.inputs.checkpoints.torch_files import SAVE_A_STATE_DICT, Inert
from adlcert.inputs.data.array_files import read_npz
from adlcert.inputs.files import existing_file, parsing

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "module", "weights")
_IN_A_FOLDER = ("*.index.json", "*.safetensors", "pytorch_model.bin")


class CheckpointReader(Protocol):
    def __call__(self, path: Path, /) -> object | None:
        """What the file holds, in which `find_state` looks for the tensors. None if the file has another form."""


def read_weight_file(name: str | os.PathLike[str]) -> dict[str, Tensor]:
    path = Path(name).expanduser()
    path = existing_file(_file_in(path) if path.is_dir() else path)
    with parsing(path, "a checkpoint"):
        return find_state(next((saved for read in READERS if (saved := read(path)) is not None), None), str(path))


def find_state(saved: object, source: str) -> dict[str, Tensor]:
    """The state dict inside what was saved, beside an optimizer's state for example."""
    if isinstance(saved, Inert):
        raise InputError(f"{source} holds a whole pickled model, and loading it would run code. {SAVE_A_STATE_DICT}")
    if not isinstance(saved, Mapping):
        raise InputError(f"{source} holds a {type(saved).__name__}, not named tensors. {SAVE_A_STATE_DICT}")
    nested = [key for key in _USUAL_KEYS if isinstance(saved.get(key), Mapping | Inert)]
    filled = [key for key, value in saved.items() if isinstance(value, Mapping) and _tensors_of(value)]
    if usual := [key for key in nested if key in filled]:
        return find_state(saved[usual[0]], source)
    if len(filled) > 1:
        raise InputError(f"{source} holds several sets of tensors: {listed(filled)}. {SAVE_A_STATE_DICT}")
    if filled or nested:
        return find_state(saved[(filled or nested)[0]], source)
    if not (state := _tensors_of(saved)):
        raise InputError(f"{source} holds no tensors. {SAVE_A_STATE_DICT}")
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


def _read_shards(index: Path) -> dict[str, Tensor] | None:
    if index.suffix != ".json":
        return None
    with parsing(index, "the index of a sharded checkpoint"):
        shards = sorted({index.parent / shard for shard in json.loads(index.read_bytes())["weight_map"].values()})
        if any(shard.suffix == ".json" or shard.is_dir() for shard in shards):
            raise ValueError("a shard is not a file of tensors")
    return {name: tensor for shard in shards for name, tensor in read_weight_file(shard).items()}


def _read_safetensors(path: Path) -> dict[str, Tensor] | None:
    with path.open("rb") as file:
        return load_file(path) if file.read(9)[8:] == b"{" else None


def _read_npz(path: Path) -> dict[str, Any] | None:
    return dict(read_npz(path)) if path.suffix.lower() == ".npz" else None


# In order: `torch_files` takes any file that is left.
READERS: tuple[CheckpointReader, ...] = (_read_shards, _read_safetensors, _read_npz, torch_files.read)
