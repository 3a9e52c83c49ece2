"""The paper's bound for an architecture of your own, and its compressor run on a small one."""

import numpy as np

from adlcert.theory.activations import custom_activation
from adlcert.theory.bound import class_bound, examples_needed
from adlcert.theory.calculus import network
from adlcert.theory.layers import Architecture, Radii, Residual, average_pool, convolution, dense
from adlcert.theory.losses import Ramp
from adlcert.theory.measurement import measure
from adlcert.theory.specimens import random_member
from adlcert.theory.windows import Window


def sine_series(x, order):
    """Each derivative of the sine is a quarter turn on, so |a_i| ≤ 1/i! and B = 1."""
    factorials = np.cumprod([1.0, *range(1, order + 1)])
    return np.stack([np.sin(x + i * np.pi / 2) / factorials[i] for i in range(order + 1)])


sine = custom_activation("sine", bound=1, series=sine_series, supremum=1)


def convolutional(side, channels, classes):
    """For images in [0, 1]. Each layer stays within 1/4 of a reference of norm at most 1/2."""
    radii, same = Radii(spectral=0.25, frobenius=0.25, reference=0.5), Window((side, side), kernel=3, padding=1)
    layers = [
        convolution(1, channels, same, radii),
        sine,
        Residual([convolution(channels, channels, same, radii)]),
        average_pool(channels, Window((side, side), kernel=2, stride=2)),
        dense(channels * (side // 2) ** 2, classes, radii),
    ]
    return Architecture(inputs=side * side, input_norm=side, layers=layers)


large = convolutional(side=28, channels=16, classes=10)
print(f"gap with 10^14 examples: about {class_bound(large, 10**14, Ramp(margin=1)).gap:.2g}")
print(f"examples for a gap below 0.1: about {examples_needed(large, 0.1, Ramp(margin=1)):.2g}")

rng, small = np.random.default_rng(0), convolutional(side=2, channels=2, classes=2)
member, reference = random_member(small, rng)
compressor = network(small, points=rng.random((3, 4)), reference=reference)
found = measure(compressor, member, draws=1000, rng=rng)
print(f"variance of the decoded networks: {found.variance:.2g}, declared {compressor.state.variance:.2g}")
print(f"mean code length: {found.code:.0f} ± {found.code_error:.0f} bits, declared {compressor.state.code:.0f}")
