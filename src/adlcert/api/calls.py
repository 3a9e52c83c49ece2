"""The arguments that a result came from, and the call that repeats them."""

import json
import os
import shlex
from collections.abc import Mapping
from typing import Any

from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.sources import NAMING_FILES


def require_no_input(path: Location, arguments: Mapping[str, Any]) -> None:
    require_writable(path, [arguments.get(name) for name in NAMING_FILES])


def write_report(path: Location, page: bytes, arguments: Mapping[str, Any]) -> None:
    require_no_input(path, arguments)
    write_whole(path, page)


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Each argument as a command line would give it, or `...` for an object in memory."""
    return {name: _plain(name, value) for name, value in arguments.items() if value is not None and value is not False}


def repeating_call(command: str, arguments: Mapping[str, Any]) -> str:
    """A shell command, or a Python call if some argument was an object in memory."""
    plain = plain_arguments(arguments)
    if ... in plain.values():
        written = {name: name if value is ... else repr(value) for name, value in plain.items()}
        leading = [written.pop(name) for name in ("certificate", "model", "data") if name in written]
        return f"adlcert.{command}({', '.join(leading + [f'{name}={value}' for name, value in written.items()])})"
    words = ["adlcert", command]
    if certificate := plain.pop("certificate", None):
        words.append(f"./{certificate}" if certificate.startswith("-") else certificate)
    for name, value in plain.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A character that a page or a terminal would spell out goes in the shell's own $'…' escapes."""
    if word.isprintable():
        return shlex.quote(word)
    pieces = (
        c if c.isprintable() and c not in "'\\" else "".join(f"\\{byte:03o}" for byte in os.fsencode(c)) for c in word
    )
    return f"$'{''.join(pieces)}'"


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name.endswith("_arguments") and isinstance(value, dict):
        try:
            return json.dumps(value)
        except TypeError:
            return ...
    return value if type(value) in (str, bool, int, float) else ...
