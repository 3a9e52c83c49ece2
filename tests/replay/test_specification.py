"""docs/replay.md, as the second verifier follows it, gives the golden weights."""

import numpy as np
import pytest
import torch

from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.proofs.replay.images import augmented, image_draws
from tests.replay.cases import CASES, trained
from tests.second_verifier import replay
from tests.second_verifier.goals import Goal
from tests.second_verifier.layers import Sequence, dense, relu, tanh
from tests.second_verifier.tensors import reference, weights_fingerprint


def test_a_second_implementation_trains_the_same_network():
    network, seen = (
        Sequence(dense("0.", 6, 140), relu, dense("2.", 140, 130), tanh, dense("4.", 130, 3)),
        CASES["dense"][2],
    )
    start, recipe = reference(network, "builtin", {}, None), replay.USUAL | {"length": 1 / 4, "fineness": 12}
    weights, _ = replay.train(
        network, start, seen.take(torch.arange(96)).numpy(), seen.labels.numpy(), None, Goal(), recipe
    )
    assert weights_fingerprint(weights) == of_tensors(trained("dense"))


@pytest.mark.parametrize("move", ["shift", "warp"])
def test_a_second_implementation_moves_images_alike(move):
    images = np.random.default_rng(0).random((6, 5, 7))
    expected = replay.augmented(images, 3, {"move": move, "mirror": True, "pixels": 2})
    np.testing.assert_allclose(augmented(move, True, 2, image_draws(3, 6), torch.tensor(images)), expected, atol=1e-13)
