import itertools

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.stats import norm

from adlcert.errors import InputError
from adlcert.theory import nice, patterns
from adlcert.theory.measurement import bias
from adlcert.theory.quadratic import (
    almost_orthonormal_points,
    cube_points,
    gaussian_matrix,
    nice_reach,
    overlap_bound,
    overlaps,
    psi,
    quadratic_of_functional,
)
from adlcert.theory.shattering import PointSet, capacity, margin_loss


def signs(count):
    return np.array(list(itertools.product((-1.0, 1.0), repeat=count)))


def test_psi_by_hand_and_its_span():
    assert psi([1, -1, 1], 1) * 5**0.5 == pytest.approx(np.array([[1, -1, 1], [-1, 0, 0], [1, 0, 0]]))
    for k in range(1, 7):
        images = psi(signs(6), k).reshape(64, -1)
        assert np.allclose(np.linalg.norm(images, axis=1), 1)
        assert np.linalg.matrix_rank(images) == capacity(6, k)


def test_a_functional_of_psi_is_a_quadratic_of_low_rank(rng):
    matrix, x = gaussian_matrix(12, 3, rng), cube_points(30, 12, rng)
    form = quadratic_of_functional(matrix, 3)
    assert form(x) == pytest.approx((matrix * psi(x, 3)).sum(axis=(1, 2)))
    assert form.directions @ form.directions.T == pytest.approx(np.eye(6), abs=1e-12)
    assert form.scale <= 2**0.5 * np.linalg.norm(matrix, 2) / 12**0.5


@pytest.mark.parametrize("k", [1, 3, 8])
def test_the_mean_overlap_over_the_whole_cube(k, rng):
    images = psi(signs(8), k).reshape(256, -1)
    # The top eigenvectors of the second moment span the worst subspace of each dimension.
    worst = np.cumsum(np.linalg.eigvalsh(images.T @ images / 256)[::-1])
    assert all(worst[size - 1] <= overlap_bound(8, k, size) for size in range(1, 30))
    assert worst[4] > 0.5 * overlap_bound(8, k, 5)


def test_almost_orthonormal_points(rng):
    points = almost_orthonormal_points(20, 24, 6, rng)
    triangle = np.linalg.qr(psi(points, 6).reshape(20, -1).T, mode="r")
    assert overlaps(points, 6) == pytest.approx(1 - np.diag(triangle) ** 2, abs=1e-12)
    assert overlaps(points, 6).max() <= (6 + 2 * 20) / (6 * 42)


def test_most_gaussian_matrices_are_nice_outside_their_kernel(rng):
    points, matrices = cube_points(20, 100, rng), [gaussian_matrix(100, 2, rng) for _ in range(40)]
    good = [quadratic_of_functional(w, 2).is_nice(points) and np.linalg.norm(w, 2) <= 2 * 100**0.5 for w in matrices]
    assert np.mean(good) >= 0.8
    # The part of a point that lies in the kernel is itself an eigenvector, and is far from nice.
    directions = quadratic_of_functional(matrices[0], 2).directions
    assert np.linalg.norm(points[0] - directions.T @ directions @ points[0]) > 2 * nice_reach(100, 20)


def test_every_labelling_is_realised_in_torch(rng):
    points, state = PointSet.random(8, 10, 2, rng), torch.get_rng_state()
    for labels in signs(8):
        form, found = points.interpolate(labels), points.realise(labels)
        assert form(points.points) == pytest.approx(labels)
        assert len(form.values) <= 4 and np.linalg.norm(form.values) <= points.frobenius_bound * (1 + 1e-9)
        outputs = found.network.to_torch()(torch.tensor(points.points).float()).detach().numpy()[:, 0]
        assert (labels * outputs).min() == pytest.approx(found.margin, abs=1e-4)
        assert found.margin >= 0.9
    assert torch.equal(torch.get_rng_state(), state)


def test_the_norms_and_the_rescaled_margin(rng):
    points, labels = PointSet.random(40, 16, 4, rng), rng.choice([-1, 1], 40)
    form, found = points.interpolate(labels), points.realise(labels, knots=5)
    reach, network = form.reach(points.points), found.network
    assert found.margin >= 1 - margin_loss(form, reach, 5)
    assert (network.hidden_spectral, network.hidden_frobenius) == pytest.approx((10**0.5 / reach, 80**0.5 / reach))
    assert found.rescaled_margin == pytest.approx(found.margin / (4 * reach * np.linalg.norm(form.values)))
    module = network.rescaled().to_torch()
    assert [torch.linalg.matrix_norm(module[i].weight, 2).item() for i in (0, 2)] == pytest.approx([1, 1], abs=1e-5)
    assert found.radius == pytest.approx(8**0.5)


@pytest.mark.parametrize(("count", "expected"), [(64, (0.987, 1.23, 4.92, 4.79)), (128, (0.974, 1.26, 5.04, 8.40))])
def test_reference_medians(count, expected, rng):
    found = [PointSet.random(count, 32, 8, rng).realise(rng.choice([-1, 1], count), knots=8) for _ in range(200)]
    rows = [(f.margin, f.network.hidden_spectral, f.network.hidden_frobenius, f.network.output_norm) for f in found]
    medians = np.median(rows, axis=0)
    assert medians[0] == pytest.approx(expected[0], abs=0.002)
    assert medians[1:] == pytest.approx(expected[1:], rel=0.05)


def test_relu_is_nice(rng):
    pieces = list(zip(itertools.pairwise(nice.RELU.edges), nice.RELU.heights, strict=True))
    knots, weights = nice.RELU.draw((100_000,), rng)
    assert abs(knots).max() <= 2 and set(weights) == {-20, 20}
    for x in np.linspace(-1, 1, 9):
        exact = sum(
            height * quad(lambda a, x=x: x - a, low, min(high, x))[0] for (low, high), height in pieces if low < x
        )
        assert exact == pytest.approx(x * x, abs=1e-12)
        assert bias(weights * np.maximum(x - knots, 0) - x * x) < 4
    # The sign of f, which is never negative, would not do.
    assert bias(abs(weights) * np.maximum(-knots, 0)) > 50


def test_the_random_network_needs_the_square_of_its_reach(rng):
    points, labels = PointSet.random(4, 8, 2, rng), np.array([1, -1, -1, 1])
    form = points.interpolate(labels)
    reach = form.reach(points.points)
    outputs = np.array([nice.random_network(form, reach, 500, rng)(points.points) for _ in range(300)])
    assert bias(outputs - 2 * labels) < 4
    assert bias(outputs / reach - 2 * labels) > 10
    found = nice.realise_randomly(points, labels, rng)
    assert (labels * found.network(points.points)).min() >= 1
    enough = nice.hoeffding_neurons(form, reach, 4)
    assert len(found.network.output) <= enough * len(form.values)
    assert abs(nice.random_network(form, reach, enough, rng)(points.points) - 2 * labels).max() < 1


# A law for ρ(t) = t², whose density has mass 1 and no first or second moment.
SQUARE = nice.Niceness((-2, -1, 1, 2), (-1 / 12, 7 / 12, -1 / 12), np.square)


@pytest.mark.parametrize(
    "law", [nice.rectifier_law(0.2), nice.rectifier_law(-1), SQUARE], ids=["leaky", "abs", "square"]
)
def test_the_random_network_takes_any_nice_activation(law, rng):
    points, labels = PointSet.random(4, 8, 2, rng), np.array([1, -1, -1, 1])
    form = points.interpolate(labels)
    reach = form.reach(points.points)
    outputs = np.array([nice.random_network(form, reach, 2000, rng, law)(points.points) for _ in range(60)])
    assert bias(outputs - 2 * labels) < 4 < bias(outputs - labels)
    found = nice.realise_randomly(points, labels, rng, law)
    assert found.margin >= 1 and len(found.network.output) <= 4 * nice.hoeffding_neurons(form, reach, 4, law)
    if law is not SQUARE:
        module = found.network.to_torch().double()
        assert module(torch.tensor(points.points)).detach()[:, 0].numpy() == pytest.approx(
            found.network(points.points), abs=1e-3
        )


def test_the_search_keeps_to_the_theorems_class(rng):
    points = PointSet.random(16, 32, 8, rng)
    for labels in cube_points(5, 16, rng):
        network = points.search(labels, 16, rng).network
        assert network.hidden.shape == (16, 32) and not network.bias.any()
        assert (network.hidden_spectral, network.hidden_frobenius, network.output_norm) == pytest.approx((1, 4, 1))
        assert (labels * (np.maximum(points.points @ network.hidden.T, 0) @ network.output)).min() >= 1


def test_steeles_bound_holds_and_is_tight(rng):
    every = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    for size in range(4):
        few_zeros = every[(every == 0).sum(axis=1) <= size]
        assert (patterns.dimension(few_zeros), len(few_zeros)) == (size, patterns.most_patterns(3, size))
    for count in rng.integers(1, 28, 100):
        assert count <= patterns.most_patterns(3, patterns.dimension(rng.permutation(every)[:count]))


def test_no_pattern_is_likely_and_a_large_set_shatters(rng):
    a, b = patterns.THRESHOLD, patterns.DRIFT
    assert norm.cdf(-a) == pytest.approx(1 / 3)
    below, upto = (
        norm.cdf(edge, np.linspace(-b, b, 21)[:, None], np.linspace(1 - b * b, 1, 5) ** 0.5) for edge in (-a, a)
    )
    assert 0.44 < np.max([below, upto - below, 1 - upto]) <= patterns.LIKELIEST

    corners = almost_orthonormal_points(4, 64, 64, rng)
    assert overlaps(corners, 64).max() <= patterns.allowed_overlap(4)
    # A Gaussian's products with the images depend only on their Gram matrix.
    vectors = np.linalg.qr(psi(corners, 64).reshape(4, -1).T, mode="r").T
    weights = rng.normal(size=(20_000, 4))

    def likeliest(vectors):
        return np.unique(patterns.patterns(weights, vectors) @ 3 ** np.arange(4), return_counts=True)[1].max() / 20_000

    assert likeliest(vectors) <= patterns.LIKELIEST**4 < likeliest(vectors[[0, 0, 1, 1]])
    found = np.unique(patterns.patterns(weights[weights @ vectors[0] < norm.ppf(0.8)], vectors), axis=0)
    assert len(found) >= 0.7 * (9 / 4) ** 4 and patterns.dimension(found) >= patterns.shattered_at_least(4) == 1
    assert patterns.shattered_at_least(1000) == 33


def test_what_cannot_be_shattered_is_refused(rng):
    for call, message in (
        (lambda: PointSet([[1, 1, -1], [-1, -1, 1]], 2), "equal or opposite"),
        (lambda: PointSet.random(30, 6, 2, rng), "At most 10 points"),
        (lambda: PointSet(np.eye(3), 4), "at most the 3"),
        (lambda: PointSet(np.eye(3), 3).realise([0, 1, 1]), "−1 or 1"),
        (lambda: PointSet(np.eye(3), 3).search([1, 1, 1], 4, rng), "at most 3 neurons"),
        (lambda: nice.Niceness(nice.RELU.edges, nice.RELU.heights, np.tanh), "not x²"),
    ):
        with pytest.raises(InputError, match=message):
            call()
