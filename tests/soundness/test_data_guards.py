"""Each slip in the data is refused before the search, with its cause; its honest twin is not."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn
from torch.utils.data import Dataset

import adlcert
from adlcert.certificate.guards.data import overlap_obstacles, sample_obstacles
from adlcert.certificate.guards.windows import overlapping_windows
from adlcert.certificate.sample import Sample
from benchmarks.false_alarms import KINDS, SIGNALS, signals, synthetic
from tests.common import blobs, digits, mlp, quickly, trained_mlp

X, Y = blobs()


def obstacles(model, data, **options):
    return " ".join(adlcert.check(model, data, effort="quick", **options).obstacles)


def linear(inputs, classes):
    return lambda: nn.Sequential(nn.Flatten(), nn.Linear(inputs, classes))


class Jittered(Dataset):
    def __init__(self, chance):
        self.chance = chance

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row] + 0.1 * (np.random.rand() < self.chance), Y[row]


def test_random_augmentation_is_refused():
    assert "evaluate with" in obstacles(mlp, Jittered(0.5))
    assert not obstacles(mlp, Jittered(0))


def test_data_that_starts_to_change_during_the_search_is_refused(monkeypatch):
    data = Jittered(0)

    def search_while_the_data_changes(*_):
        data.chance = 0.01
        return "0"

    monkeypatch.setattr("adlcert.methods.decoded.method.find_message", search_while_the_data_changes)
    monkeypatch.setattr("adlcert.api.reading.MOST_CACHED_FOR_A_FEW_PASSES", 0)
    np.random.seed(0)
    with pytest.raises(adlcert.InputError, match="differs between two passes"):
        quickly(mlp, data)


def test_oversampling_needs_the_users_word_which_is_recorded():
    rows = torch.cat([torch.arange(400), (Y == 0).nonzero()[:, 0]])
    assert "oversampling" in obstacles(mlp, (X[rows], Y[rows]))
    assert "by nature" in " ".join(quickly(mlp, (X[rows], Y[rows]), repeats=True).claim.assumptions)


@pytest.mark.parametrize("augment", [lambda x: x.flip(-1), lambda x: x + 0.01 * torch.randn_like(x)])
def test_augmented_copies_are_refused(augment):
    images, labels = digits()
    assert "copy" in obstacles(linear(64, 10), (torch.cat([images, augment(images)]), labels.repeat(2)))


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
@pytest.mark.parametrize("fitted", [StandardScaler(), MinMaxScaler(), PCA(3)], ids=str)
def test_a_step_fitted_to_the_sample_is_refused(load, fitted):
    inputs, labels = load(return_X_y=True)
    assert not obstacles(linear(inputs.shape[1], labels.max() + 1), (inputs, labels))
    inputs = fitted.fit_transform(inputs)
    assert "unpaid" in obstacles(linear(inputs.shape[1], labels.max() + 1), (inputs, labels))


def test_target_encoding_of_coin_flips_is_refused():
    generator = np.random.default_rng(0)
    flips, category = generator.integers(2, size=600), generator.integers(400, size=600)
    encoded = (np.bincount(category, flips) / np.bincount(category).clip(1))[category]
    assert "target encoding" in obstacles(linear(2, 2), (np.c_[generator.normal(size=600), encoded], flips))


def test_fresh_data_must_be_fresh():
    fresh, labels = blobs(seed=1)
    assert not obstacles(trained_mlp(), (X, Y), unlabeled=fresh, test=(fresh, labels))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), unlabeled=torch.cat([fresh, X[:20]]))
    assert "also in the training data" in obstacles(trained_mlp(), (X, Y), test=(X[:50], Y[:50]))
    assert "repeats" in obstacles(trained_mlp(), (X, Y), unlabeled=fresh.repeat(3, 1))


def sample_of(inputs, labels, features=None, **left_out):
    if isinstance(inputs, dict):
        take = lambda rows: {name: torch.as_tensor(value)[rows] for name, value in inputs.items()}  # noqa: E731
    else:
        take = torch.tensor(np.array(inputs, np.int64 if inputs.dtype == np.int64 else np.float32)).__getitem__
    classes = tuple(map(str, np.unique(labels)))
    return Sample(take, torch.tensor(np.array(labels)).long(), classes, features=features, left_out=left_out)


def found(inputs, labels, features=None, repeats=False, **left_out):
    return " ".join(sample_obstacles(sample_of(inputs, labels, features, **left_out), "data", repeats=repeats))


def stale(training, other):
    training, other = (sample_of(inputs, np.zeros(len(inputs), int)) for inputs in (training, other))
    return " ".join(overlap_obstacles(training, other, "test data", repeats=False))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def copied(rng, originals, columns, copies, jitter):
    inputs = np.tile(rng.normal(size=(originals, columns)), (copies, 1))
    return inputs + jitter * rng.normal(size=inputs.shape), np.tile(np.arange(originals) % 2, copies)


@pytest.mark.parametrize(
    ("originals", "columns", "copies", "jitter"),
    [
        *[(60, 64, copies, 0.01) for copies in (2, 20, 500)],
        (30, 15, 15, 1e-4),
        (200, 2, 2, 1e-3),
        (40, 1, 20, 1e-4),
        (40, 20, 60, 0.3),
        (60, 64, 20, 1),
        (60, 1000, 3, 0.5),
        (12, 10, 100, 1e-3),
    ],
)
def test_near_copies_need_the_users_word(rng, originals, columns, copies, jitter):
    data = copied(rng, originals, columns, copies, jitter)
    assert "barely changed copy" in found(*data)
    assert not found(*data, repeats=True)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_of_a_rare_class_are_refused(rng, jitter):
    inputs = np.r_[copied(rng, 30, 8, 2, jitter)[0], rng.normal(size=(5000, 8))]
    assert "--repeats" in found(inputs, np.arange(5060) < 60)


@pytest.mark.parametrize("beside", [np.arange(600), np.random.default_rng(1).normal(size=600)], ids=["number", "noise"])
def test_one_changed_column_does_not_hide_copies(rng, beside):
    inputs, labels = copied(rng, 60, 3, 10, 0)
    assert "copy" in found(np.c_[beside, inputs], labels)


@pytest.mark.parametrize("shape", [(1, 16, 16), (256,)])
@pytest.mark.parametrize("change", [lambda x: np.roll(x, 2, 1), lambda x: x[:, ::-1], lambda x: np.rot90(x, 1, (1, 2))])
def test_moved_images_are_copies(rng, shape, change):
    images, labels = rng.random((200, 16, 16)), rng.integers(2, size=200)
    assert not found(images.reshape(-1, *shape), labels)
    assert "copy" in found(np.r_[images, change(images)].reshape(-1, *shape), np.tile(labels, 2))
    assert "nearer" in stale(images.reshape(-1, *shape), change(images).reshape(-1, *shape))


@pytest.mark.parametrize("count", [120, 400])
@pytest.mark.parametrize("height", [3, 32])
def test_a_pattern_in_random_places_is_no_copy_but_noisy_copies_of_it_are(rng, count, height):
    def drawn(count):
        labels, images = rng.integers(2, size=count), rng.normal(0, 0.1, (count, 1, 32, 32))
        for image, label, (top, left) in zip(images, labels, rng.integers(24, size=(count, 2)), strict=True):
            (image[0].T if label else image[0])[top : top + 8, left * (height < 32) :][:, :height] += 1
        return images, labels

    assert not found(*drawn(count))
    images, labels = drawn(count // 4)
    assert "copy" in found(np.tile(images, (4, 1, 1, 1)) + rng.normal(0, 0.03, (count, 1, 32, 32)), np.tile(labels, 4))


def test_texts_with_a_word_dropped_are_copies(rng):
    tokens, labels = rng.integers(1, 5000, (200, 30)), rng.integers(2, size=200)
    both = np.r_[tokens, np.c_[tokens[:, 1:], np.zeros(200, int)]]
    assert not found({"ids": tokens, "mask": tokens > 0}, labels)
    assert "copy" in found({"ids": both, "mask": both > 0}, np.tile(labels, 2))


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_smote_is_refused(rng, load):
    inputs, labels = load(return_X_y=True)
    rare = inputs[labels == 0]
    rows = rng.integers(len(rare), size=145)
    partners = NearestNeighbors().fit(rare).kneighbors()[1][rows, rng.integers(5, size=145)]
    made = rare[rows] + rng.random((145, 1)) * (rare[partners] - rare[rows])
    assert "SMOTE" in found(np.r_[inputs, made], np.r_[labels, np.zeros(145, int)])


def test_repeats_by_nature_are_not_oversampling(rng):
    measured = rng.normal(5, 1, (150, 4)).round(1)
    measured[[30, 40, 140]] = measured[[5, 5, 110]]
    assert not found(measured, np.arange(150) // 50)
    answers, labels = rng.integers(4, size=(600, 4)), rng.integers(2, size=600)
    for table in (answers * 1.0, np.eye(4)[answers].reshape(600, -1)):
        assert not found(table, labels)
        assert "oversampling" in found(np.tile(table, (2, 1)), np.tile(labels, 2))
        rows = rng.integers(40, size=600)
        assert "oversampling" in found(table[rows], labels[rows])


@pytest.mark.parametrize("kind", KINDS)
def test_independent_draws_pass(kind):
    for seed in range(4):
        inputs, labels = synthetic(kind, np.random.default_rng(seed), most_rows=2000)
        assert not found(inputs, labels), seed


def test_the_order_of_the_rows_does_not_change_a_finding(rng):
    inputs, labels = copied(rng, 400, 4, 2, 0.03)
    order = rng.permutation(800)
    assert found(inputs, labels) == found(inputs[order], labels[order]) != ""


@pytest.mark.parametrize(
    "encode",
    [
        lambda x: x.round(1),
        lambda x: x.astype(np.float16),
        lambda x: x * 255 * (1 / 255) + 1e-6,
        lambda x: 255 * x - 7,
        lambda x: x + 0.2 * np.random.default_rng(1).normal(size=x.shape),
    ],
)
@pytest.mark.parametrize("columns", [8, 300])
def test_reencoded_training_inputs_are_not_fresh(rng, encode, columns):
    training, fresh = rng.normal(size=(2, 500, columns))
    assert not stale(training, encode(fresh))
    assert "nearer to a training input" in stale(training, encode(training))
    assert "nearer to a training input" in stale(training, encode(np.r_[training[:150], fresh[150:]]))


def test_fresh_data_may_share_rows_by_nature(rng):
    training, fresh = rng.integers(4, size=(2, 500, 5)) * 1.0
    assert not stale(training, fresh)
    assert "also in the training data" in stale(training, training)
    inputs = load_iris().data
    assert not stale(inputs[:120], inputs[120:])  # two flowers have the same measurements


ROWS = np.arange(600)


@pytest.mark.parametrize(
    "numbers",
    [
        ROWS,
        1000 - 5 * ROWS,
        (ROWS + 1) / 7,
        ROWS // 4,
        np.r_[ROWS[:400], ROWS[:200]],
        np.sort(np.random.default_rng(1).permutation(3000)[:600]),
        1.7e9 + 3600 * ROWS + np.random.default_rng(1).normal(0, 300, 600),
    ],
    ids=["plain", "descending", "rescaled", "rounded", "restarting", "gaps", "hourly"],
)
def test_a_row_number_may_not_give_the_labels_away(rng, numbers):
    inputs, labels, order = np.c_[rng.normal(size=(600, 3)), numbers], ROWS >= 400, rng.permutation(600)
    assert "column 4 of the data numbers" in found(inputs, labels, repeats=True)
    assert "column 4 of the data numbers" in found(inputs[order], labels[order])
    assert not found(inputs, labels[order])


def test_a_quasi_random_design_is_told_from_evenly_shifted_copies_and_repeated_row_numbers(rng):
    rows = np.arange(3000)
    design = rows[:, None] * [7, 11, 13, 17, 19, 23] % 3001 / 3001 + 2 * np.eye(3, 6)[rows % 3]
    assert not found(design, rows % 3)
    for originals in 30, 150:
        x, y = rng.normal(size=(originals, 4)), rng.integers(2, size=originals)
        assert "--repeats" in found(x[rows % originals] + rows[:, None] // originals / 2**14, y[rows % originals])
    assert "numbers or dates" in found(rows[:, None] * [1.0, 2, -3], rows // 1000)


def test_times_of_arrival_are_told_from_a_measurement(rng):
    noise, labels, order = rng.normal(size=600), ROWS >= 300, rng.permutation(600)
    times = np.c_[rng.exponential(size=600).cumsum(), noise]
    assert "numbers or dates" in found(times, labels)
    assert "'created_at'" in found(times[order], labels[order], ("created_at", "x"))
    assert not found(np.c_[np.sort(rng.normal(size=600)), noise], labels)
    assert not found(times, times[:, 0] + 50 * noise > 300)


def visits(rng, spread):
    """Forty patients, with twenty visits each."""
    patients = rng.permutation(800) % 40
    return rng.normal(size=(40, 6))[patients] + spread * rng.normal(size=(800, 6)), patients % 2, patients


@pytest.mark.parametrize(("name", "spread"), [("patient_id", 100), ("UserID", 100), ("subject", 2), ("code", 0.5)])
def test_a_column_that_names_groups_is_refused(rng, name, spread):
    inputs, labels, patients = visits(rng, spread)
    assert f"{name!r} puts the 800 rows of the data into 40 groups" in found(inputs, labels, **{name: patients})
    assert "40 groups" in found(inputs, labels, **{name: np.array([f"p{number}" for number in patients], object)})
    assert "40 groups" in found(np.c_[inputs, patients], labels, (*"abcdef", name))
    assert not found(inputs, labels, repeats=True, **{name: patients})
    one_each = np.unique(patients, return_index=True)[1]
    assert not found(inputs[one_each], labels[one_each], **{name: patients[one_each]})


def test_categories_and_measurements_are_not_groups(rng):
    inputs, _, places = visits(rng, 1)
    labels, ages = rng.integers(2, size=800), rng.integers(20, 80, 800)
    assert not found(inputs, labels, country=places, zip_code=places, sex=places % 2, shop_id=ages, id=np.arange(800))
    assert not found(np.c_[ages, ages[:, None] + rng.normal(0, 5, (800, 5))], labels)


def test_flags_that_are_set_once_were_not_min_max_scaled():
    assert not found(np.eye(12), np.arange(12) % 2)


@pytest.mark.parametrize("stride", [1, 16, 48])
@pytest.mark.parametrize("scaled", [False, True])
def test_overlapping_windows_are_refused(rng, stride, scaled):
    recordings = rng.normal(size=(20, 64 + 19 * stride))
    windows = np.lib.stride_tricks.sliding_window_view(recordings, 64, 1)[:, ::stride].reshape(400, 1, 64)
    if scaled:
        windows = (windows - windows.mean(2, keepdims=True)) / windows.std(2, keepdims=True)
    assert "overlapping windows" in found(windows[rng.permutation(400)], np.arange(400) % 2)
    assert not found(windows, np.arange(400) % 2, repeats=True)


def test_separate_signals_do_not_overlap(rng):
    for _ in range(4):
        for kind in SIGNALS:
            assert not any(overlapping_windows(sample_of(*signals(kind, rng)), "data")), kind


def test_groups_in_an_index_a_key_or_a_part_of_a_name(rng):
    inputs, labels, patients = visits(rng, 1.5)
    frame, model = pd.DataFrame(inputs, columns=list("abcdef")).assign(label=labels), linear(6, 2)
    assert "40 groups" in obstacles(model, frame.set_axis([f"P{number}" for number in patients]))
    assert "40 groups" in obstacles(model, pd.concat(dict(iter(frame.groupby(patients)))))
    for name in ("case", "recording", "mouse"):
        assert "40 groups" in found(inputs, labels, **{name: patients})
    for pattern in ("patient{0:03}_slice{1}", "scans/{1}-of-{0}.png"):
        names = np.array([pattern.format(patient, row) for row, patient in enumerate(patients)], object)
        assert "40 groups" in found(inputs, labels, id=names)
        assert not found(rng.normal(size=(800, 6)), rng.integers(2, size=800), id=names)


def test_tables_that_were_joined_have_no_groups(rng, tmp_path):
    parts = [pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300), "label": ROWS[::2] // 300})] * 3
    frame = pd.concat([part.assign(a=rng.normal(size=300), b=rng.normal(size=300)) for part in parts])
    frame.to_csv(tmp_path / "joined.csv")
    assert not obstacles(linear(2, 2), frame) + obstacles(linear(2, 2), tmp_path / "joined.csv")


@pytest.mark.parametrize("name", ["row_number", "record_no", "time"])
def test_a_row_number_is_known_by_its_name_in_a_thin_sample(rng, name):
    numbers = rng.permutation(40_000)[:400]
    inputs = np.c_[rng.normal(size=400), numbers]
    assert "numbers or dates" in found(inputs, numbers >= 20_000, ("x", name))
    assert not found(inputs, rng.integers(2, size=400), ("x", name))


def test_a_time_that_is_measured_may_decide_the_label(rng):
    times = rng.lognormal(size=600)
    assert not found(np.c_[rng.normal(size=600), times], times > 1, ("x", "time"))


@pytest.mark.parametrize("weight", [lambda n: n / (n + 1), lambda n: n / (n + 10), lambda n: 1 / (1 + np.exp(2 - n))])
def test_smoothed_target_encoding_is_refused(rng, weight):
    flips, category = rng.integers(2, size=1500), rng.integers(1000, size=1500)
    counts, sums = np.bincount(category)[category], np.bincount(category, flips)[category]
    encoded = flips.mean() + weight(counts) * (sums / counts - flips.mean())
    assert "target encoding" in found(np.c_[rng.normal(size=(1500, 3)), encoded], flips)


@pytest.mark.parametrize("digits", [1, 2, 6])
def test_a_score_that_decides_the_label_is_no_encoding(rng, digits):
    scores = rng.random(1500).round(digits)
    for labels in (scores > np.median(scores), rng.random(1500) < scores):
        assert "encoding" not in found(np.c_[rng.normal(size=(1500, 3)), scores], labels)
