"""`adlcert certify` and `adlcert check`, which take the same options."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from adlcert.cli import options
from adlcert.cli.output import Json, first_process, recipe_arguments, report_to, show, under_torchrun
from adlcert.errors import InputError


def certify_or_check(
    context: Context,
    model: options.Model,
    data: options.Data,
    weights: options.Weights = None,
    reference: options.Reference = None,
    out: Annotated[Path | None, Option(help="Where `certify` writes the certificate.")] = None,
    report: options.Report = None,
    effort: Annotated[str, Option(help="How long to search: quick, normal or thorough.")] = "normal",
    method: Annotated[str, Option(help="code, or estimator for a linear or depth-2 erf network.")] = "code",
    unlabeled: options.Unlabeled = None,
    test: Annotated[str | None, Option(help="Fresh examples, to show the test error and the hold-out bound.")] = None,
    pretrained: options.Pretrained = False,
    moving: Annotated[str | None, Option(help="all, or head (the default with --pretrained).")] = None,
    tried: Annotated[int, Option(help="How many planned runs you chose this one from.")] = 1,
    extra_bits: Annotated[int, Option(help="Bits that describe other choices made after seeing the data.")] = 0,
    delta: options.Delta = 0.05,
    seed: Annotated[int, Option(help="Steers only the search.")] = 0,
    device: options.Device = "auto",
    repeats: options.Repeats = False,
    allow_chance: Annotated[bool, Option("--allow-chance", help="Accept a model no better than guessing.")] = False,
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    arguments = recipe_arguments(context)
    (_check if context.info_name == "check" else _certify)(arguments, out, report, as_json)


def _certify(arguments: dict[str, Any], out: Path | None, report: Path | None, as_json: bool) -> None:
    if out is None:
        raise InputError("Name the certificate's file with --out.")
    from adlcert.api.certify import certify

    _require_writable(out, report, arguments)
    try:
        certificate = certify(**arguments, resume=f"{out}.resume", distributed=under_torchrun())
    except KeyboardInterrupt:
        print("Stopped. The same command resumes the search.", file=sys.stderr)
        raise Exit(130) from None
    if first_process():
        certificate.save(out)
    show(certificate, as_json)
    report_to(report, certificate.report)


def _check(arguments: dict[str, Any], out: Path | None, report: Path | None, as_json: bool) -> None:
    from adlcert.api.certify import check

    _require_writable(out, report, arguments)
    show(checkup := check(**arguments), as_json)
    raise Exit(0 if checkup else 2)


def _require_writable(out: Path | None, report: Path | None, arguments: dict[str, Any]) -> None:
    from adlcert.api.outputs import require_writable
    from adlcert.api.request import CertifyRequest

    outputs = [path for path in (out, report) if path is not None]
    for path in outputs:
        require_writable(path, CertifyRequest(**arguments).files())
    if len({path.expanduser().resolve() for path in outputs}) < len(outputs):
        raise InputError(f"--report and --out both name {out}. The report needs a file of its own.")
