"""Printing a result, for people or for programs."""

import json
import os
from typing import Annotated

import typer

from adlcert.report.result import Result

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else on standard output.")]


def show(result: Result, as_json: bool) -> None:
    if first_process():
        print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def first_process() -> bool:
    """Under `torchrun`, the one that prints and writes."""
    return not under_torchrun() or os.environ["RANK"] == "0"
