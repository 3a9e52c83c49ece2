"""Counting mistakes and disagreements. Doubt counts against the claim."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from adlcert.certificate.fingerprints import example_digests
from adlcert.certificate.network import Batch, Inputs, Network, full_precision
from adlcert.certificate.sample import Sample

TOLERANCE = 2.0**-10


class Tally(NamedTuple):
    """One pass over some examples. The tallies of disjoint parts add up, field by field."""

    examples: int
    failures: int
    digest_sum: int


def margins(scores: Tensor, labels: Tensor) -> Tensor:
    """The label's score less the best other; −∞ wherever a score is not finite."""
    scores, column = scores.cpu().double(), labels.cpu()[:, None]
    margin = scores.gather(1, column)[:, 0] - scores.scatter(1, column, -torch.inf).amax(1)
    return margin.where(scores.isfinite().all(1), -torch.inf)


def count_mistakes(network: Network, batches: Iterable[Batch], tolerance: float) -> Tally:
    return tally(lambda inputs, labels: margins(network.scores(inputs), labels) <= tolerance, batches)


def count_disagreements(first: Network, second: Network, inputs: Iterable[Inputs], tolerance: float) -> Tally:
    """Inputs on which the two networks are not both sure of the same class."""

    def disagree(batch: Inputs, _: None) -> Tensor:
        ours, theirs = first.scores(batch), second.scores(batch)
        chosen = ours.argmax(1)
        return margins(ours, chosen).minimum(margins(theirs, chosen)) <= tolerance

    return tally(disagree, ((batch, None) for batch in inputs))


def tally(fails: Callable[..., Tensor], batches: Iterable[tuple[Inputs, Tensor | None]]) -> Tally:
    """Count and fingerprint in one pass, so that both speak of the same examples."""
    examples = failures = digest_sum = 0
    with full_precision():
        for inputs, labels in batches:
            digests, failed = example_digests(inputs, labels), fails(inputs, labels)
            examples += len(digests)
            failures += int(failed.reshape(len(digests)).sum())
            digest_sum += sum(map(int.from_bytes, digests))
    return Tally(examples, failures, digest_sum)


def plain_error(network: Network, sample: Sample) -> float:
    """For display and for guards. No bound uses it."""
    with full_precision():
        return sum(int((margins(network.scores(x), y) <= 0).sum()) for x, y in sample.batches()) / len(sample)
