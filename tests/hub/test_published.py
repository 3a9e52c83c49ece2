"""What a certificate needs to know of a published model and of its data."""

import pandas as pd
import torch
from PIL import Image

from adlcert.certificate.fingerprints import of_tensors
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.model import read_model
from adlcert.inputs.models.architecture import own_state
from adlcert.inputs.task import read_task
from tests.hub.common import pictures


def sample_of(folder, data, **arguments):
    return read_task(read_model(f"hf:{folder}", arguments), data, DataOptions())[1]


def test_the_arguments_build_the_same_model_again(on_the_hub):
    first = read_model(f"hf:{on_the_hub}", {"layer": 1})
    assert first.published.arguments["revision"] == "0123456789" * 4
    again = read_model(f"hf:{first.published.name}", first.published.arguments)
    assert again.published.description == first.published.description
    assert of_tensors(own_state(again.module)) == of_tensors(own_state(first.module))


def test_stored_texts_and_the_columns_beside_them(published):
    frame = pd.DataFrame({"premise": ["é", "ab"], "hypothesis": ["a", "c"], "patient_id": [7, 8], "label": [0, 1]})
    sample = sample_of(published("bert"), frame)
    assert sample.stored(torch.tensor([0])) == [b"\2\0\0\0\0\0\0\0\xc3\xa9\1\0\0\0\0\0\0\0a"]
    assert {name: column.tolist() for name, column in sample.left_out.items()} == {"patient_id": [7, 8]}


def test_stored_images_are_the_same_in_every_form(published):
    images, labels = pictures(9)
    images = images[:, :, :10]
    expected = [b"\14\0\0\0\0\0\0\0\12\0\0\0\0\0\0\0" + image.tobytes() for image in images]
    as_pictures = [(Image.fromarray(image), label) for image, label in zip(images, labels, strict=True)]
    for data in ((images, labels), (images.transpose(0, 3, 1, 2), labels), as_pictures):
        assert sample_of(published("vit"), data, num_labels=3).stored(torch.arange(9)) == expected
