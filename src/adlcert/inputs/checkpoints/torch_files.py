"""What `torch.save` wrote. No pickled code ever runs."""

import argparse
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

from adlcert.errors import InputError

SAVE_A_STATE_DICT = 'Save the weights alone: torch.save(model.state_dict(), "weights.pt")'


class Inert:
    """Stands in for every class and function that a pickle names and torch does not allow. It does nothing."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _InertDict:
    """Likewise for a subclass of dict, such as Lightning's hyperparameters, whose items the pickle then sets."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read(path: Path) -> object:
    allowed: list[Any] = [argparse.Namespace]
    if zipfile.is_zipfile(path):
        if any(name.endswith("/constants.pkl") for name in zipfile.ZipFile(path).namelist()):
            raise InputError(f"{path} is a TorchScript program, and loading it would run code. {SAVE_A_STATE_DICT}")
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        allowed = [(_InertDict if name.lower().endswith("dict") else Inert, name) for name in named]
    try:
        with torch.serialization.safe_globals(allowed), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not a checkpoint, or holds a whole pickled model or other objects that could run code. "
            + SAVE_A_STATE_DICT
        ) from error
