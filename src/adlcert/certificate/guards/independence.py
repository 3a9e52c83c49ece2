"""Is each example there once, and the same on every pass?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from adlcert.certificate.guards.summary import Array, summary_of
from adlcert.certificate.sample import Sample, changes_between_passes

TOLERATED_REPEATS = 0.01
BY_NATURE = (
    "Give each example once, as it was collected, or name those that belong together with --group. If this data "
    "repeats by nature, say so with --repeats; removing such repeats would change the distribution."
)


def unstable(sample: Sample, what: str) -> Iterator[str]:
    few = sample.few(512)
    if not np.array_equal(replace(few).identities, replace(few).identities):  # a copy has nothing cached
        yield changes_between_passes(what)


def repeated(sample: Sample, what: str) -> Iterator[str]:
    summary, labels = summary_of(sample), sample.labels.numpy()
    identities, labels = sample.identities[summary.rows], labels[summary.rows]
    if not (again := identities[1:] == identities[:-1]).any():
        return
    classes = [labels == label for label in np.unique(labels[1:][again])[:100]]
    for chosen in [*classes, np.ones(len(labels), bool)]:
        counts = np.unique(identities[chosen], return_counts=True)[1]
        size, repeats = counts.sum(), counts.sum() - len(counts)
        if bdtrc(repeats - 1, size, TOLERATED_REPEATS) > 1e-5:
            continue
        by_chance = _repeats_by_chance(summary.views["values"][chosen], labels[chosen])
        too_many = bdtrc(repeats - 1, size, min(1, TOLERATED_REPEATS + (3 * by_chance + 1) / size)) < 1e-5
        if too_many or 2 * len(counts) + 8 < size - by_chance or _evenly_repeated(counts):
            total = f"{len(sample) - len(np.unique(sample.identities)):,} of the {len(sample):,}"
            yield f"{total} inputs in the {what} are repeats, as after oversampling. {BY_NATURE}"
            return


def _repeats_by_chance(table: Array, labels: Array) -> int:
    """The repeats left when each variable is shuffled within each class. A run of one-hot columns is one variable."""
    generator, variables = np.random.default_rng(0), [np.zeros(len(table))]
    for column in table[np.argsort(labels, kind="stable")].T:
        if np.logical_and(column, variables[-1]).any():
            variables.append(np.zeros(len(table)))
        variables[-1] += column * generator.uniform(1, 2)
    ordered = np.sort(labels)
    mixed = sum(variable[np.argsort(ordered + generator.random(len(table)))] for variable in variables)
    return len(table) - len(np.unique(mixed))


def _evenly_repeated(counts: Array) -> bool:
    """Under any distribution, a count is one off a multiple of k at least as often as it is a multiple."""
    inputs = np.bincount(counts, minlength=counts.max() + 2)
    for step in range(2, min(counts.max(), 1000) + 1):
        on = inputs[step::step].sum()
        beside = inputs[np.union1d(np.arange(step - 1, len(inputs), step), np.arange(step + 1, len(inputs), step))]
        if on and bdtrc(on - 1, on + beside.sum(), 0.5) < 1e-6:
            return True
    return False
