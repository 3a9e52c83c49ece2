"""`adlcert export` and `adlcert predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.output import Json, recipe_arguments
from adlcert.report.terminal import printable

Saved = Annotated[str | None, Option(help="The certified weights, such as those that `train --save` wrote.")]


def export(
    context: Context,
    certificate: options.CertificateFile,
    out: Annotated[Path, Option(help="The file to write: safetensors, or ONNX if it ends in .onnx.")],
    model: options.OwnModel = None,
    weights: Saved = None,
    data: Annotated[str | None, Option(help="The examples, to train the weights of `train` again.")] = None,
    reference: options.Reference = None,
    model_arguments: options.ModelArguments = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Write the certified network, as weights or as ONNX."""
    from adlcert.api.export import export as recipe
    from adlcert.api.resuming import progress_kept

    with progress_kept():
        recipe(**recipe_arguments(context), out=out, resume=True)
    print(json.dumps({"out": str(out)}) if as_json else f"Wrote the certified network to {printable(str(out))}.")


def predict(
    context: Context,
    certificate: options.CertificateFile,
    data: Annotated[str, Option(help="The new inputs, in any form that `train` reads. Labels are ignored.")],
    out: Annotated[Path, Option(help="The CSV file to write, with a column `prediction`.")],
    model: options.OwnModel = None,
    weights: Saved = None,
    reference: options.Reference = None,
    device: options.Device = "auto",
    model_arguments: options.ModelArguments = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Run the certified network on new data."""
    from adlcert.api.predict import predict as recipe

    count = len(recipe(**recipe_arguments(context), out=out))
    words = f"Wrote {count:,} predictions to {printable(str(out))}."
    print(json.dumps({"out": str(out), "examples": count}) if as_json else words)
