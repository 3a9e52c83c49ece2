import math

import flint
import numpy as np
import pytest

from adlcert.errors import InputError
from adlcert.theory.activations import ACTIVATIONS, SIGMOID, activation_named, custom_activation


def sigmoid(x):
    return 1 / (1 + (-x).exp())


EXACT = {
    "sigmoid": sigmoid,
    "softplus": lambda x: (1 + x.exp()).log(),
    "tanh": lambda x: 2 * sigmoid(2 * x) - 1,
    "erf": lambda x: x.erf(),
    "gelu": lambda x: x * (1 + (x / flint.arb(2).sqrt()).erf()) / 2,
    "silu": lambda x: x * sigmoid(x),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_coefficients_against_interval_arithmetic(name, monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 400)
    monkeypatch.setattr(flint.ctx, "cap", 21)
    for x in (-30, -3.7, -0.2, 0.1, 1.5, 6, 30):
        exact = [float(a) for a in EXACT[name](flint.arb_series([x, 1], prec=21)).coeffs()]
        assert ACTIVATIONS[name].taylor(x, 20) == pytest.approx(exact, rel=1e-9, abs=1e-18)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_constants_hold_and_are_sharp(name):
    known = ACTIVATIONS[name]
    checked = custom_activation(name, bound=known.bound, series=known.series, supremum=known.supremum)
    assert checked.at_zero == pytest.approx(known.at_zero)
    if known is SIGMOID:  # the radius of convergence at 0 is π
        assert abs(known.taylor(0, 301)[301]) ** (1 / 301) > 0.998 * known.bound
    else:
        steepest = known.taylor(np.linspace(-40, 40, 160_001), 1)[1].max()
        assert known.bound - 2e-6 < steepest <= known.bound


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_far_inputs_stay_finite_and_norms_hold(name, rng):
    known = ACTIVATIONS[name]
    assert np.isfinite(known.taylor([-1e6, 1e6], 30)).all()
    for x in (*rng.normal(size=(20, 4)), np.full(4, 0.01), np.full(4, 50.0)):
        assert np.linalg.norm(known(x)) <= known.output_norm(np.linalg.norm(x), 4)


def test_relu_is_refused_with_the_reason():
    for name in ("relu", "ReLU", "leaky_relu"):
        with pytest.raises(InputError, match="not analytic"):
            activation_named(name)
    with pytest.raises(InputError, match=r"not a known activation\. Use one of sigmoid"):
        activation_named("sigmod")


def relu_series(x, order):
    return np.stack([np.maximum(x, 0), x > 0, *[0 * x] * order][: order + 1])


@pytest.mark.parametrize(
    ("series", "bound", "supremum", "message"),
    [
        (SIGMOID.series, 0.3, 1, "Raise `bound`"),
        (SIGMOID.series, 1, 0.9, "Raise `supremum`"),
        (relu_series, 1, math.inf, "has a kink"),
        (lambda x, order: x, 1, math.inf, "must return shape"),
    ],
)
def test_a_wrong_custom_activation_is_caught(series, bound, supremum, message):
    with pytest.raises(InputError, match=message):
        custom_activation("mine", bound=bound, series=series, supremum=supremum)
