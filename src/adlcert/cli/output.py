"""Printing a result, for people or for programs."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from adlcert.report.result import Result
from adlcert.report.terminal import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else on standard output.")]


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
