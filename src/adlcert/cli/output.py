"""Printing a result, for people or for programs."""

import json
from typing import Annotated

import typer

from adlcert.report.result import Result

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else on standard output.")]


def show(result: Result, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)
