"""`adlcert verify` and `adlcert export`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from adlcert.cli import options
from adlcert.cli.output import Json, first_process, recipe_arguments, report_to, show, under_torchrun
from adlcert.errors import ClaimRejected
from adlcert.report.document import Bullets, Heading
from adlcert.report.terminal import as_text, printable


def verify(
    context: Context,
    certificate: options.CertificateFile,
    model: options.Model,
    data: options.Data,
    reference: options.Reference = None,
    weights: options.Weights = None,
    unlabeled: options.Unlabeled = None,
    report: options.Report = None,
    device: options.Device = "auto",
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Re-check a certificate. The exit status is 1 if its claim does not hold."""
    from adlcert.api.calls import require_no_input
    from adlcert.api.results import report_rejection
    from adlcert.api.verify import verify as recipe

    arguments = recipe_arguments(context)
    if report is not None:
        require_no_input(report, arguments)
    try:
        verification = recipe(**arguments, resume=True, distributed=under_torchrun())
    except ClaimRejected as rejection:
        if first_process() and as_json:
            print(json.dumps({"verified": False, "objections": rejection.objections}))
        elif first_process():
            print(as_text([Heading("Rejected."), Bullets(rejection.objections)]))
        # Otherwise the page of an earlier run would go on saying "Verified".
        report_to(report, partial(report_rejection, rejection, arguments))
        raise Exit(1) from None
    show(verification, as_json)
    report_to(report, verification.report)


def export(
    certificate: options.CertificateFile,
    model: options.Model,
    out: Annotated[Path, Option(help="The safetensors file to write.")],
    data: Annotated[str | None, Option(help="The examples, for a certificate from `train`: it is replayed.")] = None,
    reference: options.Reference = None,
    model_arguments: options.ModelArguments = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Write the weights that a certificate's message decodes to, or trains."""
    from adlcert.api.export import export as recipe

    replaying = {"data": data, "preprocess": preprocess, "resume": True}
    recipe(certificate, model, reference=reference, out=out, model_arguments=model_arguments, **replaying)
    print(json.dumps({"out": str(out)}) if as_json else f"Wrote the certified network to {printable(str(out))}.")
