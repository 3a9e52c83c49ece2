"""Files are written whole or not at all, and never over an input."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO
from uuid import uuid4

from adlcert.errors import InputError

Location = str | os.PathLike[str]


def require_writable(path: Location, inputs: Iterable[object] = ()) -> None:
    """Called before the work starts. `inputs` are the arguments that name files, in any of their forms."""
    target = Path(path).expanduser().resolve()
    for source in (file for named in inputs for file in _files_named(named)):
        if target == source or (target.exists() and (source in target.parents or target.samefile(source))):
            raise InputError(f"{path} is an input, or part of one. Write the result somewhere else.")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        kind = OSError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError  # a full disk is no bad input
        raise kind(f"Cannot write {path}: {error.strerror}.") from None


def write_whole(path: Location, *contents: bytes | Callable[[IO[bytes]], object]) -> None:
    """A function among the contents writes its share straight to the file, with no copy in memory."""
    require_writable(path)
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            for content in contents:
                content(file) if callable(content) else file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _files_named(named: object) -> list[Path]:
    """A path, `file.py:name`, or several paths with commas between them."""
    if isinstance(named, tuple | list):
        return [file for part in named[:2] for file in _files_named(part)]
    if not isinstance(named, str | os.PathLike):
        return []
    text = os.fspath(named)
    paths = (Path(part.strip()).expanduser() for part in (text, text.rpartition(":")[0], *text.split(",")) if part)
    return [path.resolve() for path in paths if os.path.exists(path)]  # noqa: PTH110 (it never raises)
