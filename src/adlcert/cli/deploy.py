"""`adlcert export` and `adlcert predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.output import Json, recipe_arguments
from adlcert.report.terminal import printable

Saved = Annotated[str | None, Option(help="The certified weights: the file of `train --save`, or your own if covered.")]


def export(
    context: Context,
    certificate: options.CertificateFile,
    out: Annotated[Path, Option(help="The file to write: safetensors, or ONNX if it ends in .onnx.")],
    model: Annotated[str | None, Option(help="The --model that the certificate was made with, if any.")] = None,
    weights: Saved = None,
    data: Annotated[str | None, Option(help="In place of --weights: the data of `train`, to train again.")] = None,
    reference: options.SameReference = None,
    model_arguments: options.SameArguments = None,
    preprocess: options.SamePreprocess = None,
    as_json: Json = False,
) -> None:
    """Write the certified network, as weights or as ONNX.

    A certificate from `train` needs --weights or --data. One from `certify` holds its compressed network. Both need
    their --model, unless it is built in. `holdout` and `extend` cover your own model, so there is nothing to export.
    """
    from adlcert.api.export import export as recipe
    from adlcert.api.resuming import progress_kept

    with progress_kept():
        recipe(**recipe_arguments(context), out=out, resume=True)
    print(json.dumps({"out": str(out)}) if as_json else f"Wrote the certified network to {printable(str(out))}.")


def predict(
    context: Context,
    certificate: options.CertificateFile,
    data: Annotated[str, Option(help="The new inputs, in the form of the certified data. Labels are ignored.")],
    out: Annotated[Path, Option(help="The CSV file to write, with a column `prediction`.")],
    model: Annotated[str | None, Option(help="The certified model: its --model, or the --other of `extend`.")] = None,
    weights: Saved = None,
    reference: options.SameReference = None,
    device: options.Device = "auto",
    model_arguments: options.SameArguments = None,
    preprocess: options.SamePreprocess = None,
    as_json: Json = False,
) -> None:
    """Run the certified model on new data.

    A certificate from `train` needs --weights, the file of `train --save`. One from `certify` holds its compressed
    network. Both need their --model, unless it is built in. After `holdout` or `extend`, --model and --weights name the
    model that is covered. The claim is not re-checked: `verify` does that.
    """
    from adlcert.api.predict import predict as recipe

    count = len(recipe(**recipe_arguments(context), out=out))
    words = f"Wrote {count:,} predictions to {printable(str(out))}."
    print(json.dumps({"out": str(out), "examples": count}) if as_json else words)
