"""Are inputs that should be fresh the training inputs again? Each training input, left out, shows what fresh is."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from adlcert.certificate.guards.independence import TOLERATED_REPEATS
from adlcert.certificate.guards.summary import Array, nearest, scaled, summary_of
from adlcert.certificate.sample import Sample

FRESH = "It must be fresh: drawn separately, and not made from the training data."


def shared_inputs(training: Sample, other: Sample, what: str, repeats: bool) -> Iterator[str]:
    counts = np.unique(training.identities, return_counts=True)[1]
    own = counts[counts > 1].sum()
    rate = (own + 1 + 4 * (own * (1 - own / len(training))) ** 0.5) / len(training)
    rate += min(0.005, 5 / len(training)) + (TOLERATED_REPEATS if repeats else 0)  # rare repeats may not have shown
    shared = int(np.isin(other.identities, training.identities).sum())
    if shared and bdtrc(shared - 1, len(other), min(1, rate)) < 1e-5:
        yield f"{shared:,} inputs of the {what} are also in the training data. {FRESH}"


def reencoded_inputs(training: Sample, other: Sample, what: str) -> Iterator[str]:
    from scipy.stats import hypergeom  # slow to import

    theirs = summary_of(other).views
    for name, view in summary_of(training).views.items():
        if name not in theirs or theirs[name].shape[1] != view.shape[1]:
            continue
        most = int(np.clip(2**26 // len(view), 256, 1024))
        points, fresh = scaled(view)[0], theirs[name][_some(len(theirs[name]), most)]
        asked = _some(len(view), most)
        own = _close_points(*nearest(points[asked], points, 2, asked))
        for queries in (fresh, *_rescaled(fresh, theirs[name], view)):
            close = _close_points(*nearest(scaled(queries, view)[0], points, 2))
            # Fisher's exact test. Training inputs are near each other in pairs, so the level is strict.
            chances = hypergeom.sf(close - 1, len(asked) + len(fresh), close + own, len(fresh))
            if chances.min() < 1e-8:
                yield (
                    f"Of {len(fresh):,} inputs tried from the {what}, {close[chances.argmin()]:,} lie nearer to a "
                    f"training input than fresh ones do, as after rounding, rescaling or compressing it. {FRESH}"
                )


def _rescaled(rows: Array, source: Array, target: Array) -> Iterator[Array]:
    """The rows in the target's units, if the two samples seem to be in different ones."""
    (mean, spread), (new_mean, new_spread) = ((x.mean(0, dtype=float), x.std(0) + 1e-30) for x in (source, target))
    change = np.abs(np.log(spread / new_spread)) + np.abs(mean - new_mean) / new_spread
    if (change > 0.05 + 2 / np.sqrt(min(len(source), len(target)))).any():
        yield ((rows - mean) / spread * new_spread + new_mean).astype(np.float32)


def _some(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(most, count)).astype(int)


def _close_points(squares: Array, found: Array) -> Array:
    """How many points are far nearer to some query than the next point is, for several meanings of far."""
    ratios = np.sqrt((squares[:, 0] + 1e-12) / (squares[:, 1] + 1e-12))
    return np.array([len(np.unique(found[ratios < limit, 0])) for limit in (0.02, 0.2, 0.5, 0.8)])
