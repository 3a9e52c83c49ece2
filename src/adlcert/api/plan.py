"""The paper's bound for a class that is only described."""

from collections.abc import Sequence

import numpy as np

from adlcert.errors import InputError
from adlcert.report.paper_plan import DirectBound, PlannedBound, PlanResult
from adlcert.theory.activations import Activation, Entrywise, any_activation
from adlcert.theory.bound import class_bound, direct_examples_needed, direct_gap, examples_needed
from adlcert.theory.layers import Radii, multilayer
from adlcert.theory.losses import Lipschitz, Loss, Ramp
from adlcert.theory.state import require_size

Radius = float | Sequence[float]
MOST_LAYERS = 100


def plan(
    widths: Sequence[int],
    activation: str | Activation | Entrywise = "sigmoid",
    *,
    spectral: Radius,
    frobenius: Radius,
    examples: int,
    reference_norm: Radius = 0.0,
    bias_radius: Radius = 0.0,
    reference_bias_norm: Radius = 0.0,
    input_norm: float | None = None,
    delta: float = 0.05,
    margin: float | None = None,
    lipschitz: float | None = None,
    loss_bound: float | None = None,
    gap: float | None = None,
) -> PlanResult:
    """Theorem 5.1 for dense networks of these widths, inputs first. It needs no network and no data.

    Each layer lies within `spectral`, `frobenius` and `bias_radius` of a reference whose norms are at most
    `reference_norm` and `reference_bias_norm`. Each of these is one number, or one for each layer. Inputs lie in the
    cube [−1, 1]^d unless `input_norm` bounds their norm. Give `margin` for the 0-1 error, or `lipschitz` and
    `loss_bound` for any other loss. The result also says how many examples bring the gap below `gap`, by default
    the loss's largest value.

    With three widths, the activation may also be "relu" or "leaky_relu", and the result's `direct` is a third bound.

    >>> plan([4, 4, 1], spectral=1, frobenius=1, examples=10**12, margin=1).tuned.gap < 0.005
    True
    """
    layers = len(widths) - 1
    if not 1 <= layers <= MOST_LAYERS:
        raise InputError(f"--widths needs the inputs and 1 to {MOST_LAYERS} layers, as in 784,128,10.")
    given = {
        "--spectral": spectral,
        "--frobenius": frobenius,
        "--reference-norm": reference_norm,
        "--bias-radius": bias_radius,
        "--reference-bias-norm": reference_bias_norm,
    }
    radii = [Radii(*each) for each in zip(*(_per_layer(*item, layers) for item in given.items()), strict=True)]
    architecture, loss = multilayer(widths, activation, radii, input_norm), _loss(margin, lipschitz, loss_bound)
    target = loss.bound if gap is None else gap

    def planned(variant: str) -> PlannedBound:
        found = class_bound(architecture, examples, loss, delta=delta, variant=variant)
        return PlannedBound(
            gap=found.gap,
            seed_bits=found.state.seed,
            code_bits=found.state.code,
            variance=found.state.variance,
            examples_needed=examples_needed(architecture, target, loss, delta=delta, variant=variant),
        )

    direct = None
    if architecture.two_layers:
        direct = DirectBound(
            gap=direct_gap(architecture, examples, loss, delta=delta),
            examples_needed=direct_examples_needed(architecture, target, loss, delta=delta),
        )
    return PlanResult(
        literal=planned("literal"),
        tuned=planned("tuned"),
        direct=direct,
        widths=tuple(map(int, widths)),
        activation=any_activation(activation).name,
        analytic=architecture.analytic,
        input_norm=float(architecture.input_norm),
        examples=int(examples),
        delta=delta,
        loss=loss,
        target=target,
    )


def _per_layer(name: str, radius: Radius, layers: int) -> list[float]:
    values = [float(value) for value in np.ravel(radius)]
    if len(values) not in (1, layers):
        raise InputError(f"{name} takes one number, or one for each of the {layers} layers; got {len(values)}.")
    for value in values:
        require_size(name, value)
    return values * (layers // len(values))


def _loss(margin: float | None, lipschitz: float | None, loss_bound: float | None) -> Loss:
    if margin is not None and lipschitz is None and loss_bound is None:
        return Ramp(margin)
    if margin is None and lipschitz is not None and loss_bound is not None:
        return Lipschitz(lipschitz, loss_bound)
    raise InputError("Give either --margin, for the 0-1 error, or both --lipschitz and --loss-bound, for another loss.")
