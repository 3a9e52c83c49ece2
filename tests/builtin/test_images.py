"""From images of any size to a certified model."""

import numpy as np
import pytest
import torch

import adlcert
from tests.builtin.common import pictures, train
from tests.common import digits
from tests.inputs.common import refused

pytestmark = pytest.mark.usefixtures("brief")


def test_a_folder_of_mixed_sizes_is_trained_verified_and_predicted(tmp_path):
    for number, (image, label) in enumerate(pictures(100)):
        (folder := tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        (image.convert("L") if number % 7 == 0 else image).save(
            folder / f"{number}.{['png', 'jpg', 'bmp'][number % 3]}"
        )
    certificate = train(folder.parent, epochs=12, dials={"width": 4}, save=(weights := tmp_path / "weights"))
    certificate.save(file := tmp_path / "c.json")
    assert adlcert.verify(file, folder.parent, weights=weights).bound < 0.5

    images, labels = zip(*pictures(20, seed=1), strict=True)
    assert (certificate.model.predict(list(images)) == labels).mean() >= 0.9
    answers = adlcert.predict(file, folder, weights=weights, out=tmp_path / "answers.csv")
    assert (tmp_path / "answers.csv").read_text().splitlines()[:2] == ["file,prediction", f"1.jpg,{answers[0]}"]


@pytest.mark.parametrize("shape", [(1, 1, 9), (5, 7), (12, 10, 3), (2, 100, 50)])
def test_any_shape_of_image_trains(shape):
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(2, (64,), generator=generator)
    x = 100 * torch.rand(64, *shape, generator=generator) + 100 * y.view(-1, *[1] * len(shape))
    assert train((x, y), dials={"width": 2, "move": "none", "mirror": False}).mistakes <= 3


def test_new_images_on_another_scale_or_in_another_shape_are_refused():
    x, y = digits()
    pixels = x[:200, 0].mul(255).byte().numpy()
    model = train((pixels, y[:200]), epochs=2, dials={"width": 2}).model
    assert model(pixels).equal(model(torch.tensor(pixels) / 255))
    with refused("same scale"):
        model(pixels.astype(np.float32))
    with refused("has shape"):
        model(pixels[:, :6])
