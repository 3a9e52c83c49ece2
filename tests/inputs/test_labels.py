from itertools import combinations

import numpy as np
import pytest

from adlcert.errors import InputError
from adlcert.inputs.data.labels import choose_map
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.task import read_more
from tests.inputs.common import LABELS, VECTORS, linear, read, read_first, refused, sample_of

NAMES = np.array(["ant", "bee", "cat"])[LABELS]
TWO = LABELS % 2


@pytest.mark.parametrize(
    ("labels", "expected", "shown"),
    [
        (LABELS.astype(np.float32), LABELS, "Labels 0 to 2 are"),
        (LABELS.astype(str), LABELS, "Labels 0 to 2 are"),
        (LABELS[:, None], LABELS, "Labels 0 to 2 are"),
        (np.eye(3)[LABELS], LABELS, "Labels 0 to 2 are"),
        (LABELS + 1, LABELS, "Labels 1 to 3 are the model's classes 0 to 2"),
        (TWO.astype(bool), TWO, "Labels 0 to 1 are"),
        (2.0 * TWO - 1, TWO, "Label -1 is class 0"),
        ((8 + 2 * TWO).astype(str), TWO, "8 → 0, 10 → 1"),
        (NAMES, LABELS, "ant → 0, bee → 1, cat → 2"),
        (NAMES.astype(bytes), LABELS, "ant → 0, bee → 1, cat → 2"),
    ],
)
def test_labels_are_mapped_and_the_map_is_shown(labels, expected, shown):
    sample = sample_of(linear(expected.max() + 1), (VECTORS, labels))
    assert sample.labels.tolist() == expected.tolist()
    assert shown in sample.decisions[-1]
    assert bool(sample.assumptions) == ("→" in shown)


def test_absent_classes_do_not_shift_the_others():
    assert sample_of(linear(5), (VECTORS, 2 * LABELS)).labels.tolist() == (2 * LABELS).tolist()
    assert sample_of(linear(5), (VECTORS, LABELS + 3), classes="1,2,3,4,5").labels.tolist() == (LABELS + 2).tolist()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_all_samples_from_one_distribution_get_the_same_map_or_a_refusal(count):
    accepted = 0
    for support in combinations(["-1", "0", "1", "2", "3", "4", "7", "0.5", "+", "ant", "bee", "cat", "dog"], count):
        maps = set()
        for seen in (part for size in range(1, count + 1) for part in combinations(support, size)):
            try:
                classes = choose_map(np.array(seen), count).classes
            except InputError:
                continue
            maps.add(classes)
        assert len(maps) <= 1, support
        accepted += len(maps)
    assert accepted


@pytest.mark.parametrize("classes", ["cat, ant,bee", ["cat", "ant", "bee"]])
def test_the_user_names_the_order(classes):
    sample = sample_of(linear, (VECTORS, NAMES), classes=classes)
    assert sample.labels.tolist() == ((LABELS + 1) % 3).tolist()
    assert sample.classes == ("cat", "ant", "bee") and "fixed before the sample" in sample.assumptions[0]


def test_an_accent_matches_however_it_is_stored():
    labels = np.array(["cafe\u0301", "tea"])[TWO]
    assert sample_of(linear(2), (VECTORS, labels), classes="caf\u00e9,tea").labels.tolist() == TWO.tolist()


def test_the_user_names_numbers():
    assert sample_of(linear(1), (VECTORS, 3.0 + 5 * TWO), classes="8,3").labels.tolist() == (1 - TWO).tolist()


def test_test_data_uses_the_same_map_and_may_lack_classes():
    architecture, sample = read_first(linear, (VECTORS, NAMES))
    assert read_more(architecture, sample, (VECTORS[:2], ["cat", "cat"]), DataOptions()).labels.tolist() == [2, 2]
    with refused("dog are not among the classes ant, bee, cat"):
        read_more(architecture, sample, (VECTORS[:2], ["cat", "dog"]), DataOptions())


@pytest.mark.parametrize(
    ("outputs", "labels", "options", "message"),
    [
        (3, 0 * LABELS, {}, "one class"),
        (3, np.eye(3)[0 * LABELS], {}, "one class"),
        (2, LABELS, {}, "3 different labels.*tells 2 classes"),
        (5, LABELS + 1, {}, "1, 2, 3 are neither numbered from 0 to 4.*--classes"),
        (3, LABELS**2, {}, "0, 1, 4 are neither.*--classes"),
        (4, NAMES, {}, "ant, bee, cat are neither.*--classes"),
        (3, NAMES, {"classes": "ant,bee"}, "tells 3 classes apart, but there are 2"),
        (3, NAMES, {"classes": "ant,bee,bee"}, "are the same"),
        (3, np.where(np.arange(12) == 5, np.nan, LABELS), {}, "Example 5 has no label"),
        (3, [*NAMES[:11].tolist(), None], {}, "Example 11 has no label"),
        (3, np.eye(3)[LABELS] * 0.9, {}, "not one-hot"),
        (4, np.eye(3)[LABELS], {}, r"shape \(12, 3\)"),
    ],
)
def test_unclear_labels_are_refused(outputs, labels, options, message):
    with refused(message):
        read(linear(outputs), (VECTORS, labels), **options)
