"""`adlcert certify`, and what the commands that issue a certificate share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from adlcert.cli import options
from adlcert.cli.output import Json, first_process, recipe_arguments, report_to, show, under_torchrun
from adlcert.errors import InputError


def certify(
    context: Context,
    data: Annotated[str, Option(help=f"The training examples: {options.FORMS}.")],
    out: options.Out,
    model: options.OwnModel = None,
    weights: options.Weights = None,
    reference: options.Reference = None,
    report: options.Report = None,
    effort: options.Effort = "normal",
    metrics: options.Metrics = None,
    group: options.Group = None,
    positive: options.Positive = None,
    cap: options.Cap = None,
    min_sensitivity: options.MinSensitivity = None,
    method: Annotated[str, Option(help=options.METHOD, show_default=False)] = "code",
    unlabeled: options.Unlabeled = None,
    test: options.Test = None,
    pretrained: options.Pretrained = False,
    moving: options.Moving = None,
    tried: options.Tried = 1,
    extra_bits: options.ExtraBits = 0,
    delta: options.Delta = 0.05,
    seed: Annotated[int, Option(help=options.SEED)] = 0,
    device: options.Device = "auto",
    repeats: options.Repeats = False,
    allow_chance: options.AllowChance = False,
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    drop: options.Drop = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Bound a network's error from its training data alone.

    The bound covers a compressed copy of the network, which `predict` runs and `export` writes. The search for that
    copy starts from --weights, if you give them.
    """
    from adlcert.api.certify import certify as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, report=report)
    issue_to(out, report, as_json, recipe, arguments)


def issue_to(
    out: Path, report: Path | None, as_json: bool, recipe: Callable[..., Any], arguments: dict[str, Any]
) -> None:
    from adlcert.api.resuming import progress_kept

    try:
        with progress_kept():
            certificate = recipe(**arguments, resume=f"{out}.resume", distributed=under_torchrun())
            if first_process():
                certificate.save(out)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise Exit(130) from None
    show(certificate, as_json)
    report_to(report, certificate.report)


def saved_and_shown(certificate: Any, out: Path, report: Path | None, as_json: bool) -> None:
    if first_process():
        certificate.save(out)
    show(certificate, as_json)
    report_to(report, certificate.report)


def require_outputs(arguments: dict[str, Any], **outputs: Path | None) -> None:
    from adlcert.api.calls import require_no_input

    named: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is not None:
            require_no_input(path, arguments)
            if (first := named.setdefault(path.expanduser().resolve(), option)) != option:
                raise InputError(f"--{option} and --{first} both name {path}. Each needs a file of its own.")
