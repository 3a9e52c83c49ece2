"""`adlcert verify`."""

import json
from functools import partial
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.output import Json, complain, first_process, recipe_arguments, report_to, show, under_torchrun
from adlcert.errors import ClaimRejected
from adlcert.report.document import Bullets, Heading
from adlcert.report.terminal import as_text


class Rejected(Exception):
    """The verdict has been printed, and only the exit status is left."""


def verify(
    context: Context,
    certificate: options.CertificateFile,
    data: options.SameData,
    model: options.SameModel = None,
    reference: options.SameReference = None,
    weights: Annotated[
        str | None,
        Option(
            help="Trained weights. Needed if the certificate covers weights of your own. For "
            "`train`, optional: confirms that the saved file is the certified network."
        ),
    ] = None,
    unlabeled: Annotated[str | None, Option(help="The unlabeled inputs, if the certificate was made with any.")] = None,
    predictions: Annotated[str | None, Option(help="The file of predictions, if `holdout` was given one.")] = None,
    other: Annotated[str | None, Option(help="The model that `extend` carried the certificate over to.")] = None,
    other_weights: options.OtherWeights = None,
    other_arguments: options.OtherArguments = None,
    other_classes: options.OtherClasses = None,
    other_preprocess: options.OtherPreprocess = None,
    report: options.Report = None,
    device: options.Device = "auto",
    model_arguments: options.SameArguments = None,
    label: options.SameLabel = None,
    group: Annotated[
        str | None, Option(help="The column or key of the groups. Default: that in the certificate.")
    ] = None,
    classes: options.SameClasses = None,
    preprocess: options.SamePreprocess = None,
    as_json: Json = False,
) -> None:
    """Re-check a certificate. The exit status is 1 if its claim does not hold.

    Give the files that it was made from. For a built-in network, --data is enough. A certificate from `train` is
    checked by training again.
    """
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
        try:  # otherwise the page of an earlier run would go on saying "Verified"
            report_to(report, partial(report_rejection, rejection, arguments))
        except Exception as error:
            complain("Warning", error, "The report was not written, so any page there is an old one. ")
        raise Rejected from None
    show(verification, as_json)
    report_to(report, verification.report)
