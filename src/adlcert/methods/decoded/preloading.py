"""A search reads each example many times, so a small sample that is slow to read is kept in memory."""

import time
from dataclasses import replace

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from adlcert.certificate.sample import BATCH, Sample

MOST_BYTES = 200 * 10**6
SLOW = 5e-6  # seconds for one example; arrays and memory maps take far less, and images and Datasets more


def fits_in_memory(sample: Sample) -> bool:
    return sum(leaf.nbytes for leaf in tree_leaves(sample.take(torch.tensor([0])))) * len(sample) <= MOST_BYTES


def preloaded_if_slow(sample: Sample) -> Sample:
    """The same tensors either way, so the timing cannot change a result."""
    positions = torch.arange(min(BATCH, len(sample)))
    first, started = sample.take(positions), time.perf_counter()
    sample.take(positions)
    slow = time.perf_counter() - started > SLOW * len(positions)
    if not slow or not fits_in_memory(sample):
        return sample
    whole = tree_map(lambda leaf: leaf.new_empty(len(sample), *leaf.shape[1:]), first)
    for rows in torch.arange(len(sample)).split(BATCH):
        tree_map(lambda kept, read, rows=rows: Tensor.index_copy_(kept, 0, rows, read), whole, sample.take(rows))
    return replace(sample, take=lambda rows: tree_map(lambda kept: kept.index_select(0, rows), whole))
