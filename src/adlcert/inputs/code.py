"""The only place that runs the user's Python: names such as `file.py:name`, and errors raised behind them."""

import importlib
import importlib.util
import random
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from adlcert.errors import InputError
from adlcert.inputs.files import reported

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    str(Path(torch.__file__).parent),
    str(Path(__file__).parents[1]),
    "<frozen",
)


def named_object(spec: str) -> Any:
    """The object that `file.py:name` or `package.module:name` names."""
    home, _, name = spec.rpartition(":")
    is_module = all(part.isidentifier() for part in home.split("."))
    if not name or not (home.endswith(".py") or is_module):
        raise InputError(f"{spec!r} does not name Python code. Write file.py:name or package.module:name.")
    with users_code(f"Importing {home}"):
        module = _run_file(Path(home).expanduser()) if home.endswith(".py") else _import(home)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{home} has no {name!r}. It defines: {', '.join(defined) or 'nothing'}.") from None


@contextmanager
def users_code(action: str) -> Iterator[None]:
    """Report a failure as the user's, with their line. What they print stays out of standard output."""
    with reported(lambda error: f"{action} failed. {describe(error)}"), redirect_stdout(sys.stderr):
        yield


def describe(error: BaseException) -> str:
    """An exception, and the last line of the user's own code that led to it."""
    text = f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_LIBRARIES)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {text}\n    {frames[-1].line}" if frames else text


@contextmanager
def random_states_kept(seed: int | None = None) -> Iterator[None]:
    """Put the global random states of torch, NumPy and `random` back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
                np.random.seed(seed)
                random.seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def isolated() -> Iterator[None]:
    """Around a whole call: it leaves the caller's random states alone, and is deaf to the caller's torch modes."""
    with (
        random_states_kept(),
        redirect_stdout(sys.stderr),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    path = path.resolve()
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():  # inside a package, relative imports must work too
        root, parts = root.parent, [root.name, *parts]
    _search_in(root)
    _search_in(path.parent)
    # A private name, so that the user's `code.py` or `random.py` never replaces a library.
    name = ".".join([*parts[:-1], f"_adlcert_user_{path.stem.replace('.', '_')}"])
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # no bytecode cache beside the user's file
    return module


def _import(name: str) -> ModuleType:
    _search_in(Path.cwd())
    return importlib.import_module(name)


def _search_in(folder: Path) -> None:
    """Kept for good, since a `forward` may import when it runs; last, so that it shadows no library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
