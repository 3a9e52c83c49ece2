"""Were the inputs shaped by something fitted to this very sample? Only exact traces of it can be told."""

from collections.abc import Iterator

import torch
from scipy.special import bdtrc
from torch import Tensor

from adlcert.certificate.sample import Sample

MOST_CELLS = 2 * 10**7  # for the checks that hold whole columns
REMEDY = (
    "What was fitted would go unpaid, and the bound could be too low. "
    "Give the raw inputs, and put the fitted step inside the model, where it is described like any other weight."
)


def fitted_inputs(sample: Sample) -> Iterator[str]:
    first = sample.take(torch.tensor([0]))
    if not isinstance(first, Tensor) or not first.is_floating_point() or len(sample) < 10:
        return
    if centred := _exactly_centred_columns(sample):
        yield f"{centred} columns have mean 0 exactly, as after a scaler or PCA fitted to this data. {REMEDY}"
    elif first.ndim == 2 and first.numel() * len(sample) <= MOST_CELLS:
        table = torch.cat([_columns(batch) for batch, _ in sample.batches()])
        if _spans_unit_interval(table):
            yield f"Every column runs from 0 to 1 exactly, as after a min-max scaler fitted to this data. {REMEDY}"
        elif (column := _target_encoded_column(table, sample.labels)) is not None:
            yield f"Input column {column + 1} is the mean label of the rows that share it: a target encoding. {REMEDY}"


def _columns(batch: object) -> Tensor:
    assert isinstance(batch, Tensor)
    return batch.flatten(1) if batch.ndim > 1 else batch[:, None]


def _exactly_centred_columns(sample: Sample, chance: float = 1e-3) -> int:
    """A raw column's sum lies within `chance` deviations of zero with a probability below `chance`."""
    totals = torch.zeros((), dtype=torch.float64)
    for batch, _ in sample.batches():
        values = _columns(batch)
        totals = totals + torch.stack([values.sum(0), values.square().sum(0), values.mul(16).frac().abs().sum(0)])
    sums, squares, fractions = totals
    continuous = fractions > 0  # a column on a coarse grid can cancel by luck
    centred = int((continuous & (sums.abs() < chance * squares.sqrt())).sum())
    return centred if centred and bdtrc(centred - 1, int(continuous.sum()), chance) < 1e-5 else 0


def _spans_unit_interval(table: Tensor) -> bool:
    table = table[:, table.amin(0) < table.amax(0)]
    at_top = (table - 1).abs() < 1e-6
    spanning = (table.amin(0).abs() < 1e-6) & ((table.amax(0) - 1).abs() < 1e-6)
    # Clipped data reaches its limit often; a fitted maximum is reached once.
    return bool(spanning.all()) and int((at_top.sum(0) == 1).sum()) >= max(2, table.shape[1] / 2)


def _target_encoded_column(table: Tensor, labels: Tensor) -> int | None:
    """For two classes. The column and the labels then have one mean, and so has every group of equal values."""
    for index in ((table.double().mean(0) - labels.double().mean()).abs() < 1e-4).nonzero().flatten().tolist():
        values, groups = table[:, index].double().unique(return_inverse=True)
        if len(values) > 2 and torch.allclose(groups.bincount(labels.double()) / groups.bincount(), values, atol=1e-4):
            return int(index)
    return None
