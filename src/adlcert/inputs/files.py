"""What can go wrong with any file that a user names."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from adlcert.errors import InputError


def existing_file(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return path


def table_suffix(path: Path) -> str:
    """In lower case, and without a closing `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reported(message: Callable[[BaseException], str]) -> Iterator[None]:
    """Libraries and the user's code raise all sorts of errors; the user gets one."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(message(error)) from error


def parsing(path: Path, kind: str) -> AbstractContextManager[None]:
    def message(error: BaseException) -> str:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        return f"Cannot read {path} as {kind}: it is cut off, damaged or something else ({cause})"

    return reported(message)
