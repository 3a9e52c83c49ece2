"""docs/replay.md, "Random numbers"."""

import numpy as np


def words(s, i, count):
    return np.random.Philox(key=np.array([s, i], np.uint64)).random_raw(count)


def uniform(s, i, count):
    return np.array([(2 * (int(word) >> 40) + 1) / 2**24 - 1 for word in words(s, i, count)])


def bell(s, i, count):
    sums = words(s, i, 2 * count).view(np.uint8).reshape(count, 16).sum(axis=1, dtype=np.int64)
    return (sums - 2040) / 296
