"""What `torch.save` or NumPy pickled. Nothing that a pickle names is ever called, but for torch's own tensors."""

import pickle
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._utils import IMPORT_MAPPING, NAME_MAPPING

from adlcert.errors import InputError

SAVE_A_STATE_DICT = 'Save the weights alone: torch.save(model.state_dict(), "weights.pt")'


class Inert:
    """Stands in for a class or function that a pickle names. It only keeps what it is given."""

    path = ""
    state: Any = None
    container: Any = None  # torch's loader fills only plain dicts and lists, not a deque or a subclass of dict

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        type(self).container = type("Dict", (), {"__new__": lambda *_: OrderedDict()})

    def append(self, item: Any) -> None:
        type(self).container = type("List", (), {"__new__": lambda *_: []})


class InertUnpickler(pickle.Unpickler):
    def __init__(self, file: Any, named: dict[str, Any]) -> None:
        super().__init__(file, encoding="latin-1")
        self.named = named

    def find_class(self, module: str, name: str) -> Any:
        path = ".".join(NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name)))  # from Python 2's
        return self.named.setdefault(path, type("Inert", (Inert,), {"path": path}))

    def persistent_load(self, key: Any) -> Any:
        return key[1]  # a class, in the old format's whole models


def read_torch_file(path: Path) -> object:
    """A dry run finds a stand-in for all that torch's restricted loader does not allow. That loader then reads it."""
    named: dict[str, Any] = {}
    members = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    if any(name.endswith("/constants.pkl") for name in members):
        raise InputError(f"{path} is a TorchScript program, and loading it would run code. {SAVE_A_STATE_DICT}")
    main = next((name for name in members if name.endswith("/data.pkl")), None)
    with zipfile.ZipFile(path).open(main) if main else path.open("rb") as file:
        if file.read(2) in (b"\x80\x04", b"\x80\x05"):
            again = f"torch.save(torch.load({str(path)!r}, weights_only=False), 'again.pt')"
            raise InputError(f"torch cannot safely read the pickle protocol of {path}. If you trust the file: {again}")
        file.seek(0)
        for _ in range(1 if main else 4):  # the old format has three short pickles first
            InertUnpickler(file, named).load()
    allowed = torch.serialization.safe_globals([(kind.container or kind, name) for name, kind in named.items()])
    try:
        with allowed, path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds a whole pickled model, or could run code. {SAVE_A_STATE_DICT}") from error


def revived(value: Any) -> Any:
    """With NumPy's arrays and numbers, and a TensorDataset's tensors, rebuilt from what their stand-ins kept."""
    if isinstance(value, dict):
        return {key: revived(item) for key, item in value.items()}
    if not isinstance(value, Inert):
        return type(value)(map(revived, value)) if type(value) in (list, tuple) else value
    if value.path.endswith(".TensorDataset"):
        return value.state["tensors"]
    if not value.path.endswith(("multiarray._reconstruct", "multiarray.scalar")):
        raise InputError(f"The data holds a pickled {value.path}, which could run code. Save numbers and texts only.")
    _, shape, kind, fortran, data = value.state or (1, (), value.arguments[0], False, value.arguments[1])
    if isinstance(data, list):
        return np.fromiter(map(revived, data), object).reshape(shape)
    array = np.frombuffer(data, np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1]))  # never of objects
    return array.reshape(shape, order="F" if fortran else "C")[()]
