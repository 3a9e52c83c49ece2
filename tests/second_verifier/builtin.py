"""docs/builtin.md, "Specification". An image's sides must be multiples of 8, up to 48."""

import math
import unicodedata
import zlib
from collections import Counter
from contextlib import suppress
from datetime import date
from itertools import pairwise

import numpy as np

from tests.second_verifier.layers import (
    Layer,
    Sequence,
    batch_norm,
    chain,
    convolution,
    dense,
    dropout,
    flattening,
    max_pooling,
    relu,
)
from tests.second_verifier.tensors import Tensor, reference

CELL = np.dtype([("kind", "<i8"), ("number", "<f4")])


def cell(text):
    """It knows one spelling of a date, and two of a gap."""
    if text in ("", "NA"):
        return 2, 0
    with suppress(ValueError):
        return 0, float(text) + 0
    with suppress(ValueError):
        return 1, (date.fromisoformat(text) - date(1970, 1, 1)).days
    return 3 + zlib.crc32(unicodedata.normalize("NFKC", text.strip()).casefold().encode()) % (2**31 - 3), 0


def body(seen, outputs, recipe):
    """The architecture, its starting tensors, and its own usual dials."""
    if seen.dtype == CELL:
        usual = {"width": 128} if len(seen) >= 8000 else {"width": 64, "decay": 1}
        network, buffers = for_tables(seen[: 2**17], (usual | recipe)["width"], outputs)
    else:
        length = recipe["length"]
        usual = {"width": 16 if length < 1 / 2 else {1 / 2: 24, 1: 32, 2: 32}.get(length, 48)}
        usual |= {"epochs": 6 * length} if len(seen) >= 8000 else {}
        network, buffers = for_images(seen.shape[1:], (usual | recipe)["width"], outputs)
    for name, values in buffers.items():
        network.tensors[name] = Tensor(values.shape, parameter=name == "gates", floating=values.dtype.kind == "f")
    return network, reference(network, "builtin", {}, None) | buffers, usual


def for_images(shape, w, outputs):
    def stage(n, inputs, outputs, pooled=True):
        first = convolution(f"layers.{n}.0.", inputs, outputs, padding=1, bias=False)
        return chain(first, *[max_pooling] * pooled, batch_norm(f"layers.{n}.{1 + pooled}.", outputs), relu)

    stages = stage(1, shape[0], w), stage(2, w, 2 * w), chain(stage(3, 2 * w, 2 * w, pooled=False), skip=True)
    last = dense("layers.6.", 3 * w * shape[1] * shape[2] // 64, outputs)
    return Sequence(*stages, stage(4, 2 * w, 3 * w), flattening, last), {"shape": np.array(shape)}


def for_tables(cells, width, outputs):
    rows, columns = cells.shape
    b = max(1, min(16, math.floor(math.sqrt(rows) / 4), 2048 // columns))
    ramps, categories, others = [], [], []
    for column, own in enumerate(cells.T.tolist()):
        values = [number for kind, number in own if kind < 2]
        ramps += [(column, 0, *ramp) for ramp in fit_ramps(values, b)]
        if sum(kind == 1 for kind, _ in own) > len(values) / 2:
            for p in 1, 7, 365.2425:
                ramps += [(column, p, *ramp) for ramp in fit_ramps([v - p * (v // p) for v in values], max(b, 12))]
        texts = Counter(sorted(kind for kind, _ in own if kind > 2))
        common = {kind: n for kind, n in texts.most_common(max(8, min(256, 2048 // columns))) if n >= 3}
        categories += [(column, kind) for kind in common]
        others += [column] if 0 < len(values) + sum(common.values()) < rows else []
    others = others if ramps or categories or others else [0]
    features = len(ramps) + len(categories) + len(others)
    buffers = {
        "encoding.ramp_columns": np.array([ramp[0] for ramp in ramps], np.int64),
        "encoding.ramps": np.array([ramp[1:] for ramp in ramps], np.float32).reshape(-1, 5).T,
        "encoding.categories": np.array(categories, np.int64).reshape(-1, 2).T,
        "encoding.other_columns": np.array(others, np.int64),
        "gates": np.zeros(features, np.float32),
    }
    first = dense("layers.0.", features, width), relu, dropout(1 / 4)
    last = dense("layers.3.", width, width), relu, dense("layers.5.", width, outputs)
    return Sequence(gated_features, *first, *last), buffers


def fit_ramps(values, b):
    """The start, length, centre and gain of each."""
    v, n = sorted(values), len(values) - 1
    if len(set(v)) < 2:
        return
    low, high = (v[n // 200], v[n - n // 200]) if v[n // 200] < v[n - n // 200] else (v[0], v[n])
    edges = sorted({low, high, *(min(high, max(low, v[i * n // b])) for i in range(1, b))})
    for start, end, gain in [(low, high, 3), *((*pair, 1) for pair in pairwise(edges) if len(edges) > 2)]:
        centre = math.fsum(min(1, max(0, (x - start) / (end - start))) for x in v) / len(v)
        yield start, max(end - start, 2**-100), centre, gain


@Layer
def gated_features(w, cells, run):
    kinds, numbers, features = cells["kind"], cells["number"].astype(w["gates"].dtype), []
    for column, p, start, length, centre, gain in zip(w["encoding.ramp_columns"], *w["encoding.ramps"], strict=True):
        v = numbers[:, column] - (p and p * np.floor(numbers[:, column] / p))
        features.append(gain * (((v - start) / length).clip(0, 1) - centre) * (kinds[:, column] < 2))
    known = kinds < 2
    for column, kind in w["encoding.categories"].T:
        features.append(kinds[:, column] == kind)
        known[:, column] |= features[-1]
    x = np.column_stack([*features, ~known[:, w["encoding.other_columns"]]]).astype(numbers.dtype)

    def back(dy):
        run.gradients["gates"] += 4 * (dy * x).sum(0)

    return x * (1 + 4 * w["gates"]), back
