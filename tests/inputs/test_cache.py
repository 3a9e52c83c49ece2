import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from adlcert.inputs.data import cache
from adlcert.inputs.data.cache import SlowSample, cached
from tests.inputs.common import LABELS, VECTORS, assert_holds, everything, linear, sample_of

BYTES = torch.arange(600 * 6).remainder(256).view(600, 2, 3)
PIXELS = BYTES.float().div(255)


def slow(take, count=600):
    return SlowSample(take, torch.zeros(count, dtype=torch.int64), ("a", "b"))


def ending_in(rows, value):
    rows = rows.clone()
    rows[-1, -1, -1] = value
    return rows


@pytest.fixture
def sizes(monkeypatch):
    """Of the files that have been mapped."""
    found, open_map = [], cache.mmap.mmap
    monkeypatch.setattr(cache.mmap, "mmap", lambda *how: found.append(len(mapped := open_map(*how))) or mapped)
    return found


@pytest.mark.parametrize(
    ("rows", "bytes_each"),
    [
        (PIXELS, 1),
        (PIXELS - 0.5, 4),
        (ending_in(PIXELS, 0.5), 4),
        (ending_in(PIXELS, -0.0), 4),
        (ending_in(PIXELS, torch.nan), 4),
        (BYTES, 1),
        (ending_in(BYTES, -1), 4),
        (ending_in(BYTES, 2**40), 8),
        (BYTES > 9, 1),
        (PIXELS[:, 0, 0], 1),
    ],
)
def test_the_same_bits_from_the_smallest_type(rows, bytes_each, sizes):
    read = []
    sample = cached(slow(lambda positions: read.extend(positions.tolist()) or rows[positions]))
    order = torch.randperm(600, generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        taken = sample.take(order)
        assert (taken.dtype, taken.shape) == (rows.dtype, rows.shape)
        assert taken.numpy().tobytes() == rows[order].numpy().tobytes()
        taken.zero_()  # a `forward` may write to its input
    assert sizes[-1] == bytes_each * rows.numel() + 1
    assert read == [0, *range(600)]


def test_several_inputs_of_a_subset():
    sample = slow(lambda at: {"ids": BYTES[at] * 300, "mask": BYTES[at] > 9}).subset(torch.arange(5, 400))
    quick = cached(sample)
    assert quick is not sample and cached(quick) is quick
    torch.testing.assert_close(everything(quick), everything(sample), rtol=0, atol=0)


def test_only_slow_forms_are_cached():
    arrays = sample_of(linear, (VECTORS, LABELS))
    assert cached(arrays) is arrays
    items = sample_of(linear, list(zip(VECTORS, LABELS, strict=True)))
    for sample in (items, sample_of(linear, (VECTORS, LABELS), preprocess=lambda x: x)):
        quick = cached(sample)
        assert quick is not sample
        assert_holds(quick)
        assert (quick.decisions, quick.stored) == (sample.decisions, sample.stored)


def test_no_file_is_left_and_a_full_disk_is_spared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sample = slow(PIXELS.__getitem__)
    assert everything(cached(sample)).equal(PIXELS)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(cache.shutil, "disk_usage", lambda folder: SimpleNamespace(free=PIXELS.nbytes))
    assert cached(sample) is sample


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux's account of resident pages")
def test_a_large_file_does_not_stay_resident(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_RESIDENT", 2**20)
    sample = cached(slow(lambda at: torch.ones(len(at), 10_000)))
    assert all(inputs.eq(1).all() for inputs, _ in sample.batches())
    account = Path("/proc/self/smaps").read_text().partition(str(tmp_path))[2]
    assert int(account.partition("Rss:")[2].split()[0]) == 0
    del sample
    assert str(tmp_path) not in Path("/proc/self/smaps").read_text()
