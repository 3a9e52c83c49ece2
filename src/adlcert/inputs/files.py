"""Any file that a user names: its kind, its text, and what can go wrong with it."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from adlcert.errors import InputError

_COMPRESSED = r"\.(gz|bz2|xz|zip)$"
_STARTS = {  # of a file whose suffix does not say what it is
    ".parquet": rb"PAR1",
    ".npz": rb"PK.{28}[^\0]*\.npy",
    ".pt": rb"PK.{28}[^\0]*/data\.pkl|\x80.{1,10}\x8a\nl\xfc\x9c",
    ".xlsx": rb"PK.{28}(\[Content_Types|_rels/|docProps/|xl/)",
    ".jsonl": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"',
    ".txt": rb"\xff\xfe|\xfe\xff|[^\0]+\Z",
}
_SVM = "x, y = sklearn.datasets.load_svmlight_file({0!r}); numpy.savez('data.npz', x=x.toarray(), y=y)"
_CONVERSIONS = {  # by the end of the name, or the start of the file
    r"\.arff\Z|^@relation ": "pandas.DataFrame(scipy.io.arff.loadarff({0!r})[0]).to_parquet('data.parquet')",
    r"\A[-+\d.]+( +\d+:[-+\d.e]+){2,}\s|\.(lib)?svm\Z": _SVM,
    r"\.mat\Z|\AMATLAB \d": "m = scipy.io.loadmat({0!r}); numpy.savez('data.npz', x=m['X'], y=m['y'])",
}
_NO_MEMORY = re.compile(r"out of memory|(can't|cannot|failed to) allocate|not enough memory|bad_alloc", re.IGNORECASE)


class Text(NamedTuple):
    data: bytes  # without a byte-order mark
    encoding: str

    def lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")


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


def kind_of(path: Path) -> str:
    """The usual suffix of what a data file holds. A format that is not read is refused, with the way out."""
    name = re.sub(_COMPRESSED, "", path.name.lower())
    if (suffix := Path(name).suffix) in (".csv", ".xls", ".ods", ".safetensors", *_STARTS) and suffix != ".txt":
        return suffix
    start = _unpacked(path, 2048)
    for sign, line in _CONVERSIONS.items():
        if re.search(sign, f"{start.decode('latin-1')}\n/{name}", re.IGNORECASE | re.MULTILINE):
            raise InputError(f"adlcert does not read the format of {path}. Convert it: {line.format(str(path))}")
    kinds = (kind for kind, sign in _STARTS.items() if re.match(sign, start, re.DOTALL))
    return ".txt" if suffix in (".tsv", ".tab", ".txt", ".data") else next(kinds, "")


def read_text(path: Path) -> Text:
    from bs4 import UnicodeDammit

    found = UnicodeDammit(_unpacked(path), user_encodings=["utf-8", "windows-1252"])
    if found.contains_replacement_characters or not re.match("utf|windows-1252", found.original_encoding or ""):
        raise InputError(f'{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    if found.markup.startswith(b"```"):
        raise InputError(f"{path} is wrapped in a Markdown code fence. Delete its first and last lines.")
    return Text(found.markup, str(found.original_encoding))


def _unpacked(path: Path, most: int = -1) -> bytes:
    with parsing(path, "data"), path.open("rb") as file:
        if not re.search(_COMPRESSED, path.name.lower()):
            return file.read(most)
        from pandas.io.common import get_handle

        with get_handle(path, "rb", compression="infer", is_text=False) as unpacked:
            return unpacked.handle.read(most)


@contextmanager
def reported(message: Callable[[BaseException], str]) -> Iterator[None]:
    """Libraries and the user's code raise all sorts of errors; the user gets one."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):  # torch and pandas raise other types
            raise MemoryError(str(error)) from error
        raise InputError(message(error)) from error


def parsing(path: Path, kind: str) -> AbstractContextManager[None]:
    def message(error: BaseException) -> str:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        return f"Cannot read {path} as {kind}: it is cut off, damaged or something else ({cause})"

    return reported(message)
