"""What the margin bounds share: the union over measured quantities, and the step from complexity to error."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from adlcert.norms.curve import Case, Curve, useful_margins
from adlcert.norms.layers import Activation, Layer
from adlcert.norms.measured import NotCovered

STEP = 1.05
LOWEST = -1000  # the power to which zero is rounded up


class Union:
    """A theorem fixes its norms before it sees data. A union over the powers of 1.05 lets them be measured after.

    Power j takes the share 1/(1.5(|j|+1)(|j|+2)) of δ, and over all integers these shares sum to one.
    """

    def __init__(self) -> None:
        self.nats = 0.0

    def up(self, measured: float) -> float:
        """The next power, paid for."""
        if not math.isfinite(measured):
            raise OverflowError
        power = math.ceil(math.log(max(measured, STEP**LOWEST), STEP))
        power += STEP**power < measured
        self.nats += float(_price(power))
        return STEP**power


def margin_curve(case: Case, union: Union, gap: Callable[[NDArray, float, NDArray], NDArray]) -> Curve:
    """`gap` takes the margins γ, the number of examples, and ln(1/δ) with the whole union added."""
    evidence = case.evidence
    gammas = useful_margins(STEP ** np.arange(LOWEST, -LOWEST + 1), evidence.margin_loss, evidence)
    nats = -math.log(case.delta) + union.nats + _price(np.round(np.log(gammas) / math.log(STEP)))
    return Curve(gammas, evidence.margin_loss(gammas), lambda n: gap(gammas, n, nats))


def rademacher_curve(case: Case, union: Union, complexity: Callable[[NDArray, float], NDArray]) -> Curve:
    """From the ramp loss's empirical Rademacher complexity (Bartlett, Foster and Telgarsky 2017, Lemma 3.1)."""
    return margin_curve(case, union, lambda gammas, n, nats: 2 * complexity(gammas, n) + 3 * np.sqrt(nats / (2 * n)))


def require(layers: Iterable[Layer], allowed: Callable[[Layer], bool], complaint: str) -> None:
    for layer in layers:
        if not allowed(layer):
            raise NotCovered(f"{layer} {complaint}")


def require_rectifiers(layers: Iterable[Layer]) -> None:
    require(layers, lambda layer: not isinstance(layer, Activation) or layer.shape.rectifier, "is not a ReLU")


def _price(power: NDArray | int) -> NDArray:
    return np.log(1.5 * (np.abs(power) + 1) * (np.abs(power) + 2))
