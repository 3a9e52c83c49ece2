"""`adlcert certify` and `adlcert check`, which take the same options."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from adlcert.cli import options
from adlcert.cli.output import Json, first_process, recipe_arguments, report_to, show, under_torchrun
from adlcert.errors import InputError
from adlcert.report.result import Result


def certify_or_check(
    context: Context,
    model: options.Model,
    data: options.Data,
    weights: options.Weights = None,
    reference: options.Reference = None,
    out: Annotated[Path | None, Option(help="Where `certify` writes the certificate.")] = None,
    report: options.Report = None,
    effort: Annotated[str, Option(help="How long to search: quick, normal or thorough.")] = "normal",
    metrics: options.Metrics = None,
    group: options.Group = None,
    positive: options.Positive = None,
    cap: options.Cap = None,
    min_sensitivity: options.MinSensitivity = None,
    method: Annotated[str, Option(help="code, or estimator for a linear or depth-2 erf network.")] = "code",
    unlabeled: options.Unlabeled = None,
    test: options.Test = None,
    pretrained: options.Pretrained = False,
    moving: Annotated[str | None, Option(help="all, or head (the default with --pretrained).")] = None,
    tried: options.Tried = 1,
    extra_bits: options.ExtraBits = 0,
    delta: options.Delta = 0.05,
    seed: Annotated[int, Option(help="Steers only the search.")] = 0,
    device: options.Device = "auto",
    repeats: options.Repeats = False,
    allow_chance: Annotated[bool, Option("--allow-chance", help="Accept a model no better than guessing.")] = False,
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    drop: options.Drop = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    from adlcert.api.certify import certify, check

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, report=report)
    if context.info_name == "check":
        show(checkup := check(**arguments), as_json)
        report_to(report, partial(_report_checkup, checkup, arguments))
        raise Exit(0 if checkup else 2)
    if out is None:
        raise InputError("Name the certificate's file with --out.")
    issue_to(out, report, as_json, certify, arguments)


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


def _report_checkup(checkup: Result, arguments: dict[str, Any], path: Path) -> None:
    from adlcert.api.calls import write_report
    from adlcert.report.page import as_page

    write_report(path, as_page("Check before certifying", checkup.document(), alarming=not checkup), arguments)


def require_outputs(arguments: dict[str, Any], **outputs: Path | None) -> None:
    from adlcert.api.calls import require_no_input

    named: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is not None:
            require_no_input(path, arguments)
            if (first := named.setdefault(path.expanduser().resolve(), option)) != option:
                raise InputError(f"--{option} and --{first} both name {path}. Each needs a file of its own.")
