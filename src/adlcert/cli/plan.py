"""`adlcert plan`."""

from decimal import Decimal
from typing import Annotated

from typer import Option

from adlcert.cli.output import Json, show
from adlcert.errors import InputError


def plan(
    widths: Annotated[str, Option(help="The inputs, then each layer's outputs, as in 784,128,10.")],
    spectral: Annotated[str, Option(metavar="r", help="Each layer's spectral distance from its reference, at most.")],
    frobenius: Annotated[str, Option(metavar="R", help="Its Frobenius distance from its reference, at most.")],
    examples: Annotated[str, Option(metavar="m", help="The number of examples, such as 60000 or 1e12.")],
    activation: Annotated[
        str, Option(help="sigmoid, softplus, tanh, erf, gelu or silu; with three widths, also relu or leaky_relu.")
    ] = "sigmoid",
    reference_norm: Annotated[str, Option(metavar="w0", help="The reference's spectral norm, at most.")] = "0",
    bias_radius: Annotated[str, Option(metavar="β", help="The bias's distance from its reference, at most.")] = "0",
    reference_bias_norm: Annotated[str, Option(metavar="b0", help="The reference bias's norm, at most.")] = "0",
    input_norm: Annotated[
        float | None, Option(help="The norm of any possible input, at most. By default √d, for the cube [-1, 1]^d.")
    ] = None,
    delta: Annotated[float, Option(help="The chance that the bound fails.")] = 0.05,
    margin: Annotated[float | None, Option(help="Bound the 0-1 error through the ramp loss at this margin.")] = None,
    lipschitz: Annotated[
        float | None,
        Option(help="Or bound any loss that moves at most this fast with the largest change of an output."),
    ] = None,
    loss_bound: Annotated[float | None, Option(help="That loss lies between 0 and this.")] = None,
    gap: Annotated[
        float | None, Option(help="Say how many examples bring the gap below this. By default, the loss's bound.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compute the paper's bound from widths and radii alone.

    A radius is one number, or one for each layer with commas between.
    """
    from adlcert.api.plan import plan as recipe

    result = recipe(
        [_whole("--widths", part) for part in widths.split(",")],
        activation,
        spectral=_radius("--spectral", spectral),
        frobenius=_radius("--frobenius", frobenius),
        examples=_whole("--examples", examples),
        reference_norm=_radius("--reference-norm", reference_norm),
        bias_radius=_radius("--bias-radius", bias_radius),
        reference_bias_norm=_radius("--reference-bias-norm", reference_bias_norm),
        input_norm=input_norm,
        delta=delta,
        margin=margin,
        lipschitz=lipschitz,
        loss_bound=loss_bound,
        gap=gap,
    )
    show(result, as_json)


def _radius(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between, as in 1.5 or 1.5,2; got {text!r}.") from None


def _whole(option: str, text: str) -> int:
    """Through Decimal, so that 1e23 is exact."""
    try:
        number = Decimal(text)
        if 1 <= number <= Decimal("1e300") and number == int(number):
            return int(number)
    except ArithmeticError:
        pass
    raise InputError(f"{option} takes whole numbers from 1 to 1e300, written as 60000 or 6e4; got {text!r}.")
