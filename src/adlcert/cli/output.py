"""Printing a result, for people or for programs."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from adlcert.report.result import Result
from adlcert.report.terminal import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else on standard output.")]
SPELLED = {"δ": "delta", "ε": "eps", "≤": "<=", "≥": ">=", "−": "-", "≈": "~", "∞": "inf", "√": "sqrt"}


class Stream:
    """A standard stream that never raises, whether it is closed, full or short of characters."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: PTH123, SIM115
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        lacking = {ord(sign): word for sign, word in SPELLED.items() if not sign.encode(encoding, "ignore")}
        self._attempt(self._stream.write, text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except (OSError, ValueError) as error:
            self.failure = self.failure or error
            # Python flushes once more at exit, and would change the status if that failed.
            with suppress(OSError, ValueError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def complain(kind: str, error: object, opening: str = "") -> None:
    """Every line starts with `kind`, so that text from a certificate never has a line of its own."""
    for line in [*f"{opening}{error}".strip().split("\n"), *getattr(error, "__notes__", ())]:
        print(f"{kind}: {printable(line.removeprefix('- '))}", file=sys.stderr)


def recipe_arguments(context: typer.Context) -> dict[str, Any]:
    """A command's options are its recipe's keywords, but for those that say where the result goes."""
    return {name: value for name, value in context.params.items() if name not in ("out", "report", "as_json")}


def show(result: Result, as_json: bool) -> None:
    if first_process():
        print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def report_to(path: Path | None, write: Callable[[Path], None]) -> None:
    """The last step of a command, so that nothing else is lost if it is slow or fails."""
    if path is not None and first_process():
        sys.stdout.flush()
        print(f"Writing the report to {printable(str(path))}.", file=sys.stderr)
        write(path)


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def first_process() -> bool:
    """Under `torchrun`, the one that prints and writes."""
    return not under_torchrun() or os.environ["RANK"] == "0"
