"""What a sample says of the data beside its inputs and labels: unused columns, other parts and stored bytes."""

import tracemalloc
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader

from adlcert.certificate.fingerprints import example_digests
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.models.architecture import read_architecture
from adlcert.inputs.task import read_more, read_task
from tests.inputs.common import (
    COLOUR,
    LABELS,
    VECTORS,
    assert_holds,
    convolutional,
    linear,
    read_first,
    refused,
    sample_of,
    to_tensor,
)

PATIENTS = np.arange(12) // 2 + 100
ARRAYS = {"x": VECTORS, "y": LABELS, "patient": PATIENTS}
FRAME = pd.DataFrame(VECTORS, columns=list("abcd")).assign(label=LABELS)
ITEMS = [{"x": x, "y": y, "patient": torch.tensor(p)} for x, y, p in zip(*ARRAYS.values(), strict=True)]


def saved(write, name):
    write(name)
    return name


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("patient", lambda: ARRAYS),
        ("patient", lambda: ARRAYS | {"patient": PATIENTS.tolist()}),
        ("patient", lambda: ({"x": VECTORS, "patient": PATIENTS[:, None]}, LABELS)),
        ("patient", lambda: saved(lambda path: np.savez(path, **ARRAYS), "a.npz")),
        ("patient", lambda: saved(lambda path: np.savez_compressed(path, **ARRAYS), "a.npz")),
        ("patient", lambda: np.load(saved(lambda path: np.savez(path, **ARRAYS), "a.npz"))),
        ("patient", lambda: saved(lambda path: save_file(ARRAYS, path), "a.safetensors")),
        ("patient", lambda: ITEMS),
        ("patient", lambda: DataLoader(ITEMS, collate_fn=lambda items: torch.utils.data.default_collate(items))),
        ("patient", lambda: FRAME.assign(patient=PATIENTS).set_index("patient")),
        ("patient", lambda: saved(FRAME.assign(patient=PATIENTS).set_index("patient").to_parquet, "a.parquet")),
        ("patient", lambda: pd.DataFrame({"x": list(VECTORS), "patient": PATIENTS, "y": LABELS})),
        ("id", lambda: FRAME.assign(id=PATIENTS)),
        ("id", lambda: (FRAME.drop(columns="label").assign(id=PATIENTS), LABELS)),
        ("id", lambda: saved(lambda path: FRAME.assign(id=PATIENTS).to_csv(path, index=False), "a.csv")),
    ],
)
def test_a_column_that_is_left_out_is_kept_and_named(name, make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = sample_of(linear, make())
    assert_holds(sample)
    assert {key: column.astype(int).tolist() for key, column in sample.left_out.items()} == {name: PATIENTS.tolist()}
    assert f"Left out, as neither input nor label: {name!r}." in sample.decisions


@pytest.mark.parametrize("opened", [str, np.load])
def test_large_or_pickled_keys_are_named_and_not_read(opened, tmp_path):
    unused = {"masks": np.zeros((12, 10**6)), "notes": np.array([{}] * 12), "version": np.array(3)}
    np.savez_compressed(tmp_path / "a.npz", x=VECTORS, y=LABELS, **unused)
    sample_of(linear, ARRAYS)  # so that no import is counted
    tracemalloc.start()
    sample = sample_of(linear, opened(tmp_path / "a.npz"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < unused["masks"].nbytes / 10
    assert sample.left_out == {}
    assert "Left out, as neither input nor label: 'masks', 'notes', 'version'." in sample.decisions


@pytest.mark.parametrize(("label", "sign"), [(None, 1), ("y", 1), ("y_train", 1), ("y_test", -1)])
def test_the_label_names_the_part(label, sign):
    data = {"x_train": VECTORS, "y_train": LABELS, "x_test": -VECTORS, "y_test": LABELS}
    architecture, sample = read_first(linear, data, label=label)
    assert_holds(sample, sign * VECTORS)
    assert sample.other_part == (label in (None, "y"))
    assert f"The inputs are read from '{'x_train' if sign > 0 else 'x_test'}'." in sample.decisions
    for labelled in (True, False):
        more = read_more(architecture, sample, data, DataOptions(label), labelled=labelled)
        assert_holds(more, -VECTORS, LABELS if labelled else 0 * LABELS)
        assert not more.other_part


def test_columns_that_the_model_was_not_fitted_on(tmp_path):
    frame = pd.concat([FRAME] * 50).assign(ward=[f" w{row}" for row in range(600)])  # several blocks of rows
    frame.to_csv(tmp_path / "a.csv", index=False)
    architecture = replace(read_architecture(linear), features=tuple("abcd"))
    _, sample, _ = read_task(architecture, tmp_path / "a.csv", DataOptions())
    assert_holds(sample, np.tile(VECTORS, (50, 1)), np.tile(LABELS, 50))
    assert sample.left_out["ward"].tolist() == [f"w{row}" for row in range(600)]


def test_a_part_that_is_not_there():
    data = {"x_train": VECTORS, "y_train": LABELS}
    assert not sample_of(linear, data).other_part
    with refused("no test part"):
        sample_of(linear, data, label="y_test")


def test_stored_bytes_are_those_that_the_preprocessing_receives():
    expected = example_digests(to_tensor(COLOUR))
    for images in (COLOUR, COLOUR.transpose(0, 3, 1, 2), to_tensor(COLOUR)):
        sample = sample_of(convolutional(3), (images, LABELS), preprocess=lambda x: interpolate(x, 6) - 0.5)
        assert [sha256(row).digest() for row in sample.stored(torch.arange(12))] == expected
    assert sample_of(convolutional(3), (COLOUR, LABELS)).stored is None
