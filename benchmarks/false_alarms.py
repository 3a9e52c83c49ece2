"""How often the guards on data refuse independent draws, and what they cost.

python -m benchmarks.false_alarms [--runs 100] [--images FOLDER ...] [--tables FILE.csv ...] [--cost]

A table's last column is its label. Real data is drawn without replacement, and split into training and test data.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import datasets

from adlcert.certificate.guards.data import overlap_obstacles, sample_obstacles
from adlcert.certificate.sample import Sample
from benchmarks.datasets import load

Drawn = tuple[np.ndarray, np.ndarray]
KINDS = ("Gaussian", "class blobs", "clusters", "low rank", "heavy tails", "discrete", "sparse", "one-hot", "mixed")
KINDS += ("harmless id", "sorted")
SIGNALS = ("random walks", "rounded walks", "sines", "chirps", "tokens")


def as_sample(inputs: np.ndarray, labels: np.ndarray, names: tuple[str, ...] | None = None) -> Sample:
    tensor = torch.as_tensor(inputs, dtype=torch.int64 if inputs.dtype == np.int64 else torch.float32)
    classes = tuple(map(str, range(labels.max() + 1)))
    return Sample(tensor.__getitem__, torch.as_tensor(labels).long(), classes, features=names)


def synthetic(kind: str, rng: np.random.Generator, most_rows: int = 200_000) -> Drawn:
    """From 20 rows up, to be split in two, and from 1 to 1,000 columns. Most are small, as most tables are."""
    rows, width = int(20 * (most_rows / 20) ** (rng.random() ** 3)), int(1001 ** (rng.random() ** 1.5))
    shape, classes = (rows, max(1, min(width, 2 * 10**6 // rows))), rng.choice([2, 2, 3, 10])
    inputs = rng.normal(size=shape)
    if kind in ("class blobs", "clusters"):
        centres = rng.integers(classes * (1 if kind == "class blobs" else rng.integers(2, 4)), size=rows)
        spread = 10 ** rng.uniform(-4 if kind == "class blobs" else -1, 0)
        return rng.normal(size=(centres.max() + 1, shape[1]))[centres] + spread * inputs, centres % classes
    if kind == "low rank":
        inputs = inputs[:, :3] @ rng.normal(size=(min(3, shape[1]), shape[1])) + rng.choice([0, 0.01]) * inputs
    elif kind == "heavy tails":
        inputs = [rng.standard_cauchy(shape), np.exp(3 * inputs), inputs / rng.normal(size=(rows, 1))][rng.integers(3)]
    elif kind == "discrete":
        levels = rng.choice([1, 4, 10, 100])
        inputs = [rng.integers(levels + 1, size=shape) / levels, rng.poisson(0.3, shape) * 1.0][rng.integers(2)]
    elif kind == "sparse":
        inputs = np.maximum(inputs - rng.uniform(0, 2), 0)
    elif kind in ("one-hot", "mixed"):
        sizes = rng.integers(2, 20, size=1 + shape[1] // 10)
        hot = [np.eye(size)[rng.choice(size, rows, p=rng.dirichlet(np.ones(size)))] for size in sizes]
        inputs = np.column_stack([*hot, inputs[:, : rng.integers(1, 5) if kind == "mixed" else 0]])
    scores = inputs @ rng.normal(size=(inputs.shape[1], classes)) + rng.choice([0, 1, 10]) * rng.normal(
        size=(rows, classes)
    )
    if kind == "harmless id":
        inputs = np.c_[np.arange(rows), inputs]
    elif kind == "sorted":
        order = np.lexsort((inputs[:, 0], scores.argmax(1)))
        return inputs[order], scores.argmax(1)[order]
    return inputs, scores.argmax(1)


def signals(kind: str, rng: np.random.Generator) -> Drawn:
    """Each is drawn on its own. The sines and chirps have no noise, so stretches of them recur."""
    shape = rows, length = int(20 * 100 ** rng.random()), int(16 * 16 ** rng.random())
    inputs, labels = rng.normal(size=shape).cumsum(1), rng.integers(2, size=rows)
    if kind == "rounded walks":
        inputs = (inputs * rng.choice([1, 3, 10])).round()
    elif kind in ("sines", "chirps"):
        times = np.linspace(0, 1, length) ** (1 if kind == "sines" else 2)
        speeds = 10 + 10 * labels + rng.choice([0, 10]) * rng.random(rows)
        inputs = np.sin(speeds[:, None] * times + rng.uniform(0, 2 * np.pi, (rows, 1)))
    elif kind == "tokens":
        inputs = rng.zipf(1.3, shape) % 5000
    return inputs, labels


def part_of(inputs: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Drawn:
    rows = np.sort(rng.permutation(len(labels))[: int(20 * (min(len(labels), 20000) / 20) ** rng.random())])
    return inputs[rows], labels[rows]


def measure(name: str, draw: Callable[..., Drawn], runs: int, names: tuple[str, ...] | None = None) -> int:
    causes: Counter[str] = Counter()
    for seed in range(runs):
        rng = np.random.default_rng([seed, *name.encode()])
        inputs, labels = draw(rng=rng)
        first = rng.permutation(len(labels)) < max(10, len(labels) * rng.choice([0.5, 0.8]))
        training, test = (as_sample(inputs[rows], labels[rows], names) for rows in (first, ~first))
        found = [*sample_obstacles(training, "data", repeats=False)]
        found += overlap_obstacles(training, test, "test data", repeats=False)
        if found:
            causes[f"seed {seed}, {inputs[first].shape}: {found[0][:90]}"] += 1
    print(f"{name}: {causes.total()} of {runs} refused", *list(causes)[:8], sep="\n    ", flush=True)
    return causes.total()


def cost(name: str, inputs: np.ndarray, labels: np.ndarray) -> None:
    sample, start = as_sample(inputs, labels), time.process_time()
    _ = sample.identities
    hashed = time.process_time()
    found = list(sample_obstacles(sample, "data", repeats=False))
    spent, baseline = time.process_time() - hashed, hashed - start
    print(f"{name}: {spent:.1f} CPU s, {spent / baseline:.1f} times the {baseline:.1f} s of hashing. Refused: {found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each kind of data")
    parser.add_argument("--images", type=Path, nargs="*", default=[])
    parser.add_argument("--tables", type=Path, nargs="*", default=[])
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    images = {str(folder): [part.numpy() for part in load(folder)] for folder in options.images}
    if options.cost:
        rng = np.random.default_rng(0)
        for name, data in (
            images | {"1,000,000 x 20": (rng.normal(size=(10**6, 20)), rng.integers(2, size=10**6))}
        ).items():
            cost(name, *data)
        return
    refused = [measure(kind, partial(synthetic, kind), options.runs) for kind in KINDS]
    refused += [measure(kind, partial(signals, kind), options.runs) for kind in SIGNALS]
    real = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "breast_cancer", "digits")
    }
    refused += [measure(name, partial(part_of, *data), options.runs) for name, data in (real | images).items()]
    for path in options.tables:
        table = pd.read_csv(path)
        inputs, labels = table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
        refused.append(measure(path.stem, partial(part_of, inputs, labels), options.runs, tuple(table.columns[:-1])))
    print(f"In all, {sum(refused)} of {len(refused) * options.runs:,} refused.")


if __name__ == "__main__":
    main()
