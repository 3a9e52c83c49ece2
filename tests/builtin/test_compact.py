"""`certify` with no model."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.stats import beta

import adlcert
from tests.golden.cases import FOLDER
from tests.metrics.common import edited, screening


def stripes(count, side, channels, seed=0):
    """Level or upright, at any phase."""
    rng = np.random.default_rng(seed)
    labels, waves = rng.integers(2, size=count), np.sin(np.arange(side) * 1.5 + rng.uniform(0, 7, (count, 1, 1)))
    images = np.where(labels[:, None, None], waves, waves.transpose(0, 2, 1))[..., None]
    return (128 + 40 * images + rng.normal(0, 15, (count, side, side, channels))).clip(0, 255).astype(np.uint8), labels


def test_a_table_from_end_to_end(tmp_path):
    table, fresh = screening(2000, share=0.4), screening(5000, 1, 0.4)
    made = adlcert.certify(table, effort="quick")
    made.save(path := tmp_path / "c.json")
    assert (adlcert.predict(path, fresh) != fresh.result).mean() < made.bound < 0.28
    assert 0 <= made.bound - beta.isf(0.05 / 2 ** (made.bits + 3), made.mistakes + 1, 2000 - made.mistakes) < 1e-6
    assert json.loads(path.read_text())["terms"]["network"] == {"outputs": 1, "strokes": False}
    assert adlcert.verify(path, table).verified
    with pytest.raises(adlcert.InputError, match="takes no --model"):
        adlcert.verify(path, adlcert.export(path), table)
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.verify(edited(made, tmp_path, lambda file: file["terms"]["network"].update(outputs=2)), table)


def test_a_folder_of_colour_images_in_mixed_sizes(tmp_path):
    for number, (image, label) in enumerate(zip(*stripes(160, 34, 3), strict=True)):
        (folder := tmp_path / ["level", "upright"][label]).mkdir(exist_ok=True)
        Image.fromarray(image[number % 3 :]).save(folder / f"{number}.png")
    made = adlcert.certify(tmp_path, effort="quick", repeats=True)
    assert made.mistakes < 16
    assert adlcert.verify(made, tmp_path).verified


def pinned_data(name):
    images, labels = stripes(200, 12, 3 if name == "photographs" else 1)
    if name == "table":
        return np.abs(np.diff(images[:, 0, :5, 0].astype(int))), labels
    return (images > 128).astype(np.uint8) * 255 if name == "drawings" else images, labels


@pytest.mark.parametrize("name", ["table", "drawings", "photographs"])
def test_golden_certificates_pin_the_networks(name):
    path = FOLDER / "compact" / f"{name}.json"
    assert 0 <= json.loads(path.read_text())["mistakes"] - adlcert.verify(path, pinned_data(name)).recount.mistakes <= 1
    assert adlcert.verify(path, pinned_data(name)).terms["network"]["strokes"] == (name == "drawings")


def test_drawings_get_the_network_for_strokes():
    images, labels = stripes(40, 12, 1)
    assert [
        adlcert.check((each, labels), repeats=True, command="certify").described.keys() > {"5.weight"}
        for each in (images, 255 * (images > 128))
    ] == [True, False]
