"""The examples that the paper's bound needs as the width grows, beside the bounds that it improves on.

All are for networks of widths d, d, 1 on the cube, with r = R = 1, the ramp loss at margin 1 and δ = 0.05. The older
bounds are for the sigmoid.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from adlcert.theory import chaining
from adlcert.theory.bound import class_bound, direct_gap, first_size_below
from adlcert.theory.layers import Radii, multilayer
from adlcert.theory.losses import Ramp

DELTA = 0.05
SLOPE = 1 / 4  # the sigmoid's largest
HIDDEN = 1 / 2 + SLOPE  # the hidden layer's norm over √d, at most


@dataclass(frozen=True)
class Rate:
    name: str
    widths: Sequence[int]
    examples: Sequence[float]  # the first sample size at which the gap is below 1

    @property
    def slope(self) -> float:
        """Of a straight line fitted on logarithmic axes."""
        return float(np.polyfit(np.log(self.widths), np.log(self.examples), 1)[0])


def description_gap(variant: str, width: int, examples: int, activation: str = "sigmoid") -> float:
    architecture = multilayer([width, width, 1], activation, Radii(1, 1))
    if variant == "direct":
        return direct_gap(architecture, examples, Ramp(1), delta=DELTA)
    return class_bound(architecture, examples, Ramp(1), delta=DELTA, variant=variant).gap


def spectral_gap(width: int, examples: int) -> float:
    """Bartlett, Foster and Telgarsky (2017). The d row norms can sum to √d·R, which costs a factor d."""
    first, second = SLOPE * width, HIDDEN * math.sqrt(width)
    capacity = math.sqrt(math.log(2 * width**2)) * (first ** (2 / 3) + second ** (2 / 3)) ** 1.5
    confidence = 3 * chaining.one_sided_deviation(math.log(2 / DELTA), examples)
    return 8 / examples + 48 * math.log(examples) * capacity / math.sqrt(examples) + confidence


def counting_gap(width: int, examples: int) -> float:
    """Moving each layer by η moves the output by at most η√d, and (1 + 2/η)^P balls of radius η cover P weights."""
    parameters, sensitivity = width * (width + 1), (SLOPE + HIDDEN) * math.sqrt(width)
    each = chaining.chained(
        lambda radii: parameters * np.log2(1 + 2 * sensitivity / radii), examples, 1 / 2, chaining.DEEPEST
    )
    return float(each.min()) + chaining.one_sided_deviation(-math.log(DELTA), examples)


Gaps = dict[str, Callable[[int, int], float]]
GAPS: Gaps = {
    "this paper, literal (dR²)": partial(description_gap, "literal"),
    "this paper, tuned (dR²)": partial(description_gap, "tuned"),
    "Bartlett-Foster-Telgarsky (d²R²)": spectral_gap,
    "parameter count (d²)": counting_gap,
}
DEPTH_2_GAPS: Gaps = {
    "ReLU, literal": partial(description_gap, "literal", activation="relu"),
    "ReLU, tuned": partial(description_gap, "tuned", activation="relu"),
    "ReLU, direct": partial(description_gap, "direct", activation="relu"),
    "sigmoid, direct": partial(description_gap, "direct"),
}


def rates(widths: Sequence[int], gaps: Gaps = GAPS) -> list[Rate]:
    return [
        Rate(name, widths, [float(first_size_below(1, partial(gap, width)) or math.inf) for width in widths])
        for name, gap in gaps.items()
    ]
