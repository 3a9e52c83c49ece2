"""What the guards on data read: one pass over a sample, kept in a bounded number of cells."""

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from adlcert.certificate.builtin.table import FIRST_TEXT, KINDS, NUMBERS, is_table
from adlcert.certificate.sample import Sample

Array = NDArray[Any]
MOST_CELLS = 2**25  # in the table, and in each view
WIDTH = 128  # of a view


@dataclass(frozen=True)
class Summary:
    table: Array  # the flat inputs of every example, in the sample's order; the outer columns if not all fit
    columns: Array  # which inputs those are
    moments: Array  # for each input, the sum of its values, of their squares, and of how far they lie off a grid
    rows: Array  # the examples in the views, in the order of their digests, so that the file's order plays no part
    views: dict[str, Array]  # short vectors that are near each other for an example and its copy


_summaries: WeakKeyDictionary[Sample, Summary] = WeakKeyDictionary()


def in_classes(sample: Sample) -> Sample:
    """The guards reason about classes. A number's is its quartile, and that of several labels is the first few."""
    if sample.task == "classification":
        return sample
    labels = sample.labels
    if sample.task == "regression":
        classes = torch.bucketize(labels, labels.sort().values[torch.arange(1, 4) * len(labels) // 4])
    else:
        classes = (labels[:, :2] << torch.arange(2)[: labels.shape[1]]).sum(1)
    return sample.with_labels(classes, tuple("1234"))


def summary_of(sample: Sample) -> Summary:
    if sample not in _summaries:
        _summaries[sample] = _summarise(sample)
    return _summaries[sample]


def _summarise(sample: Sample) -> Summary:
    first = fields_of(sample, torch.tensor([0]))
    widths = {name: view.shape[1] for name, view in _views(first).items()}
    count, width = len(sample), sum(field.numel() for field in first)
    flat = np.flatnonzero(np.concatenate([np.full(field.numel(), field.ndim <= 2) for field in first]))
    half = max(1, MOST_CELLS // count // 2)
    columns = np.union1d(flat[:half], flat[-half:])
    rows = np.lexsort((sample.labels.numpy(), sample.identities))[: MOST_CELLS // widths["values"]]
    places = np.full(count, -1)
    places[rows] = np.arange(len(rows))
    table, moments = np.empty((count, len(columns)), np.float32, order="F"), np.zeros((3, width))
    views = {name: np.empty((len(rows), size), np.float32) for name, size in widths.items()}
    for positions in torch.arange(count).split(max(16, 2**18 // width)):
        fields, at = fields_of(sample, positions), places[positions.numpy()]
        values = _side_by_side(fields)
        table[positions.numpy()] = values.numpy()[:, columns]
        moments += torch.stack([values.sum(0), values.square().sum(0), values.mul(16).frac_().abs_().sum(0)]).numpy()
        for name, view in _views(fields).items():
            views[name][at[at >= 0]] = view.numpy()[at >= 0]
    return Summary(table, columns, moments, rows, views)


def fields_of(sample: Sample, positions: Tensor) -> list[Tensor]:
    inputs = sample.take(positions)
    if isinstance(inputs, dict) and is_table(inputs):  # a column of texts is one of small codes
        return [inputs[NUMBERS].where(inputs[KINDS] < FIRST_TEXT, inputs[KINDS] % 1021)]
    return [inputs[name] for name in sorted(inputs)] if isinstance(inputs, dict) else [inputs]


def _side_by_side(fields: list[Tensor]) -> Tensor:
    return torch.cat([field.reshape(len(field), -1).float() for field in fields], 1)


def _views(fields: list[Tensor]) -> dict[str, Tensor]:
    views = {"values": _folded(_side_by_side(fields))}
    for index, field in enumerate(fields):
        size = field[0].numel()
        if field.dtype == torch.int64 and size >= 8:
            views[f"tokens {index}"] = _token_pairs(field.flatten(1))
        elif field.ndim >= 3 and min(field.shape[-2:]) >= 8:
            views[f"spectrum {index}"] = _spectrum(field.float())
        elif size > WIDTH and math.isqrt(size) ** 2 == size:  # perhaps an image, stored as a row
            views[f"spectrum {index}"] = _spectrum(field.float().reshape(len(field), math.isqrt(size), -1))
    return views


def _folded(values: Tensor) -> Tensor:
    """Columns added up with fixed random signs, which roughly keeps distances."""
    if values.shape[1] <= WIDTH:
        return values
    signs = 2 * torch.randint(2, values.shape[1:], generator=torch.Generator().manual_seed(0)) - 1
    return pad(values * signs, (0, -values.shape[1] % WIDTH)).view(len(values), -1, WIDTH).sum(1)


def _token_pairs(tokens: Tensor) -> Tensor:
    """Hashed counts of adjacent tokens, which barely change when a word is dropped. Padding is not counted."""
    left, right = tokens[:, :-1], tokens[:, 1:]
    hashed = (left * 7919 + right) % 65537 * 40503 % 65521
    signs = (hashed // WIDTH % 2 * 2 - 1) * (left != right).float()
    return torch.zeros(len(tokens), WIDTH).scatter_add_(1, hashed % WIDTH, signs)


def _spectrum(images: Tensor) -> Tensor:
    """The sizes of the low frequencies, which stay the same under shifts, mirrors and quarter turns."""
    grey = images.reshape(len(images), -1, *images.shape[-2:]).mean(1)
    count = min(10, min(grey.shape[1:]) // 2 + 1)
    sizes = torch.fft.fft(torch.fft.rfft(grey)[:, :, :count], dim=1)
    up, down = sizes[:, :count].abs(), sizes[:, -torch.arange(count)].abs()
    mirrored = up + down
    return ((mirrored + mirrored.mT).triu() + (mirrored - mirrored.mT).abs().tril()).flatten(1)


def scaled(view: Array, like: Array | None = None) -> tuple[Array, Array]:
    """Each column in units of its usual difference, with outliers drawn in; and how often two of its values tie."""
    like = view if like is None else like
    few = like[:: max(1, len(like) // 1024)]
    differences = np.abs(np.concatenate([few[lag:] - few[:-lag] for lag in (1, 2, 3, 5)]))
    differences.sort(0)
    ties = (differences == 0).sum(0)
    unit = differences[np.minimum((ties + len(differences)) // 2, len(differences) - 1), np.arange(view.shape[1])]
    values = torch.from_numpy(view - np.median(few, 0)).div_(torch.from_numpy(2 * np.where(unit > 0, unit, 1)))
    # asinh, by the functions that are quick
    return values.abs().add_(values.square().add_(1).sqrt_()).log_().copysign_(values).numpy(), ties / len(differences)


def is_lattice(sample: Sample) -> bool:
    """A quasi-random design has even columns and straight lines by construction. Its mark: a + b - c is a point too."""
    summary = summary_of(sample)
    labels = sample.labels.numpy()[summary.rows]
    points = summary.views["values"][labels == np.bincount(labels).argmax()][: 2**16]
    if points.shape[1] < 3 or len(points) < 100 or scaled(points)[1].max() > 0.05:
        return False
    points = (points - points.mean(0)) / points.std(0)
    if np.linalg.eigvalsh(np.cov(points.T))[0] < 0.5:  # perhaps one row number, several times
        return False
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, 2000))]
    far = np.minimum(np.abs(a - c).min(1), np.abs(b - c).min(1)) > 0.1  # near copies would pass otherwise
    return bool(far.any() and (nearest((a + b - c)[far], points, 1)[0] < 1e-10).sum() >= 10)


def nearest(
    queries: Array, points: Array, count: int, own: Array | None = None, kind: torch.dtype = torch.float32
) -> tuple[Array, Array]:
    """For each query, the squared distances and positions of its nearest points, but for its `own` position."""
    asked, distances, positions = torch.from_numpy(queries).to(kind), [], []
    for start in range(0, len(points), 2**13):
        part = torch.from_numpy(points[start : start + 2**13]).to(kind)
        squares = torch.addmm(part.square().sum(1), asked, part.T, alpha=-2)
        if own is not None:
            here = np.flatnonzero((start <= own) & (own < start + len(part)))
            squares[here, own[here] - start] = torch.inf
        found = squares.topk(min(count, len(part)), largest=False)
        distances.append(found.values)
        positions.append(found.indices + start)
    chosen = torch.cat(distances, 1).topk(min(count, len(points) - 1), largest=False).indices
    best = torch.cat(positions, 1).gather(1, chosen)
    exact = (torch.from_numpy(points)[best] - asked[:, None]).square().sum(2).sort(stable=True)
    if kind == torch.float32 and (exact.values[:, -1] < 1e-5 * asked.square().sum(1)).float().mean() > 0.02:
        return nearest(queries, points, count, own, torch.float64)  # rounding chose among such near points
    return exact.values.double().numpy(), best.gather(1, exact.indices).numpy()
