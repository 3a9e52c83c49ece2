"""A few examples that stand for the sample where a whole pass would be slow."""

from dataclasses import replace

import torch
from torch import Tensor

from adlcert.certificate.mistakes import margins
from adlcert.certificate.network import Network, full_precision
from adlcert.inputs.sample import Sample


def subset(sample: Sample, positions: Tensor) -> Sample:
    return replace(sample, take=lambda rows: sample.take(positions[rows]), labels=sample.labels[positions])


def probe(sample: Sample, most: int) -> Sample:
    """The same scattered examples on every call; files are often sorted by class."""
    if len(sample) <= most:
        return sample
    return subset(sample, torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))[:most].sort().values)


def plain_error(network: Network, sample: Sample) -> float:
    """For display and for guards. No bound uses it."""
    with full_precision():
        return sum(int((margins(network.scores(x), y) <= 0).sum()) for x, y in sample.batches()) / len(sample)
