"""Each step of the proof, against real noise on real weights and against SciPy."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import torch
from flint import arb
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn
from scipy.special import rel_entr
from scipy.stats import binom
from torch.distributions import MultivariateNormal, kl_divergence

from adlcert.certificate.bits import MessageError
from adlcert.certificate.proofs.estimator.form import Form, Layer
from adlcert.certificate.proofs.estimator.header import Header, read_header, write_header
from adlcert.certificate.proofs.estimator.noise import Noise, as_scores, reach_of
from adlcert.certificate.proofs.estimator.proof import with_room
from adlcert.certificate.tails import kl_bound

NAMES = ["a", "b", "c"]
PLAIN = Header(moving=("a",), threshold=24, scales=(-36, -30))
FRAMES = [
    PLAIN,
    replace(PLAIN, grid=(2, 3), tilts=(-3, 2, 1)),
    replace(PLAIN, columns=((0, 1), (1, 0), (2, -1), (0, 0), (1, 1), (0, -1))),
]


def normal_from(seed):
    generator = torch.Generator().manual_seed(seed)
    return lambda shape: torch.randn(shape, generator=generator, dtype=torch.float64)


def layers_of(widths, seed=0):
    normal = normal_from(seed)
    return tuple(Layer(normal((b, a)), normal((b,))) for a, b in pairwise(widths))


def with_output(header, layers):
    return replace(header, output=(-40, -30, math.ceil(64 * math.log2(reach_of(layers[1].weight)))))


def root_of_covariance(header):
    """Of the noise on one unit's weights and bias, built from docs/format.md."""
    height, width = header.grid
    deviations = np.full(6, 2 ** (header.scales[0] / 16))
    basis, centres = np.eye(6), np.zeros(6)
    if header.columns:
        sizes, counts = np.array(header.columns, float).T
        deviations, centres = deviations / 2**sizes, counts * 2**sizes
    elif header.grid != (1, 1):
        f = np.hypot(*np.indices(header.grid) / np.array([height, width])[:, None, None]).ravel()
        deviations = deviations * 2 ** (header.tilts[0] * f + header.tilts[1] * f**2 + header.tilts[2] * (f == 0) / 2)
        basis = dctn(basis.reshape(6, height, width), axes=(1, 2), norm="ortho").reshape(6, 6)
    root = np.zeros((7, 7))
    root[:6, :6], root[6, 6] = basis * deviations, 2 ** (header.scales[1] / 16)
    root[6, :6] = -centres @ root[:6, :6]
    return torch.from_numpy(root)


def noisy_scores(header, layers, x, draws):
    """By putting noise on every weight, as the proof does."""
    normal, root, joined = normal_from(1), root_of_covariance(header), torch.cat([x, x.new_ones(1)])
    weight, bias = layers[0]
    first = (torch.cat([weight, bias[:, None]], 1) + normal((draws, len(bias), 7)) @ root.T) @ joined
    variance = float((root.T @ joined).square().sum())
    if not header.output:
        return as_scores(first), variance * min(len(bias), 2)
    (weight, bias), (on_weight, on_bias) = layers[1], (2 ** (n / 16) for n in header.output[:2])
    hidden = (first / math.sqrt(2 * (1 - variance))).erf()
    scores = ((weight + on_weight * normal((draws, *weight.shape))) @ hidden[:, :, None])[:, :, 0]
    bound = 2 ** (header.output[2] / 32) * 2 / math.pi * math.asin(variance)
    bound += min(len(bias), 2) * (weight.shape[1] * on_weight**2 + on_bias**2)
    return as_scores(scores + bias + on_bias * normal(scores.shape)), bound


def mean_loss(header, layers, x, label, draws=40_000):
    noise, form = Noise.named_by(header, layers), Form(x.expand(draws, -1), layers)
    variance, labels = noise.variance(noise.frame.energies(form.features)), torch.full((draws,), label)
    return float(noise.losses(form.first_outputs(), variance, layers[-1], labels, normal_from(2), 0).mean())


@pytest.mark.parametrize("header", FRAMES)
def test_the_information_is_the_divergence_of_two_gaussians(header):
    layers, reference = layers_of([6, 4, 3]), layers_of([6, 4, 3], seed=5)
    header, root = with_output(header, layers), root_of_covariance(header)
    ours, theirs = (
        MultivariateNormal(torch.cat([w, b[:, None]], 1), root @ root.T) for (w, b), _ in (layers, reference)
    )
    expected = kl_divergence(ours, theirs).sum()
    for part in range(2):
        expected += ((layers[1][part] - reference[1][part]) / 2 ** (header.output[part] / 16)).square().sum() / 2
    assert expected <= Noise.named_by(header, layers).nats(layers, reference) <= expected * (1 + 1e-6)


@pytest.mark.parametrize("header", FRAMES)
@pytest.mark.parametrize("widths", [[6, 4, 3], [6, 4, 1], [6, 3], [6, 1]])
def test_the_estimator_is_unbiased_within_its_variance_and_has_the_loss_that_is_sampled(header, widths):
    layers, x = layers_of(widths), normal_from(3)((6,)) / 2
    header = with_output(header, layers) if widths[2:] else header
    scores, variance = noisy_scores(header, layers, x, 40_000)
    exact = as_scores(Form(x[None], layers).outputs())[0]
    assert torch.allclose(scores.mean(0), exact, atol=0.03)
    assert (scores[:, :, None] - scores[:, None]).var(0).max() <= 1.03 * variance
    for label in range(len(exact)):
        u = (scores[:, label] - scores[:, torch.arange(len(exact)) != label].amax(1)) / math.sqrt(variance)
        loss = 1 - ((1.5 * u + 1) / (1.5**2 + 1)).clamp(0, 1) ** 2 if header.output else (u <= 1.5).double()
        assert mean_loss(header, layers, x, label) == pytest.approx(float(loss.mean()), abs=0.012)


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_variance_and_the_factor_are_attained(outputs):
    """One unit at its steepest, on a tie: a smaller σ or factor would make the bound false."""
    zeros = torch.zeros(1, 6, dtype=torch.float64)
    last = torch.eye(outputs, 1, dtype=torch.float64)
    layers = Layer(zeros, zeros[:, 0]), Layer(last, 0 * last[:, 0])
    header = replace(PLAIN, threshold=16, scales=(-200, -1), output=(-200, -200, 0))
    scores, variance = noisy_scores(header, layers, zeros[0], 40_000)
    assert float((scores[:, 0] - scores[:, 1]).var()) == pytest.approx(variance, rel=0.02)
    assert 0.495 < mean_loss(header, layers, zeros[0], 0) < 0.56
    tied = (Layer(zeros.repeat(outputs, 1), 0 * last[:, 0]),)
    assert mean_loss(replace(header, output=()), tied, zeros[0], 0) == pytest.approx(0.8413, abs=0.005)


@pytest.mark.parametrize("value", [30.0, math.inf, math.nan])
def test_too_much_noise_and_values_that_are_not_finite_are_a_whole_loss(value):
    layers, x = layers_of([6, 4, 3]), torch.full((6,), value, dtype=torch.float64)
    assert [mean_loss(with_output(PLAIN, layers), layers, x, label, 10) for label in range(3)] == [1, 1, 1]


@given(st.integers(0, 1000), st.floats(1e-6, 3))
def test_the_inverse_of_kl_is_the_next_point_of_the_grid(count, rate):
    q, p = count / 1000, float(kl_bound(Fraction(count, 1000), arb(rate)))
    assert p == 1 or rel_entr(q, p) + rel_entr(1 - q, 1 - p) >= rate
    below = p - 1e-6
    assert below <= q + 1e-12 or rel_entr(q, below) + rel_entr(1 - q, 1 - below) < rate


@pytest.mark.parametrize("p", [0.001, 0.2, 0.9])
def test_an_honest_claim_leaves_room_for_fresh_draws(p):
    draws = 2000
    unlucky = int(binom.ppf(2**-31, draws, p))
    assert binom.sf(float(with_room(Fraction(unlucky, draws), draws)) * draws, draws, p) < 2**-31


@given(st.text("01", max_size=120))
def test_headers_are_prefix_free(bits):
    read = []
    for end in range(len(bits) + 1):
        try:
            read.append(read_header("11" + bits[:end], NAMES))
        except MessageError:
            continue
    assert len(read) <= 1


@pytest.mark.parametrize("header", [*FRAMES, replace(PLAIN, moving=("a", "b", "c"), output=(-3, 0, 4096))])
def test_a_header_reads_back_and_must_end_on_time(header):
    message = write_header(header, NAMES)
    assert read_header(message, NAMES) == header
    for wrong in (message + "0", message[:-1], "10" + message[2:]):
        with pytest.raises(MessageError):
            read_header(wrong, NAMES)
