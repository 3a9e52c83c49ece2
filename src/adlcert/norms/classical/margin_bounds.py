"""What the margin bounds share: the union over measured quantities, and the step from complexity to error."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.curve import Case, Curve, useful_margins
from adlcert.norms.layers import ActivationLayer, Node
from adlcert.norms.measured import NotCovered

Kind = TypeVar("Kind")
STEP = 1.05
LOWEST = -1000  # the power to which zero is rounded up


class UnionBound:
    """A theorem fixes its norms before it sees data. A union over the powers of 1.05 lets them be measured after.

    Power j takes the share 1/(1.5(|j|+1)(|j|+2)) of δ, and over all integers these shares sum to one.
    """

    def __init__(self) -> None:
        self.nats = 0.0

    def round_up(self, measured: float) -> float:
        """To the next power, whose share of δ is added to `nats`."""
        if not math.isfinite(measured):
            raise OverflowError
        power = math.ceil(math.log(max(measured, STEP**LOWEST), STEP))
        if STEP**power < measured:
            power += 1
        self.nats += float(_nats_paid(power))
        return STEP**power


def margin_curve(
    case: Case, union: UnionBound, gap: Callable[[NDArray, float, NDArray], NDArray], *, ramp: bool = False
) -> Curve:
    """`gap` takes the margins γ, the number of examples, and ln(1/δ) with the whole union added.

    The training loss is the share of margins up to γ, as published, or with `ramp` the ramp loss, which is no larger.
    """
    statistics = case.statistics
    loss = statistics.ramp_loss if ramp else statistics.margin_loss
    gammas = useful_margins(STEP ** np.arange(LOWEST, -LOWEST + 1), loss, statistics)
    nats = -math.log(case.delta) + union.nats + _nats_paid(np.round(np.log(gammas) / math.log(STEP)))
    return Curve(gammas, loss(gammas), lambda n: gap(gammas, n, nats))


def rademacher_curve(
    case: Case, union: UnionBound, complexity: Callable[[NDArray, float], NDArray], *, ramp: bool = False
) -> Curve:
    """From the ramp loss's empirical Rademacher complexity (Bartlett, Foster and Telgarsky 2017, Lemma 3.1)."""
    return margin_curve(
        case, union, lambda gammas, n, nats: 2 * complexity(gammas, n) + 3 * np.sqrt(nats / (2 * n)), ramp=ramp
    )


def require(layers: Iterable[Node], kind: type[Kind], allowed: Callable[[Kind], object], complaint: str) -> None:
    """Every layer of this kind must be allowed."""
    for layer in layers:
        if isinstance(layer, kind) and not allowed(layer):
            raise NotCovered(f"{layer} {complaint}")


def require_rectifiers(layers: Iterable[Node]) -> None:
    require(layers, ActivationLayer, lambda layer: layer.function.rectifier, "is not a ReLU")


def _nats_paid(power: NDArray | int) -> NDArray:
    return np.log(1.5 * (np.abs(power) + 1) * (np.abs(power) + 2))
