import gzip
import struct
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from safetensors.numpy import save_file
from torch import nn

from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.task import read_more
from tests.inputs.common import (
    COLOUR,
    GREY,
    LABELS,
    TOKENS,
    VECTORS,
    Text,
    Touches,
    assert_holds,
    convolutional,
    everything,
    linear,
    read,
    read_first,
    refused,
    sample_of,
    to_tensor,
)

WRITERS = {
    "stored.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "data.safetensors": lambda path, arrays: save_file(arrays, path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("keys", ["x y", "X y", "images labels", "x_train y_train", "arr_0 arr_1", "signal label"])
def test_archives(tmp_path, name, keys):
    WRITERS[name](tmp_path / name, dict(zip(keys.split(), (VECTORS, LABELS), strict=True)))
    assert_holds(sample_of(linear, tmp_path / name))


def test_a_keras_archive_gives_its_test_part_as_test_data(tmp_path):
    np.savez(tmp_path / "k.npz", x_test=-VECTORS[:3], y_test=LABELS[:3], x_train=VECTORS, y_train=LABELS)
    architecture, sample = read_first(linear, tmp_path / "k.npz")
    assert_holds(sample)
    assert_holds(read_more(architecture, sample, tmp_path / "k.npz", DataOptions()), -VECTORS[:3], LABELS[:3])
    unlabeled = read_more(architecture, sample, tmp_path / "k.npz", DataOptions(), labelled=False)
    assert_holds(unlabeled, -VECTORS[:3], [0, 0, 0])


@pytest.mark.parametrize("stored", [VECTORS, np.asfortranarray(VECTORS), VECTORS.astype(">f8")])
def test_a_pair_of_npy_files(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored), np.save(tmp_path / "y.npy", LABELS)
    assert_holds(sample_of(linear, f"{tmp_path}/x.npy,{tmp_path}/y.npy"))
    assert_holds(sample_of(linear, (tmp_path / "x.npy", tmp_path / "y.npy")))
    assert_holds(sample_of(linear, tmp_path / "x.npy", labelled=False), labels=0 * LABELS)
    with refused("joined by a comma"):
        read(linear, tmp_path / "x.npy")


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx(tmp_path, suffix, pack):
    images, labels = tmp_path / f"images-idx3-ubyte{suffix}", tmp_path / f"labels-idx1-ubyte{suffix}"
    images.write_bytes(pack(struct.pack(">4I", 2051, 12, 6, 6) + GREY.tobytes()))
    labels.write_bytes(pack(struct.pack(">2I", 2049, 12) + bytes(LABELS.tolist())))
    assert_holds(sample_of(convolutional, f"{images},{labels}"), to_tensor(GREY))
    images.write_bytes(images.read_bytes()[:-20])
    with refused("cut off"):
        read(convolutional, f"{images},{labels}")


@pytest.mark.parametrize("name", ["stored.npz", "data.safetensors", "x.npy"])
def test_large_arrays_are_not_loaded(tmp_path, name):
    inputs, labels = np.zeros((8000, 1000), np.uint8), np.arange(8000) % 3
    if name in WRITERS:
        WRITERS[name](tmp_path / name, {"x": inputs, "y": labels})
    else:
        np.save(tmp_path / name, inputs)
    tracemalloc.start()
    sample = sample_of(nn.Linear(1000, 3), tmp_path / name if name in WRITERS else (tmp_path / name, labels))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(sample) == 8000 and peak < inputs.nbytes / 2


@pytest.mark.parametrize(
    "inputs",
    [
        torch.from_numpy(VECTORS).double().requires_grad_(),
        VECTORS.tolist(),
        VECTORS.astype(object),
        VECTORS.astype(str).astype(object),
        scipy.sparse.coo_matrix(VECTORS),
        {"x": VECTORS},
    ],
)
def test_arrays_in_memory(inputs):
    assert_holds(sample_of(linear, (inputs, torch.from_numpy(LABELS))))
    assert_holds(sample_of(linear, [inputs, LABELS.tolist()]))


def test_a_batch_is_the_callers_own_and_follows_the_positions():
    sample = sample_of(linear, (VECTORS, LABELS))
    sample.take(torch.tensor([0, 1])).zero_()
    assert torch.equal(sample.take(torch.tensor([7, 0, 7])), torch.from_numpy(VECTORS[[7, 0, 7]])) and VECTORS[0].all()


def flattening(size):
    return nn.Sequential(nn.Flatten(), nn.Linear(size, 3))


@pytest.mark.parametrize("model", [convolutional(), flattening(36)])
@pytest.mark.parametrize("images", [GREY, GREY[:, None], GREY[..., None], GREY / 255, to_tensor(GREY)])
def test_grey_images_are_what_to_tensor_gives(model, images):
    assert_holds(sample_of(model, (images, LABELS)), to_tensor(GREY))


@pytest.mark.parametrize("images", [COLOUR, COLOUR.transpose(0, 3, 1, 2), COLOUR / 255])
def test_colour_images_are_what_to_tensor_gives(images):
    assert_holds(sample_of(convolutional(3), (images, LABELS)), to_tensor(COLOUR))


def test_the_model_decides_between_flat_and_square():
    assert_holds(sample_of(nn.Linear(36, 3), (GREY, LABELS)), to_tensor(GREY).flatten(1))
    assert_holds(sample_of(nn.Linear(108, 3), (COLOUR, LABELS)), to_tensor(COLOUR).flatten(1))
    assert_holds(sample_of(convolutional, (GREY.reshape(12, 36), LABELS)), to_tensor(GREY))
    with refused(r"does not accept the data, whose examples are uint8 \(6, 6\)"):
        read(linear, (GREY, LABELS))


def test_no_channel_axis_is_added_where_it_would_change_the_meaning():
    class Transposing(nn.Linear):
        def forward(self, x):
            return super().forward(x.transpose(1, 2).flatten(1))

    assert_holds(sample_of(Transposing(36, 3), (GREY, LABELS)), to_tensor(GREY)[:, 0])


def test_scaling_follows_the_type_and_never_the_range():
    assert_holds(sample_of(convolutional, (GREY % 2, LABELS)), to_tensor(GREY % 2))
    for dtype in (np.float32, np.int64):
        assert_holds(sample_of(convolutional, (GREY.astype(dtype), LABELS)), GREY[:, None].astype(np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
def test_token_ids_stay_whole_numbers(dtype):
    assert_holds(sample_of(Text, (TOKENS.astype(dtype), LABELS)), TOKENS)


def test_several_inputs_are_passed_as_keywords(tmp_path):
    mask = (TOKENS > 2).astype(np.uint8)
    inputs = {"attention_mask": mask, "input_ids": TOKENS}
    np.savez(tmp_path / "text.npz", **inputs, labels=LABELS, idx=np.arange(12))
    model = Text()
    for data in (tmp_path / "text.npz", (inputs, LABELS), (TOKENS, mask, LABELS)):
        architecture, sample = read_first(model, data)
        assert list(everything(sample)) == ["input_ids", "attention_mask"]
        assert torch.equal(architecture.module(**everything(sample)), model(torch.tensor(TOKENS), torch.tensor(mask)))
        unlabeled = read_more(architecture, sample, data, DataOptions(), labelled=False)
        torch.testing.assert_close(everything(unlabeled), everything(sample))


def changed(array, value):
    array = array.astype(type(value))
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (linear, (changed(VECTORS, np.nan), LABELS), "Example 7 holds NaN"),
        (linear, (changed(VECTORS, 1e300), LABELS), "Example 7 holds NaN or infinity"),
        (Text, (changed(TOKENS, 9), LABELS), "example 7, whose input holds 9"),
        (Text, (changed(TOKENS, -1), LABELS), "example 7, whose input holds -1"),
        (Text, (changed(TOKENS, 1.5), LABELS), "fractions"),
        (linear, (VECTORS, LABELS[:5]), r"one row for each example.*\(12, 4\).*\(5,\)"),
        (linear, (VECTORS[:0], LABELS[:0]), "no rows"),
        (linear, VECTORS, "no labels"),
        (linear, {"x": VECTORS, "kind": LABELS}, "holds x, kind; name one with --label"),
        (linear, {"a": VECTORS, "b": VECTORS, "y": LABELS}, "Cannot tell which"),
        (linear, (VECTORS * 1j, LABELS), "is not a number"),
        (convolutional, (GREY.astype(str), LABELS), "must be real numbers"),
        (linear, iter([]), "Cannot read a list_iterator"),
        (linear, "absent.npz", "Cannot open absent.npz"),
    ],
)
def test_bad_arrays_are_refused(model, data, message):
    with refused(message):
        read(model, data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_of_objects_are_read_but_no_pickled_code_runs(tmp_path, save):
    inputs = np.asfortranarray(np.array([list(row) for row in VECTORS], object))  # of NumPy's own numbers
    save(tmp_path / "data.npz", x=inputs, y=np.array(list("abc"), object)[LABELS])
    assert_holds(sample_of(linear, tmp_path / "data.npz"))
    save(tmp_path / "data.npz", x=VECTORS, y=np.array([Touches(tmp_path / "ran")] * 12))
    with refused("pickled .*open, which could run code"):
        read(linear, tmp_path / "data.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["data.pt", "data"])
def test_what_torch_save_wrote(tmp_path, name):
    x, y = torch.tensor(VECTORS), torch.tensor(LABELS)
    arrays = {"x": np.asfortranarray(VECTORS.astype(">f8")), "y": list(LABELS)}
    for number, data in enumerate([(x, y), arrays, torch.utils.data.TensorDataset(x, y), list(zip(x, y, strict=True))]):
        torch.save(data, tmp_path / name, _use_new_zipfile_serialization=number > 0)
        assert_holds(sample_of(linear, tmp_path / name))


def test_inputs_and_labels_in_files_of_any_kind(tmp_path):
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_matrix(VECTORS))
    torch.save(torch.tensor(LABELS), tmp_path / "y.pt")
    np.savetxt(tmp_path / "x.txt", VECTORS), np.savetxt(tmp_path / "y.txt", LABELS)
    for inputs, labels in [("x.npz", "y.pt"), ("x.txt", "y.txt")]:
        assert_holds(sample_of(linear, f"{tmp_path / inputs},{tmp_path / labels}"))


def test_keys_may_be_bytes():
    assert_holds(sample_of(linear, {b"batch_label": b"first", b"data": VECTORS, b"labels": list(LABELS)}))


@pytest.mark.parametrize("allocate", [np.empty, bytearray, torch.empty, pa.allocate_buffer])
def test_running_out_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, allocate):
    np.save(tmp_path / "x.npy", VECTORS)
    monkeypatch.setattr(np, "memmap", lambda *_: allocate(2**58))
    with pytest.raises(MemoryError):
        read(linear, (tmp_path / "x.npy", LABELS))


def test_preprocessing_is_applied_and_recorded(tmp_path):
    (tmp_path / "prepare.py").write_text("def centre(x):\n    return (x - 0.5) / 0.25\ndef fails(x):\n    return x[9]")
    sample = sample_of(convolutional(3), (COLOUR, LABELS), preprocess=f"{tmp_path}/prepare.py:centre")
    assert_holds(sample, (to_tensor(COLOUR) - 0.5) / 0.25)
    assert "`centre` was fixed beforehand" in sample.assumptions[0]
    assert str(tmp_path) not in " ".join(sample.assumptions + sample.decisions)
    with refused("prepare.py, line 4: IndexError"):
        read(linear, (VECTORS, LABELS), preprocess=f"{tmp_path}/prepare.py:fails")


def test_preprocessing_cannot_fit_anything_to_a_batch():
    sample = sample_of(linear, (VECTORS, LABELS), preprocess=lambda x: x / x.abs().max())
    assert_holds(sample, VECTORS / np.abs(VECTORS).max(1, keepdims=True))


def test_preprocessing_may_fill_gaps():
    sample = sample_of(linear, (changed(VECTORS, np.nan), LABELS), preprocess=torch.nan_to_num)
    assert_holds(sample, changed(VECTORS, np.float32(0)))
