"""Certified norms against the singular values of explicit matrices."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from adlcert.norms import spectral
from adlcert.norms.convolution import fourier_norm
from adlcert.norms.spectral import largest_norm
from tests.norms.helpers import filled, jacobian, measured, randn, top

seeds = st.integers(0, 10**6)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@quick(80)
@given(
    st.sampled_from([1, 2, 7, 24, 25, 100, 129, 200]),
    st.sampled_from([1, 3, 24, 60, 130, 260]),
    st.sampled_from(["gaussian", "low rank", "orthogonal", "clustered", "ones", "one entry", "complex"]),
    st.sampled_from([1e-40, 1e-3, 1.0, 1e35]),
    seeds,
)
def test_a_dense_norm_is_at_most_a_thousandth_above_the_truth(rows, columns, kind, scale, seed):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((rows, columns))
    left, values, right = np.linalg.svd(noise, full_matrices=False)
    matrix = {
        "gaussian": noise,
        "low rank": left[:, :2] @ right[:2],
        "orthogonal": left @ right,
        "clustered": left * (1 + 2e-3 * rng.random(len(values))) @ right,
        "ones": np.ones_like(noise),
        "one entry": (noise == noise.max()) * 1.0,
        "complex": noise + 1j * rng.standard_normal(noise.shape),
    }[kind]
    truth = scale * top(matrix)
    assert truth <= largest_norm([scale * matrix[None]]) <= 1.001 * truth


def test_the_zero_matrix_has_norm_zero():
    assert largest_norm([np.zeros((1, 200, 300)), np.zeros((4, 2, 2))]) == 0


def test_a_low_estimate_is_caught_by_the_proof(monkeypatch):
    monkeypatch.setattr(spectral, "_lanczos_estimate", lambda gram: 0.99 * spectral._top_eigenvalue(gram))
    for matrix in randn(150, 140).double().numpy(), randn(5, 4).double().numpy():
        assert top(matrix) <= largest_norm([matrix[None]]) <= 1.001 * top(matrix)


@st.composite
def convolutions(draw):
    axes = draw(st.sampled_from([1, 1, 2, 2, 2, 3]))

    def each(low, high):
        return tuple(draw(st.integers(low, high)) for _ in range(axes))

    size, kernel, dilation = each(1, [12, 7, 4][axes - 1]), each(1, 4 if axes < 3 else 2), each(1, 2)
    mode = draw(st.sampled_from(["zeros", "zeros", "zeros", "reflect", "replicate", "circular"]))
    stride, padding = ((1,) * axes, "same") if draw(st.integers(0, 5)) == 0 else (each(1, 3), each(0, 3))
    groups = draw(st.integers(1, 3))
    inputs, outputs = groups * draw(st.integers(1, 2)), groups * draw(st.integers(1, 3))
    layer = getattr(nn, f"Conv{axes}d")(inputs, outputs, kernel, stride, padding, dilation, groups, True, mode)
    filled(layer, draw(seeds))
    if draw(st.booleans()):  # kernels of one sign, or with exact cancellations, are the hard ones
        layer.weight.data = layer.weight.data.abs() if draw(st.booleans()) else layer.weight.data.mul(2).round()
    try:
        layer(torch.zeros(1, inputs, *size))
    except RuntimeError:
        assume(False)
    return layer, (inputs, *size)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@quick(250)
@given(convolutions())
def test_no_norm_of_a_convolution_is_below_its_jacobians(case):
    layer, shape = case
    start = filled(type(layer)(**_settings(layer)), seed=7)
    network = measured(layer, randn(4, *shape), start)
    assert network.trace.obstacle is None
    (norms,) = network.norms.values()
    matrix, initial = jacobian(layer, shape), jacobian(start, shape)
    assert norms.operator >= top(matrix)
    assert norms.operator_distance >= top(matrix - initial)
    # `operator` is the smaller of two bounds, which could hide a fault in this one.
    assert fourier_norm(layer.weight.detach().double().numpy(), norms.layer.axes, layer.groups) >= top(matrix)
    assert norms.unrolled_frobenius >= matrix.norm()
    assert norms.row_distance >= (matrix - initial).norm(dim=1).sum()
    readers = (jacobian(_all_ones(layer), shape)).sum(0).max() / (layer.out_channels // layer.groups)
    assert norms.layer.reads == readers


def _settings(layer):
    names = ["in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "padding_mode"]
    return {name: getattr(layer, name) for name in names}


def _all_ones(layer):
    ones = type(layer)(**_settings(layer))
    nn.init.ones_(ones.weight)
    nn.init.zeros_(ones.bias)
    return ones


def _norm(layer, shape):
    return next(iter(measured(layer, randn(4, *shape)).norms.values())).operator


def test_a_convolution_is_not_its_reshaped_kernel():
    assert 8.9 < _norm(_all_ones(nn.Conv2d(1, 1, 3, padding=1)), (1, 32, 32)) < 9.001


def test_the_inputs_own_grid_would_give_zero():
    layer = nn.Conv1d(1, 1, 3, padding=1)
    layer.weight.data = torch.tensor([[[1.0, 0, -1]]])
    assert _norm(layer, (1, 2)) >= 1


@pytest.mark.parametrize(
    ("layer", "shape", "slack"),
    [
        (nn.Conv2d(3, 4, 3, padding=1), (3, 12, 12), 1.05),
        (nn.Conv2d(3, 4, 3, stride=2, padding=1), (3, 12, 12), 1.05),
        (nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"), (2, 6, 6), 1.001),
        (nn.Conv2d(2, 4, 5), (2, 5, 5), 1.001),
        (nn.Conv2d(2, 4, 2, stride=2), (2, 6, 6), 1.001),
        (nn.Conv1d(130, 140, 2, padding=1), (130, 3), 1.1),
    ],
)
def test_convolution_norms_are_tight(layer, shape, slack):
    truth = top(jacobian(filled(layer), shape))
    assert truth <= _norm(layer, shape) <= slack * truth


@quick(60)
@given(st.integers(2, 8), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2), st.booleans(), st.integers(0, 5))
def test_no_pool_stretches_more_than_its_slope(size, kernel, stride, padding, flag, kind):
    assume(2 * padding <= kernel <= size and (kind != 3 or not flag or 2 * kernel - 1 <= size))
    pool = [
        nn.AvgPool2d(kernel, stride, padding, ceil_mode=flag),
        nn.AvgPool2d(kernel, stride, padding, count_include_pad=False),
        nn.AdaptiveAvgPool2d(kernel + 3 * padding),
        nn.MaxPool2d(kernel, stride, padding, dilation=1 + flag, ceil_mode=flag),
        nn.AdaptiveMaxPool2d(kernel + 3 * padding),
        nn.ReplicationPad2d(padding),
    ][kind]
    slope = measured(pool, randn(4, 1, size, size)).trace.layers[-1].slope
    # A lone positive pixel is the maximum of every window that holds it, which is the worst case.
    matrix = jacobian(pool, (1, size, size)).nan_to_num()
    assert slope >= (matrix.norm(dim=0).max() if kind in (3, 4) else top(matrix))
