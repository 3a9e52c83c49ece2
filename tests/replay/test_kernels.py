"""The quick kernels against torch's own."""

import pytest
import torch
from hypothesis import assume, example, given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from adlcert.certificate.proofs.replay import windows
from adlcert.certificate.proofs.replay.precision import in_float64


def assert_same(function, *shapes):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_() for shape in shapes]
    expected = function(*inputs)
    with in_float64():
        found = function(*inputs)
    direction = torch.randn(expected.shape, dtype=torch.float64, generator=generator)
    results = [(output, *torch.autograd.grad(output, inputs, direction)) for output in (found, expected)]
    torch.testing.assert_close(*results, rtol=1e-10, atol=1e-10)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@given(pairs(1, 9), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 3))
@example((2, 2), (3, 3), (2, 2), (1, 1), (1, 1), 1)
@example((9, 9), (3, 3), 1, "same", (2, 1), 2)
@example((9, 9), (3, 3), 1, "valid", (1, 1), 1)
def test_convolution(image, size, stride, padding, dilation, groups):
    assume(isinstance(padding, str) or all(image[i] + 2 * padding[i] > dilation[i] * (size[i] - 1) for i in (0, 1)))
    shapes = (3, 2 * groups, *image), (3 * groups, 2, *size), (3 * groups,)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "BAND", 500), patch.setattr(windows, "COLUMNS", 1)
        assert_same(lambda *tensors: F.conv2d(*tensors, stride, padding, dilation, groups), *shapes)


@pytest.mark.parametrize("image", [(3, 3), (4, 8), (7, 10), (1, 13)])
def test_wide_convolution(image):
    assert_same(lambda x, w, b: F.conv2d(x, w, b, padding=1), (2, 32, *image), (33, 32, 3, 3), (33,))


@pytest.mark.parametrize(
    "after",
    [
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        nn.BatchNorm2d(4).double(),
        nn.ReLU(inplace=True),
        lambda x: x.view(len(x), -1),
        lambda x: x.view(size=(-1, 20)),
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        lambda x: x.mul_(2).add_(1),
    ],
)
def test_what_follows_a_convolution(after):
    assert_same(lambda x, w: after(F.conv2d(x, w)), (3, 2, 7, 6), (4, 2, 3, 3))


def test_every_way_of_asking_for_float32_is_promoted():
    narrow = torch.ones(2)
    with in_float64():
        made = [narrow.float(), narrow.to(torch.half), narrow.type(torch.FloatTensor), narrow * 2, torch.ones(2)]
        made += [torch.arange(2) / 3, torch.arange(2, dtype=torch.float32), torch.cat([narrow, narrow])]
    assert {tensor.dtype for tensor in made} == {torch.float64}
    assert torch.ones(1).dtype == torch.float32


def test_the_norm_that_is_trained_is_the_one_that_is_counted():
    small, norm = torch.full((1, 4), 1e-4), nn.RMSNorm(4)
    with in_float64():
        promoted = norm(small)
    torch.testing.assert_close(promoted.float(), norm(small))
