"""Does a column tell how the table was put together: in what order, or from which subjects?"""

import re
import zlib
from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc, fdtrc

from adlcert.certificate.guards.independence import TOLERATED_REPEATS
from adlcert.certificate.guards.summary import Array, summary_of
from adlcert.certificate.sample import Sample

SUBJECT = (
    r"(patient|pat|pt|subject|subj|participant|person|individual|user|customer|client|member|account|student|"
    r"respondent|household|family|speaker|writer|author|donor|animal|player|driver|employee|device|session|video)"
)
KEY = r"(id|uid|uuid|no|nr|nbr|num|number|key)"
SURE_GROUP = re.compile(rf"(.* )?({SUBJECT} ?{KEY}|{KEY} ?{SUBJECT})|patient|participant|user( ?name)?|mrn|usubjid")
UNIT = r"(case|recording|scan|slide|specimen|lesion|volunteer|infant|signer|actor|mouse|mice|rat|monkey|document)"
LIKELY_GROUP = re.compile(rf"{SUBJECT}( ?name| ?code)?|({SUBJECT}|{UNIT})s|{UNIT}( ?name| ?code| ?{KEY})?")
POSSIBLE_GROUP = re.compile(r"(.* )?(id|uu?id)|[ps]id|groups?")
ROW_NAME = re.compile(r"|unnamed|index( level)?|row ?names?|(.* )?(ids?|key|file ?names?|files?|paths?)")
ROW = re.compile("[0-9]{1,9}")
TWO_NUMBERS = re.compile(r"(?!\d{4}-\d\d-\d\d|\d+\.\d+$)(\D*)\d+(\D.*?)\d+(\D*)$")  # but no date and no fraction
CATEGORY = re.compile(
    r"\b(sex|gender|country|state|region|county|city|zip|post(al)?|category|type|class|year)(code)?\b"
)
ORDER = re.compile(
    r"(.* )?(id|index|idx|row|rownum|timestamp|datetime|date)|time ?stamp|(created|recorded) at|row ?names?|"
    rf"(row|record|rec|line|serial|sample|case|entry|obs|observation|seq|sequence|{SUBJECT}) ?{KEY}"
)
POSSIBLE_ORDER = re.compile(r"time|t|day|no|nr|number|serial|record|seq|order")  # or a measurement


def ordering_column(sample: Sample, what: str) -> Iterator[str]:
    summary, labels = summary_of(sample), np.unique(sample.labels.numpy(), return_inverse=True)[1]
    if not labels.any():
        return
    largest = [np.flatnonzero(labels == label) for label in np.argsort(-np.bincount(labels), kind="stable")[:3]]
    for name, values in zip(_names(sample), summary.table.T, strict=True):
        ordered, steps = np.sort(values), np.diff(values)
        chance = _chance_of_spacing(ordered)
        counts = chance < 1e-7 or any(_chance_of_spacing(np.sort(values[rows])) < 1e-7 for rows in largest)
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        sorts = abs(rises - falls) > 20 + labels.max() + 20 * min(rises, falls) and not _thins_out(ordered)
        named = ORDER.fullmatch(_words(name)) or (POSSIBLE_ORDER.fullmatch(_words(name)) and not _thins_out(ordered))
        sampled = chance < 1e-4  # enough if the labels also come in blocks
        if not (counts or sorts or sampled or (named and len(np.unique(ordered)) > 20 + labels.max())):
            continue
        along = labels[np.lexsort((sample.identities, values))]
        in_blocks = (np.diff(along) != 0).sum() <= 2 * labels.max() + len(along) // 200
        if (counts or in_blocks) and _depends_on_place(along):
            way_out = "" if counts else " If it is a measurement that new examples have too, do not sort by it."
            yield (
                f"The input column {name} of the {what} numbers or dates the rows, and their order gives the labels "
                f"away. New examples will not follow that order. Leave the column out, with --drop, and train "
                f"without it.{way_out}"
            )
            return


def _chance_of_spacing(ordered: Array) -> float:
    """That independent draws are spaced as evenly as these sorted values, which then may count the rows."""
    gaps = np.diff(ordered[: 2**14].astype(float))
    if not gaps.any():
        return 1
    # Draws from a grid tie about half as often as they land side by side.
    ties, adjacent = (gaps == 0).sum(), ((gaps > 0) & (gaps < 1.3 * gaps[gaps > 0].min())).sum()
    # A counter that was rounded takes each value equally often, where draws would vary as much as their mean.
    runs = np.diff(np.flatnonzero(gaps))
    if adjacent > max(30, 0.9 * len(runs)) and runs.mean() >= 1.8 and runs.var() < runs.mean() / 6:
        return 0
    # Of two gaps in a row, one is four times the other with probability 0.4.
    small, large = np.sort(gaps[: len(gaps) // 2 * 2].reshape(-1, 2), 1).T
    uneven = bdtr((4 * small < large).sum(), (large > 0).sum(), 0.33)
    return float(min(bdtr(ties, ties + adjacent, 0.25), uneven))


def _thins_out(ordered: Array) -> bool:
    """Are values sparser near an end than further in? A measurement's are, and times of arrival are not."""
    at = (np.array([0.01, 0.12, 0.4, 0.6, 0.88, 0.99]) * len(ordered)).astype(int)
    rows, spacing = np.diff(at), np.diff(ordered[at]) / np.diff(at).clip(1) + 1e-30
    ratio = max(spacing[0] / spacing[1], spacing[4] / spacing[3])
    return bool(ratio > 1.5 and fdtrc(2 * rows[0], 2 * rows[1], ratio) < 1e-3)


def _depends_on_place(labels: Array) -> bool:
    """Against labels in random order: by how the commonest classes spread, and by how often neighbours agree."""
    for label in np.argsort(-np.bincount(labels), kind="stable")[:3]:
        marks = (labels == label) - (labels == label).mean()
        if marks.var() * len(marks) < 4:
            continue
        spread = sum(part.sum() ** 2 / len(part) for part in np.array_split(marks, 8)) / marks.var()
        if chdtrc(7, spread) < 1e-5:
            return True
    shares = np.bincount(labels) / len(labels)
    agree, chance = (np.diff(labels) == 0).sum(), (shares**2).sum()
    return bool(min(bdtrc(agree - 1, len(labels) - 1, chance), bdtr(agree, len(labels) - 1, chance)) < 1e-6)


def grouping_column(sample: Sample, what: str) -> Iterator[str]:
    summary = summary_of(sample)
    inputs = [(name, values, False) for name, values in zip(_names(sample), summary.table.T, strict=True)]
    for name, values, names_rows in chain(_left_out(sample), inputs):
        words = _words(name)
        sure, likely = SURE_GROUP.fullmatch(words), LIKELY_GROUP.fullmatch(words)
        counts = np.unique(values, return_counts=True, equal_nan=False)[1]
        repeats = len(values) - len(counts)
        if bdtrc(repeats - 1, len(values), TOLERATED_REPEATS) > 1e-5 or (CATEGORY.search(words) and not sure):
            continue
        many = len(counts) >= (4 if likely else max(10, 2 * len(sample.classes))) and counts.max() <= len(values) / 2
        named = bool(likely or names_rows or POSSIBLE_GROUP.fullmatch(words))
        whole = values.dtype.kind != "f" or bool((values == values.round()).all())
        could_name = named or (whole and len(values) >= 100)  # among fewer rows, adjacent values lie far apart
        if sure or (many and could_name and repeats >= len(values) / 10 and _clusters(sample, values, named)):
            yield (
                f"The column {name} puts the {len(values):,} rows of the {what} into {len(counts):,} groups, such as "
                "patients. Rows of one group are not independent, so the bound could be too low for new groups. "
                "Name the groups with --group, and the bound is for an average over them. If each row was drawn "
                "separately, and new rows will come from these same groups, say so with --repeats."
            )
            return


def group_mates(sample: Sample, rows: Array, most: int) -> Iterator[Array]:
    """Rows of the same named groups as `rows`. A small part of a large table would hold each group only once."""
    for name, values in sample.left_out.items():
        if values.ndim == 1 and SURE_GROUP.fullmatch(_words(name)):
            wanted = set(values[rows].tolist())
            yield np.flatnonzero([value in wanted for value in values.tolist()])[:most]


def _left_out(sample: Sample) -> Iterator[tuple[str, Array, bool]]:
    """Each column as numbers, and whether it names the rows. Then each half of names like `patient3_slice7`."""
    for name, values in sample.left_out.items():
        if values.ndim != 1:
            continue
        names_rows, is_id = (bool(kind.fullmatch(_words(repr(name)))) for kind in (ROW_NAME, POSSIBLE_GROUP))
        if names_rows and not is_id and values.dtype.kind in "OU" and all(map(ROW.fullmatch, map(str, values))):
            values = values.astype(int)  # joined tables repeat their row numbers, which only their order shows
        yield repr(name), _numbered(values), names_rows
        if (names_rows or is_id) and TWO_NUMBERS.match(str(values[0])):
            for end, pattern, kept in [("last", r"\d+(?=\D*$)", ""), ("first", r"^(\D*)\d+", r"\1")]:
                stems = np.array([re.sub(pattern, kept, str(value)) for value in values], object)
                yield f"{name!r}, without its {end} number,", _numbered(stems), True


def _numbered(values: Array) -> Array:
    return values if values.dtype.kind in "biuf" else np.array([zlib.crc32(repr(value).encode()) for value in values])


def _clusters(sample: Sample, values: Array, named: bool) -> bool:
    """Are rows with one value more alike than rows with adjacent values? For a measurement, they hardly are."""
    summary = summary_of(sample)
    # With no inputs to order them, the summary's rows are sorted by label.
    mixed = summary.rows if sample.has_inputs else np.random.default_rng(0).permutation(summary.rows)
    values, labels = values[mixed], sample.labels.numpy()[mixed]
    order = np.argsort(values, kind="stable")
    _, starts, groups, sizes = np.unique(values[order], return_index=True, return_inverse=True, return_counts=True)
    places, following = np.arange(len(order)) - starts[groups], np.minimum(groups + 1, len(sizes) - 1)
    usable = (following > groups) & (places // 2 < sizes[following]) & (places <= 2 * np.median(sizes))
    rows = np.flatnonzero(usable & (places % 2 == 1))
    rows = rows[:: 1 + len(rows) // 1000]
    if len(rows) < 10:
        return False
    row, mate, stranger = order[rows], order[rows - 1], order[starts[following[rows]] + places[rows] // 2]
    view = summary.views["values"]
    own, near, far = (np.c_[view[chosen], labels[chosen]] for chosen in (row, mate, stranger))
    wins, losses = (np.abs(own - near) < np.abs(own - far)).sum(0), (np.abs(own - near) > np.abs(own - far)).sum(0)
    other = (view[row] != values[row, None]).any(0) if values.dtype == view.dtype else np.ones(view.shape[1], bool)
    if named:  # a name that suggests groups needs less: a sign test on any column, or on the label
        return bool(bdtrc(wins - 1, wins + losses, 0.5)[np.r_[other, True]].min() < 1e-5 / len(wins))
    varying = np.flatnonzero((own != near)[:, :-1].mean(0) > 0.5)  # what a category fixes exactly says nothing
    wins, trials = wins[varying], (wins + losses)[varying]
    strong = (wins > 0.8 * trials) & (bdtrc(wins - 1, trials, 0.5) < 1e-4)
    broad = len(varying) >= 3 and np.median(wins / trials) > 0.66 and bdtrc(wins.sum() - 1, trials.sum(), 0.55) < 1e-9
    return bool(strong.sum() >= 3 or broad)


def _names(sample: Sample) -> list[str]:
    summary = summary_of(sample)
    if sample.features and len(sample.features) == summary.moments.shape[1]:
        return [repr(sample.features[column]) for column in summary.columns]
    return [str(column + 1) for column in summary.columns]


def _words(name: str) -> str:
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
