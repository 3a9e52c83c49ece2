"""`adlcert holdout` and `adlcert extend`, which take any model."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.certify import require_outputs, saved_and_shown
from adlcert.cli.output import Json, recipe_arguments


def holdout(
    context: Context,
    data: Annotated[str, Option(help=f"The test set, which the model never saw: {options.FORMS}.")],
    out: options.Out,
    model: Annotated[str | None, Option(help=options.ANY_MODEL)] = None,
    weights: options.Weights = None,
    predictions: options.Predictions = None,
    metrics: options.Metrics = None,
    group: options.Group = None,
    positive: options.Positive = None,
    cap: options.Cap = None,
    min_sensitivity: options.MinSensitivity = None,
    report: options.Report = None,
    tried: Annotated[int, Option(help="How many models were scored on this test set. It loosens the bound.")] = 1,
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
    """Certify any model on a test set.

    Give the --model, or a file of its --predictions.
    """
    from adlcert.api.holdout import holdout as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, report=report)
    saved_and_shown(recipe(**arguments), out, report, as_json)


def extend(
    context: Context,
    certificate: options.CertificateFile,
    data: options.SameData,
    unlabeled: Annotated[str, Option(help="Fresh inputs, which neither model has seen. They need no labels.")],
    other: Annotated[str, Option(help=f"The model to cover. {options.ANY_MODEL}")],
    out: Annotated[Path, Option(help="Where to write the new certificate.")],
    other_weights: options.OtherWeights = None,
    other_arguments: options.OtherArguments = None,
    other_classes: options.OtherClasses = None,
    other_preprocess: options.OtherPreprocess = None,
    model: options.SameModel = None,
    weights: Annotated[str | None, Option(help="The weights of --model, if `verify` needs them.")] = None,
    reference: options.SameReference = None,
    report: options.Report = None,
    device: options.Device = "auto",
    model_arguments: options.SameArguments = None,
    label: options.SameLabel = None,
    classes: options.SameClasses = None,
    preprocess: options.SamePreprocess = None,
    as_json: Json = False,
) -> None:
    """Carry a certificate over to another model, with unlabeled inputs.

    The new bound adds how often the two models disagree, so --other may have been trained on all of --data.
    """
    from adlcert.api.extend import extend as recipe

    arguments = recipe_arguments(context)
    require_outputs(arguments, out=out, report=report)
    saved_and_shown(recipe(**arguments), out, report, as_json)
