"""Do the examples look like independent draws?"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.certificate.fingerprints import example_digests
from adlcert.certificate.sample import Sample

TOLERATED_REPEATS = 0.01
BY_NATURE = (
    "Give each example once, as it was collected. If this data repeats by nature, say so with --repeats; "
    "removing such repeats would change the distribution."
)


def identities(sample: Sample) -> NDArray[np.uint64]:
    """Eight bytes of each input's digest."""
    return np.concatenate(
        [np.frombuffer(b"".join(d[:8] for d in example_digests(x)), np.uint64) for x, _ in sample.batches()]
    )


def unstable(sample: Sample, what: str) -> Iterator[str]:
    few = sample.few(512)
    if not np.array_equal(identities(few), identities(few)):
        yield changes_between_passes(what)


def changes_between_passes(what: str) -> str:
    return (
        f"The {what} differs between two passes, so it is augmented at random. Pass the same examples with the "
        "transform that you evaluate with, such as `MyDataset(root, transform=eval_transform)`."
    )


def repeated(sample: Sample, seen: NDArray[np.uint64], what: str) -> Iterator[str]:
    repeats = len(seen) - len(np.unique(seen))
    if repeats > max(1, TOLERATED_REPEATS * len(seen)):
        yield f"{repeats:,} of the {len(seen):,} inputs in the {what} are repeats, as after oversampling. {BY_NATURE}"
    elif (share := _share_with_near_copies(sample)) > 0.3:
        yield f"About {share:.0%} of the {what} has a mirrored or barely changed copy, as after augmenting. {BY_NATURE}"


def overlapping(training: NDArray[np.uint64], other: NDArray[np.uint64], what: str) -> Iterator[str]:
    """Fresh inputs meet the training inputs about as often as those meet each other."""
    counts = np.unique(training, return_counts=True)[1]
    expected = len(other) * counts[counts > 1].sum() / len(training)
    shared = int(np.isin(other, training).sum())
    if shared > expected + 4 * expected**0.5:
        yield f"{shared:,} inputs of the {what} are also in the training data. It must be fresh: drawn separately."


def _share_with_near_copies(sample: Sample, neighbours: int = 20) -> float:
    """How many of a few examples have a neighbour ten times nearer than their twentieth."""
    few = sample.few(64)
    inputs = few.take(torch.arange(len(few)))
    # In few dimensions, near neighbours arise by chance.
    if not isinstance(inputs, Tensor) or not inputs.is_floating_point() or inputs[0].numel() < 16:
        return 0
    if len(sample) <= 2 * neighbours:
        return 0
    views = [inputs, inputs.flip(-1)] if inputs.ndim == 4 else [inputs]
    queries = torch.cat(views).flatten(1)
    # Columns count alike, or one in large units would make the data look one-dimensional.
    centre, spread = queries.mean(0), queries.std(0) if inputs.ndim == 2 else queries.std()
    spread = spread.where(spread > 0, 1)
    nearest = torch.full((len(queries), neighbours), torch.inf)
    for batch, _ in sample.batches():
        assert isinstance(batch, Tensor)
        distances = torch.cdist((queries - centre) / spread, (batch.flatten(1) - centre) / spread)
        nearest = torch.cat([nearest, distances], 1).topk(neighbours, largest=False).values
    # Each example finds itself, so a copy is the second nearest over its views.
    by_example = torch.cat(nearest.split(len(few)), 1).sort().values
    return float((by_example[:, 1] < by_example[:, neighbours - 1] / 10).float().mean())
