"""All that can be told against data from the data alone."""

from collections.abc import Iterator
from itertools import chain, islice

from adlcert.certificate.guards.columns import grouping_column, ordering_column
from adlcert.certificate.guards.copies import near_copies
from adlcert.certificate.guards.fitting import fitted_inputs
from adlcert.certificate.guards.independence import repeated, unstable
from adlcert.certificate.guards.overlap import reencoded_inputs, shared_inputs
from adlcert.certificate.guards.summary import is_lattice
from adlcert.certificate.guards.windows import overlapping_windows
from adlcert.certificate.sample import Sample

FEWEST = 10  # examples, below which no statistic tells anything


def sample_obstacles(sample: Sample, what: str, *, repeats: bool, labelled: bool = True) -> Iterator[str]:
    """`repeats` is the user's word that equal, alike or grouped examples were drawn independently all the same."""
    yield from unstable(sample, what)
    if len(sample) < FEWEST:
        return
    if not repeats:  # groups look like copies, so only the likeliest cause is given
        copies = _unless_designed(chain(near_copies(sample, what, labelled), overlapping_windows(sample, what)), sample)
        yield from islice(chain(repeated(sample, what), grouping_column(sample, what), copies), 1)
    if labelled:
        yield from _unless_designed(ordering_column(sample, what), sample)
    if what == "data":
        yield from fitted_inputs(sample)


def overlap_obstacles(training: Sample, other: Sample, what: str, *, repeats: bool) -> Iterator[str]:
    """Fresh inputs come as near to the training inputs as those come to each other, and no nearer."""
    causes = [shared_inputs(training, other, what, repeats)]
    if min(len(training), len(other)) >= FEWEST:
        causes.append(reencoded_inputs(training, other, what))
    yield from islice(chain(*causes), 1)


def _unless_designed(found: Iterator[str], sample: Sample) -> Iterator[str]:
    yield from (finding for finding in islice(found, 1) if not is_lattice(sample))
