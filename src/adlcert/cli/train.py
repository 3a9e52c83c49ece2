"""`adlcert train`."""

import sys
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.certify import issue_to, require_outputs
from adlcert.cli.output import Json, first_process, recipe_arguments


def train(
    context: Context,
    data: options.Data,
    out: options.Out,
    model: options.OwnModel = None,
    save: options.Save = None,
    effort: options.Effort = "normal",
    metrics: options.Metrics = None,
    group: options.Group = None,
    positive: options.Positive = None,
    cap: options.Cap = None,
    min_sensitivity: options.MinSensitivity = None,
    held: options.Held = None,
    epochs: options.Epochs = None,
    rate: options.Rate = None,
    batch: options.Batch = None,
    dials: options.Dials = None,
    reference: Annotated[
        str | None, Option(help="A file of pretrained weights to start from. Add --pretrained.")
    ] = None,
    pretrained: options.Pretrained = False,
    test: options.Test = None,
    report: options.Report = None,
    tried: options.Tried = 1,
    extra_bits: options.ExtraBits = 0,
    delta: options.Delta = 0.05,
    device: options.Device = "auto",
    repeats: options.Repeats = False,
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    drop: options.Drop = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Train a network, with a bound on its error that anyone can replay.

    It learns from part of the data, and the bound comes from its mistakes on the rest.
    """
    from adlcert.api.train import train as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, save=save, report=report)
    issue_to(out, report, as_json, recipe, arguments)
    if save is None and first_process():
        print("No weights were saved. `predict` needs them: add --save, or run `export --data`.", file=sys.stderr)
