"""`adlcert paper`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from adlcert.cli.output import Json, show


def paper(
    out: Annotated[Path | None, Option(help="A folder in which to draw the three plots.")] = None,
    seed: Annotated[int, Option(help="Seeds every random draw.")] = 0,
    as_json: Json = False,
) -> None:
    """Run the paper's compressors, its rate and its lower bound."""
    from adlcert.api.paper import paper as recipe

    show(recipe(out, seed=seed), as_json)
