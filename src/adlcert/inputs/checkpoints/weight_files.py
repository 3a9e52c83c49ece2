"""The named tensors in a checkpoint file."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from adlcert.errors import InputError, listed
from adlcert.inputs.data.array_files import read_npz
from adlcert.inputs.data.examples import decoded
from adlcert.inputs.files import existing_file, parsing
from adlcert.inputs.pickles import SAVE_A_STATE_DICT, Inert, read_torch_file

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "module", "weights")
_WEIGHT = re.compile(r"\.|^(weight|bias)$")
_IN_A_FOLDER = ("*.safetensors.index.json", "*.index.json", "*.safetensors", "model.safetensors", "pytorch_model.bin")


def read_weight_file(name: str | os.PathLike[str]) -> dict[str, Tensor]:
    path = Path(name).expanduser()
    path = existing_file(_file_in(path) if path.is_dir() else path)
    with parsing(path, "a checkpoint"):
        return find_state(_saved_in(path), str(path))


def find_state(saved: object, source: str) -> dict[str, Tensor]:
    """The state dict inside what was saved, beside an optimizer's state for example."""
    if isinstance(saved, Inert):
        raise InputError(f"{source} holds a whole pickled model, and loading it would run code. {SAVE_A_STATE_DICT}")
    if isinstance(saved, list | tuple) and any(isinstance(item, Mapping) for item in saved):
        saved = dict(enumerate(saved))
    if not isinstance(saved, Mapping):
        raise InputError(f"{source} holds a {type(saved).__name__}, not named tensors. {SAVE_A_STATE_DICT}")
    nested = [key for key in _USUAL_KEYS if isinstance(saved.get(key), Mapping | Inert)]
    filled = [key for key, value in saved.items() if _names_in(value)]
    if usual := [key for key in nested if key in filled]:
        return find_state(saved[usual[0]], source)
    likely = [key for key in filled if any(map(_WEIGHT.search, _names_in(saved[key])))]  # unlike scores or histories
    if likely or any(map(_WEIGHT.search, _tensors_of(saved))):
        filled = nested = likely
    if len(filled) > 1:
        raise InputError(f"{source} holds several sets of tensors: {listed(filled)}. {SAVE_A_STATE_DICT}")
    if filled or nested:
        return find_state(saved[(filled or nested)[0]], source)
    if not (state := _tensors_of(saved)):
        raise InputError(f"{source} holds no tensors. {SAVE_A_STATE_DICT}")
    return state


def _names_in(saved: object, depth: int = 3) -> list[str]:
    """Of the tensors in it and in its own mappings, unless it is an optimizer's state."""
    if not isinstance(saved, Mapping) or "param_groups" in saved or not depth:
        return []
    return [*_tensors_of(saved), *(name for value in saved.values() for name in _names_in(value, depth - 1))]


def _tensors_of(saved: Mapping[Any, Any]) -> dict[str, Tensor]:
    state = {str(decoded(key)): value for key, value in saved.items() if isinstance(value, Tensor)}
    arrays = {str(key): value for key, value in saved.items() if isinstance(value, np.ndarray)}
    return state | {key: torch.from_numpy(value.copy()) for key, value in arrays.items() if value.dtype.kind in "biuf"}


def _file_in(folder: Path) -> Path:
    for pattern in (*_IN_A_FOLDER, "*.pt", "*.pth", "*.ckpt"):
        if len(found := list(folder.glob(pattern))) == 1:
            return found[0]
    raise InputError(f"{folder} is a folder without one clear checkpoint. Name the file itself.")


def _saved_in(path: Path) -> object:
    if path.suffix == ".json":
        shards = sorted({path.parent / shard for shard in json.loads(path.read_bytes())["weight_map"].values()})
        if any(shard.suffix == ".json" or shard.is_dir() for shard in shards):
            raise ValueError("a shard is not a file of tensors")
        return {name: tensor for shard in shards for name, tensor in read_weight_file(shard).items()}
    with path.open("rb") as file:
        if file.read(9)[8:] == b"{":
            return load_file(path)
    return dict(read_npz(path)) if path.suffix.lower() == ".npz" else read_torch_file(path)
