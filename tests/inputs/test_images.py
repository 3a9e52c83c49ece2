import argparse

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from adlcert.inputs.checkpoints.matching import read_checkpoint
from adlcert.inputs.data.examples import DataRequest
from adlcert.inputs.data.images import pixels_of
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.task import read_more
from tests.inputs.common import (
    COLOUR,
    GREY,
    LABELS,
    assert_holds,
    convolutional,
    read,
    read_first,
    refused,
    sample_of,
    to_tensor,
)

FOLDERS = ("10", "9", "Zebra")  # torchvision sorts them as text
ORDER = np.argsort(LABELS, kind="stable")


def write(root, images, modes=(None,)):
    for number, (pixels, label) in enumerate(zip(images, LABELS, strict=True)):
        (root / FOLDERS[label]).mkdir(exist_ok=True, parents=True)
        Image.fromarray(pixels).convert(modes[number % len(modes)]).save(root / FOLDERS[label] / f"{number:02}.PNG")
    return root


def test_classes_come_in_torchvisions_order_and_strays_are_ignored(tmp_path):
    write(tmp_path, COLOUR, ("RGB", "RGBA"))
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for stray in (".DS_Store", "9/.DS_Store", "9/._01.png", "9/Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("not an image")
    sample = sample_of(convolutional(3), tmp_path)
    assert sample.classes == FOLDERS and sample.assumptions
    assert_holds(sample, to_tensor(COLOUR[ORDER]), LABELS[ORDER])


@pytest.mark.parametrize("channels", [1, 3])
def test_mixed_modes_become_what_the_model_takes(tmp_path, channels):
    sample = sample_of(convolutional(channels), write(tmp_path, GREY, ("L", "RGB", "RGBA", "P", "LA")))
    assert_holds(sample, to_tensor(GREY[ORDER]).repeat(1, channels, 1, 1), LABELS[ORDER])


def test_a_test_folder_may_lack_classes_and_an_unlabeled_one_subfolders(tmp_path):
    architecture, sample = read_first(convolutional, write(tmp_path / "train", GREY))
    (tmp_path / "test" / "Zebra").mkdir(parents=True)
    Image.fromarray(GREY[0]).save(tmp_path / "test" / "Zebra" / "a.bmp")
    assert_holds(read_more(architecture, sample, tmp_path / "test", DataOptions()), to_tensor(GREY[:1]), [2])
    unlabeled = read_more(architecture, sample, tmp_path / "test" / "Zebra", DataOptions(), labelled=False)
    assert_holds(unlabeled, to_tensor(GREY[:1]), [0])
    with refused("test, train, which are not classes"):
        read(convolutional, tmp_path)
    with refused("no subfolders"):
        read(convolutional, tmp_path / "test" / "Zebra")


def test_images_of_several_sizes_need_preprocessing(tmp_path):
    write(tmp_path, GREY)
    Image.fromarray(GREY[0].repeat(2, 0).repeat(2, 1)).save(tmp_path / "Zebra" / "00.PNG")
    with refused("00.PNG is 12×12.*is 6×6.*--preprocess"):
        read(convolutional, tmp_path)
    sample = sample_of(convolutional, tmp_path, preprocess=lambda x: nn.functional.interpolate(x, (6, 6)))
    assert_holds(sample, to_tensor(GREY[ORDER]), LABELS[ORDER])


def test_each_image_is_decoded_once(tmp_path, monkeypatch):
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path, **options: opened.append(path) or open_image(path, **options))
    sample = sample_of(convolutional, write(tmp_path, GREY))
    for _ in range(2):
        assert_holds(sample, to_tensor(GREY[ORDER]), LABELS[ORDER])
    others = [path for path in opened if path != opened[0]]  # the first image also gives the layout
    assert len(others) == len(set(others)) == 11


def test_a_damaged_or_deep_image_is_refused_while_reading(tmp_path):
    last = write(tmp_path, GREY) / "Zebra" / "11.PNG"
    last.write_bytes(last.read_bytes()[:50])
    with refused("11.PNG as an image"):
        read(convolutional, tmp_path)
    Image.fromarray(GREY[0].astype(np.uint16) * 256).save(last)
    with refused("11.PNG has more than 8 bits"):
        read(convolutional, tmp_path)


def pixels(data, **request):
    return read_examples(data, DataRequest(labelled=False, **request)).one(0)[""][0]


def test_an_image_counts_whatever_its_suffix_and_other_files_are_counted(tmp_path):
    (write(tmp_path, GREY) / "Zebra" / "00.PNG").rename(tmp_path / "Zebra" / "00.jfif")
    (tmp_path / "9" / "photo.heic").write_text("P1 1 1 1")
    sample = sample_of(convolutional, tmp_path)
    assert_holds(sample, to_tensor(GREY[ORDER]), LABELS[ORDER])
    assert any("1 (photo.heic)" in decision for decision in sample.decisions)
    assert read_examples(tmp_path, DataRequest(format=1)).count == 11


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_one_image_is_turned_upright(tmp_path, name):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(GREY[0])).save(path := tmp_path / name, exif=exif)
    assert (pixels(path) == GREY[0]).all() and (pixels([Image.open(path)]) == GREY[0]).all()
    assert (pixels(path, format=1) == (np.rot90(GREY[0]) if name == "a.png" else GREY[0])).all()


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_in_alpha_shows(tmp_path, ink):
    image = Image.fromarray(np.dstack([np.full((6, 6, 3), ink, np.uint8), GREY[0]]))
    image.save(path := tmp_path / "a.png")
    for found in (pixels(path), pixels(image).transpose(2, 0, 1), pixels_of(image, "RGB", None)):
        assert (found == (GREY[0] if ink else 255 - GREY[0])).all()
    assert (pixels(path, format=1) == ink).all() and (pixels(image, format=1) == ink).all()


def test_sixteen_bits_are_clipped_on_no_route():
    deep = Image.fromarray(GREY[0].astype(np.uint16) * 256)
    for route in (lambda: pixels([deep]), lambda: pixels_of(deep, "RGB", None)):
        with refused("more than 8 bits"):
            route()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.head = nn.Linear(4, 3)

    def forward(self, images):
        features = self.stem(images)
        return self.head((features + self.block(features)).relu().mean((2, 3)))


def test_a_compiled_resnet_in_a_lightning_checkpoint_scores_a_folder_as_it_did_in_training(tmp_path):
    trained, images = Residual(), to_tensor(COLOUR[ORDER])
    trained(images)  # moves BatchNorm's statistics
    lightning = nn.ModuleDict({"model": torch.compile(trained, backend="eager")})
    checkpoint = {"state_dict": lightning.state_dict(), "hyper_parameters": argparse.Namespace(lr=0.1)}
    torch.save(checkpoint, tmp_path / "last.ckpt")
    network, sample = read(Residual, write(tmp_path / "images", COLOUR))
    network = network.with_weights(read_checkpoint(tmp_path / "last.ckpt", network.module))
    assert torch.equal(network.scores(next(sample.batches())[0]), trained.eval()(images))
