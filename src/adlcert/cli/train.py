"""`adlcert train`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.certify import issue_to, require_outputs
from adlcert.cli.output import Json, recipe_arguments


def train(
    context: Context,
    data: Annotated[str, Option(help="The examples: a file, a folder of images, or `inputs,labels`.")],
    out: options.Out,
    model: options.OwnModel = None,
    save: Annotated[Path | None, Option(help="Where to write the trained weights, as safetensors.")] = None,
    effort: Annotated[str, Option(help="How long to train: quick, normal or thorough.")] = "normal",
    metrics: options.Metrics = None,
    group: options.Group = None,
    positive: options.Positive = None,
    cap: options.Cap = None,
    min_sensitivity: options.MinSensitivity = None,
    held: Annotated[float | None, Option(help="The share to hold out. By default it follows the data's size.")] = None,
    epochs: Annotated[float | None, Option(help="By default, as many as the effort affords.")] = None,
    rate: Annotated[float | None, Option(help="The highest learning rate.")] = None,
    batch: Annotated[int | None, Option(help="The examples in one step.")] = None,
    dials: Annotated[str | None, Option(help='JSON for the other dials, such as {"mirror": true}.')] = None,
    reference: Annotated[str | None, Option(help="Weights to start from. They need --pretrained.")] = None,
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
    """Train a network, with a bound on its error that anyone can replay."""
    from adlcert.api.train import train as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, save=save, report=report)
    issue_to(out, report, as_json, recipe, arguments)
