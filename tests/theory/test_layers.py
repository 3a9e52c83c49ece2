"""The classes against PyTorch's own layers."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

from adlcert.theory.activations import GELU
from adlcert.theory.calculus import network
from adlcert.theory.layers import Architecture, Radii, Residual, average_pool, convolution, dense
from adlcert.theory.members import Ball, Weights, enclosing_class
from adlcert.theory.specimens import random_member
from adlcert.theory.windows import Window


def pair(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(pair(3, 7), pair(1, 3), pair(1, 3), pair(0, 2), pair(1, 2), st.sampled_from([1, 2]))
def test_convolution_is_pytorchs(size, kernel, stride, padding, dilation, groups):
    assume(all(n + 2 * p > d * (k - 1) for n, p, d, k in zip(size, padding, dilation, kernel, strict=True)))
    rng, window = np.random.default_rng(0), Window(size, kernel, stride, padding, dilation)
    layer = convolution(4, 6, window, Radii(1, 1), groups)
    x, weight, bias = rng.normal(size=(2, 4, *size)), rng.normal(size=(6, 4 // groups, *kernel)), rng.normal(size=6)
    expected = functional.conv2d(*map(torch.tensor, (x, weight, bias)), stride, padding, dilation, groups)
    found = Ball(layer, 0).apply(np.concatenate([weight.ravel(), bias]), x.reshape(2, -1))
    assert np.allclose(found, expected.flatten(1).numpy())
    reads = functional.unfold(torch.arange(1.0, 1 + np.prod(size)).view(1, 1, *size), kernel, dilation, padding, stride)
    assert max(reads.long().flatten().bincount()[1:].tolist(), default=0) <= layer.reads <= window.area


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(2, 2, 0), (3, 1, 1), (3, 2, 1), (2, 3, 0), (6, 1, 0)])
def test_average_pooling_is_pytorchs(kernel, stride, padding, rng):
    pool, x = average_pool(2, Window((6, 6), kernel, stride, padding)), rng.normal(size=(2, 6, 6))
    assert np.allclose(
        pool.matrix() @ x.ravel(), functional.avg_pool2d(torch.tensor(x), kernel, stride, padding).ravel().numpy()
    )
    assert np.linalg.norm(pool.matrix(), 2) <= pool.norm * (1 + 1e-12)


def test_a_network_computes_what_pytorch_does(rng):
    radii = Radii(1, 2, reference=1, bias=1, reference_bias=1)
    architecture = Architecture(3, 2, [Residual([dense(3, 4, radii), GELU], [dense(3, 4, radii)]), dense(4, 2, radii)])
    (member, reference), x = random_member(architecture, rng), rng.random((5, 3))
    branch, shortcut, last = ((torch.tensor(layer.weight), torch.tensor(layer.bias)) for layer in member)
    hidden = functional.gelu(functional.linear(torch.tensor(x), *branch)) + functional.linear(
        torch.tensor(x), *shortcut
    )
    found = network(architecture, x, reference=reference).evaluate(member)
    assert np.allclose(found, functional.linear(hidden, *last).numpy())


def test_the_enclosing_class_is_the_smallest():
    member, reference = [Weights(np.diag([4, 6]), [1, 5])], [Weights(np.diag([1, 2]), [1, 0])]
    assert enclosing_class(member, "tanh", 1, reference).layers[0].radii == Radii(4, 5, 2, 5, 1)
