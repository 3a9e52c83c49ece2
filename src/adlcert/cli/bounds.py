"""`adlcert bounds`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from adlcert.cli import options
from adlcert.cli.output import Json, recipe_arguments, report_to, show


def bounds(
    context: Context,
    model: options.Model,
    weights: Annotated[str, Option(help="A file of trained weights for --model.")],
    data: Annotated[str, Option(help=f"The training examples: {options.FORMS}.")],
    reference: Annotated[
        str | None,
        Option(
            help="Weights to measure norms from, such as the initial ones, or `builtin`. Default: zeros, "
            "or an hf: model's own."
        ),
    ] = None,
    input_norm: Annotated[
        float | None, Option(help="A bound on the Euclidean norm of every possible input. Images in [0, 1] need none.")
    ] = None,
    delta: options.Delta = 0.05,
    plots: Annotated[Path | None, Option(help="A folder in which to write bounds.png and margins.png.")] = None,
    report: options.Report = None,
    pretrained: options.Pretrained = False,
    repeats: options.Repeats = False,
    model_arguments: options.ModelArguments = None,
    label: options.Label = None,
    classes: options.Classes = None,
    preprocess: options.Preprocess = None,
    as_json: Json = False,
) -> None:
    """Show the paper's bound for your network, beside classical ones."""
    from adlcert.api.bounds import bounds as recipe
    from adlcert.api.outputs import require_writable

    if report is not None:
        require_writable(report, [model, weights, data, reference, preprocess])
    result = recipe(**recipe_arguments(context))
    show(result, as_json)
    report_to(report, result.report)
