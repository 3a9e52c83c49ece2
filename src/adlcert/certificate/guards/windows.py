"""Does a stretch of one example come again in another, at another place? Windows that overlap share stretches."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.special import bdtrc

from adlcert.certificate.guards.summary import Array, fields_of
from adlcert.certificate.sample import Sample

STRETCH = 10  # turns, which take 12 values
MOST_CELLS = 2**21


def overlapping_windows(sample: Sample, what: str) -> Iterator[str]:
    width = sum(field.numel() for field in fields_of(sample, torch.tensor([0])))
    for field in fields_of(sample, torch.arange(min(len(sample), max(1, MOST_CELLS // width)))):
        if (rows := field.reshape(len(field), -1).float().numpy()).shape[1] <= STRETCH + 2:
            continue
        turns = _turns(rows)
        keys = _keys(turns)
        # What recurs by chance, or by a formula such as a sine, recurs backwards too.
        shared, by_chance = _found_elsewhere(turns, keys), _found_elsewhere(_turns(rows[:, ::-1]), keys)
        if bdtrc(shared - 1, len(rows), min(1, 0.02 + 3 * by_chance / len(rows))) < 1e-8:
            yield (
                f"About {shared / len(rows):.0%} of the {what} shares a stretch of values with another example, as "
                "overlapping windows and shifted copies do. Windows of one recording are not independent, even if "
                "they do not overlap. Name each window's recording with --group. If each was drawn "
                "separately, and new ones will come from these same recordings, say so with --repeats."
            )
            return


def _turns(rows: Array) -> Array:
    """Each step's share of two in a row, which stays the same when a window is scaled on its own."""
    steps = np.diff(rows)
    shares = steps[:, 1:] / (np.abs(steps[:, 1:]) + np.abs(steps[:, :-1]) + np.float32(1e-30))
    return np.rint(4096 * np.nan_to_num(shares)).astype(np.int64)


def _keys(turns: Array) -> Array:
    """A hash of the stretch that starts at each place."""
    keys = np.zeros((*turns.shape[:-1], turns.shape[-1] - STRETCH + 1), np.int64)
    for start in range(STRETCH):
        keys *= 1_000_003
        keys += turns[..., start : start + keys.shape[-1]]
    return keys


def _found_elsewhere(turns: Array, keys: Array) -> int:
    """How many examples have their first varied stretch in another example too, but never at the same place."""
    starts = np.unique(np.linspace(0, keys.shape[1] - 1, min(32, 1 + keys.shape[1] // 4)).astype(int))
    stretches = turns[:, starts[:, None] + np.arange(STRETCH)]
    varied = (np.diff(np.sort(stretches)) == 0).sum(2) <= 1
    rows = np.flatnonzero(varied.any(1))
    first = varied[rows].argmax(1)
    asked = _keys(stretches[rows, first])[:, 0]
    found: dict[int, list[tuple[int, int]]] = {key: [] for key in asked.tolist()}
    likely = np.zeros(2**22, bool)  # far quicker than a search
    likely[asked % len(likely)] = True
    holders, places = np.nonzero(likely[keys % len(likely)])
    for key, holder, place in zip(keys[holders, places].tolist(), holders.tolist(), places.tolist(), strict=True):
        if key in found and len(found[key]) < 64:
            found[key].append((holder, place))
    count = 0
    for key, row, start in zip(asked.tolist(), rows.tolist(), starts[first].tolist(), strict=True):
        others = {place for holder, place in found[key] if holder != row}
        count += bool(others) and start not in others
    return count
