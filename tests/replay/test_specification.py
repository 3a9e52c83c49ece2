"""docs/replay.md, followed in NumPy with none of the product's arithmetic, gives the golden weights."""

import math

import numpy as np
import pytest
import torch

from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.proofs.replay.images import augmented, image_draws
from adlcert.certificate.reference import builtin_reference
from tests.replay.cases import CASES, trained


def words(stream, index, count):
    return np.random.Philox(key=np.array([stream, index], np.uint64)).random_raw(count)


def gradients(w, x, y):
    first = np.maximum(x @ w["0.weight"].T + w["0.bias"], 0)
    second = np.tanh(first @ w["2.weight"].T + w["2.bias"])
    powers = np.exp(second @ w["4.weight"].T + w["4.bias"])
    deltas = {"4": (powers / powers.sum(1, keepdims=True) - 0.9 * np.eye(3)[y] - 0.1 / 3) / len(x)}
    deltas["2"] = deltas["4"] @ w["4.weight"] * (1 - second**2)
    deltas["0"] = deltas["2"] @ w["2.weight"] * (first > 0)
    matrices = {
        f"{layer}.weight": deltas[layer].T @ inputs for layer, inputs in [("0", x), ("2", first), ("4", second)]
    }
    return matrices | {f"{layer}.bias": delta.sum(0) for layer, delta in deltas.items()}


def orthogonalised(matrix):
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    blocks = [x / math.sqrt((x**2).sum() + 2**-40) for x in np.array_split(matrix, math.ceil(len(matrix) / 128))]
    for _ in range(4):
        blocks = [3.4445 * x - 4.775 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x for x in blocks]
    return np.concatenate(blocks) * 0.2 * math.sqrt(matrix.shape[1])


def test_a_second_implementation_trains_the_same_network():
    _, architecture, seen = CASES["dense"]
    x, y = seen.take(torch.arange(96)).double().numpy(), seen.labels.numpy()
    w = {name: tensor.double().numpy() for name, tensor in sorted(builtin_reference(architecture.module).items())}
    m, v, steps = dict.fromkeys(w, 0), dict.fromkeys(w, 0), 18
    for t in range(steps):
        rows = np.argsort(words(6, t // 3, 96), stable=True)[t % 3 * 32 :][:32]
        for name, g in gradients(w, x[rows], y[rows]).items():
            rate = 0.01 * min(10 * (t + 1) / steps, 10 * (steps - t) / (9 * steps), 1)
            if name in ("0.weight", "2.weight"):
                m[name] = 0.9 * m[name] + 0.1 * g
                u = orthogonalised(0.1 * g + 0.9 * m[name])
            else:
                g = np.sign(g) * np.maximum(abs(g) - 2**-40, 0)
                m[name], v[name] = 0.9 * m[name] + 0.1 * g, 0.99 * v[name] + 0.01 * g**2
                u = m[name] / (1 - 0.9 ** (t + 1)) / (np.sqrt(v[name] / (1 - 0.99 ** (t + 1))) + 2**-20)
            u = u + 0.1 * w[name] if g.ndim > 1 else u
            grid = 2.0 ** (math.floor(math.log2(rate)) - 12)
            dither = ((words(9, 0, g.size) >> 32) + 0.5 + t * 2654435769) / 2**32 % 1
            w[name] = w[name] + grid * np.floor(-rate * u / grid + dither.reshape(g.shape))
    assert of_tensors({name: torch.tensor(values) for name, values in w.items()}) == of_tensors(trained("dense"))


def between(table, row, column):
    """Bilinear interpolation, clamped to the table."""
    height, width = table.shape
    return np.interp(row, range(height), [np.interp(column, range(width), line) for line in table])


@pytest.mark.parametrize("move", ["shift", "warp"])
def test_a_second_implementation_moves_images_alike(move):
    images = np.random.default_rng(0).random((6, 5, 7))
    expected = np.empty_like(images)
    for j, d in enumerate((words(7, 3, 6 * 39) >> 32).astype(int).reshape(6, 39)):
        u, (y, x) = d / 2**31 - 1, np.mgrid[:4, :4] * 2 / 3 - 1
        across = x + (u[3] * x + u[4] * y) / 8 + 7 / 64 * u[0] + 5 / 64 * u[7:23].reshape(4, 4)
        down = y + (u[5] * x + u[6] * y) / 8 + 7 / 64 * u[1] + 5 / 64 * u[23:].reshape(4, 4)
        for r, c in np.ndindex(5, 7):
            place = 3 * r / 4, 3 * c / 6
            warped = (between(down, *place) + 1) / 2 * 4, (between(across, *place) + 1) / 2 * 6
            source = warped if move == "warp" else (r + d[1] % 5 - 2, c + d[0] % 5 - 2)
            expected[j, r, 6 - c if d[2] % 2 else c] = between(images[j], *source)
    found = augmented(move, True, 2, image_draws(3, 6), torch.tensor(images))
    np.testing.assert_allclose(found, expected, atol=1e-13)
