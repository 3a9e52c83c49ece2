"""Were the inputs shaped by something fitted to this very sample? Only exact traces of it can be told."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc
from torch import Tensor

from adlcert.certificate.guards.summary import Array, summary_of
from adlcert.certificate.sample import Sample

REMEDY = (
    "What was fitted would go unpaid, and the bound could be too low. "
    "Give the raw inputs, and put the fitted step inside the model, where it is described like any other weight."
)


def fitted_inputs(sample: Sample, labels: Tensor) -> Iterator[str]:
    summary = summary_of(sample)
    if centred := _exactly_centred_columns(*summary.moments):
        yield f"{centred} columns have mean 0 exactly, as after a scaler or PCA fitted to this data. {REMEDY}"
    elif _spans_unit_interval(summary.table):
        yield f"Every column runs from 0 to 1 exactly, as after a min-max scaler fitted to this data. {REMEDY}"
    elif (index := _target_encoded_column(summary.table, labels.numpy())) is not None:
        column = summary.columns[index] + 1
        yield f"Input column {column} follows the mean label of the rows that share it: a target encoding. {REMEDY}"


def _exactly_centred_columns(sums: Array, squares: Array, fractions: Array, chance: float = 1e-3) -> int:
    """A raw column's sum lies within `chance` deviations of zero with a probability below `chance`."""
    continuous = fractions > 0  # a column on a coarse grid can cancel by luck
    centred = int((continuous & (np.abs(sums) < chance * np.sqrt(squares))).sum())
    return centred if centred and bdtrc(centred - 1, int(continuous.sum()), chance) < 1e-5 else 0


def _spans_unit_interval(table: Array) -> bool:
    low, high = table.min(0), table.max(0)
    if not ((low == high) | ((np.abs(low) < 1e-6) & (np.abs(high - 1) < 1e-6))).all():
        return False
    # Clipped data reaches its limit often, and a fitted maximum is reached once. Flags and scores are round numbers.
    once = (np.abs(table - 1) < 1e-6).sum(0) == 1
    uneven = np.abs(table[:, once] * 1200 - np.round(table[:, once] * 1200)).max(0) > 1e-3
    return bool(uneven.sum() >= 2 and once.sum() >= (low < high).sum() / 2)


def _target_encoded_column(table: Array, labels: Array) -> int | None:
    """Each value is the mean label of the rows that have it, or is drawn from there to the mean."""
    low, span = (labels.min(), np.ptp(labels) or 1) if labels.dtype.kind == "f" else (0, 1)
    labels = (labels - low) / span
    prior, near = labels.mean(), np.abs(table.mean(0, dtype=float) - low - span * labels.mean()) < 0.1 * span
    for index in np.flatnonzero(near & (table.min(0) >= low)):
        values, groups = np.unique((table[:, index] - low) / span, return_inverse=True)
        means = np.bincount(groups, labels) / np.bincount(groups)
        if len(values) > 2 and (np.allclose(means, values, atol=1e-4) or _smoothed(values - prior, means - prior)):
            return int(index)
    return None


def _smoothed(values: Array, means: Array) -> bool:
    """Both are measured from the mean label. Categories of one size keep exactly the same share of their own means."""
    values, means = values[np.abs(means) > 0.02], means[np.abs(means) > 0.02]
    shares = values / means
    if len(np.unique(means)) < 3 or len(shares) > 2000 or (shares <= 0).any() or (shares > 1.001).any():
        return False
    order = np.argsort(shares)[: (shares < 0.999).sum()]
    # Two values that mirror each other have equal shares on any grid.
    gaps = np.diff(shares[order])[np.abs(np.diff(np.abs(means[order]))) > 1e-6]
    return bool(bdtrc((gaps < 1e-5).sum() - 1, (gaps < 1e-3).sum(), 0.1) < 1e-4)
