"""`adlcert check`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from adlcert.cli import options
from adlcert.cli.certify import require_outputs
from adlcert.cli.output import Json, recipe_arguments, report_to, show
from adlcert.report.result import Result


def check(
    context: Context,
    data: options.Data,
    model: options.OwnModel = None,
    command: Annotated[str | None, Option(help="Which to check: train or certify.")] = None,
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
    save: Annotated[Path | None, Option(help="Where `train` would write the weights. Nothing is written.")] = None,
    weights: options.Weights = None,
    method: Annotated[str | None, Option(help=options.METHOD)] = None,
    unlabeled: options.Unlabeled = None,
    moving: options.Moving = None,
    seed: Annotated[int | None, Option(help=options.SEED)] = None,
    allow_chance: options.AllowChance = False,
    reference: options.Reference = None,
    pretrained: options.Pretrained = False,
    test: Annotated[str | None, Option(help="Further labeled examples. They are read, and not scored.")] = None,
    out: Annotated[Path | None, Option(help="Where the certificate would go. Nothing is written.")] = None,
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
    """Forecast a run of `train` or `certify`, and list every obstacle.

    It takes the options of either, and forecasts the time, and for `train` the bound. It checks `train` with any option
    from --held to --save, and `certify` with any from --weights to --allow-chance. With none, it checks `certify` if
    there is a --model, and `train` if not. The exit status is 2 if there is an obstacle.
    """
    from adlcert.api.check import check as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, save=save, report=report)
    show(checkup := recipe(**arguments), as_json)
    report_to(report, partial(_report, checkup, arguments))
    raise Exit(0 if checkup else 2)


def _report(checkup: Result, arguments: dict[str, Any], path: Path) -> None:
    from adlcert.api.calls import write_report
    from adlcert.report.page import as_page

    write_report(path, as_page("Check before certifying", checkup.document(), alarming=not checkup), arguments)
