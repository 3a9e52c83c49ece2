"""All that can be told against data from the data alone."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import torch

from adlcert.certificate.guards.columns import group_mates, grouping_column, ordering_column
from adlcert.certificate.guards.copies import near_copies
from adlcert.certificate.guards.fitting import fitted_inputs
from adlcert.certificate.guards.independence import repeated, unstable
from adlcert.certificate.guards.overlap import reencoded_inputs, shared_inputs
from adlcert.certificate.guards.summary import fields_of, in_classes, is_lattice
from adlcert.certificate.guards.windows import overlapping_windows
from adlcert.certificate.sample import Sample
from adlcert.errors import listed

FEWEST = 10  # examples, below which no statistic tells anything
MOST_HELD_OUT = 2**16  # of a larger test set, the guards read two parts
PART = 2**11


def sample_obstacles(sample: Sample, what: str, *, repeats: bool, labelled: bool = True) -> Iterator[str]:
    """`repeats` is the user's word that equal, alike or grouped examples were drawn independently all the same."""
    yield from unstable(sample, what)
    if len(sample) < FEWEST or not (sample.has_inputs or sample.left_out):
        return
    whole = _as_guarded(sample)
    draws = whole if whole.groups is None else _one_of_each_group(whole)
    if not sample.has_inputs:  # a list of predictions may still name its patients
        yield from grouping_column(draws, what) if not repeats and len(draws) >= FEWEST else ()
        return
    if not repeats and len(draws) >= FEWEST:  # groups look like copies, so only the likeliest cause is given
        copies = _unless_designed(chain(near_copies(draws, what, labelled), overlapping_windows(draws, what)), draws)
        yield from islice(chain(grouping_column(draws, what), repeated(draws, what), copies), 1)
    if labelled and len(draws) >= FEWEST:
        yield from _unless_designed(ordering_column(draws, what), draws)
    if what == "data":
        yield from fitted_inputs(
            whole, (sample if sample.task == "regression" and sample.hashes is None else whole).labels
        )


def overlap_obstacles(training: Sample, other: Sample, what: str, *, repeats: bool) -> Iterator[str]:
    """Fresh inputs come as near to the training inputs as those come to each other, and no nearer."""
    if shared := training.group_names & other.group_names:
        yield f"The {what} shares the groups {listed(sorted(shared))} with the data. Its groups must be new ones."
    if not training.has_inputs:
        return
    if (
        training.hashes is not None
        and len({fields_of(each, torch.arange(1))[0].numel() for each in (training, other)}) > 1
    ):
        yield f"The {what} has other columns than the data. Give it the same inputs, and no labels."
    causes = [shared_inputs(training, other, what, repeats)]
    if min(len(training), len(other)) >= FEWEST:
        causes.append(reencoded_inputs(_as_guarded(training), _as_guarded(other), what))
    yield from islice(chain(*causes), 1)


def _as_guarded(sample: Sample) -> Sample:
    if sample.hashes is not None and len(sample) > MOST_HELD_OUT:
        # A choice by the inputs' hashes keeps copies together, and a run of rows keeps neighbours.
        run = np.arange(PART) + (len(sample) - PART) // 2
        rows = [np.argpartition(sample.hashes, PART)[:PART], run, *group_mates(sample, run[::4], PART)]
        sample = sample.subset(torch.from_numpy(np.unique(np.concatenate(rows))))
    return in_classes(sample)


def _one_of_each_group(sample: Sample) -> Sample:
    """The rows of a group may be as alike as they please. Different groups must not be."""
    assert sample.groups is not None
    order = np.argsort(sample.identities, kind="stable")
    first = np.unique(sample.groups.numpy()[order], return_index=True)[1]
    return sample.subset(torch.from_numpy(np.sort(order[first])))


def _unless_designed(found: Iterator[str], sample: Sample) -> Iterator[str]:
    yield from (finding for finding in islice(found, 1) if not is_lattice(sample))
