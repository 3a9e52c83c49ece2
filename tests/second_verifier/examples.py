"""The data, with the digests of docs/format.md, "Fingerprints", and the quicker hashes of "Given models"."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import permutations

import numpy as np

from tests.second_verifier import tensors
from tests.second_verifier.builtin import CELL, cell
from tests.second_verifier.messages import require


@dataclass
class Examples:
    inputs: np.ndarray  # before any preprocessing
    labels: np.ndarray
    groups: list | None = None
    order: int = 0
    dropped: list = field(default_factory=list)

    def label_words(self):
        return self.labels.view(np.int64).reshape(len(self.labels), -1)

    def members(self):
        """The positions in each independent draw."""
        members = defaultdict(list)
        for n in range(len(self.labels)):
            members[n if self.groups is None else self.groups[n]].append(n)
        return members.values()

    def draws(self):
        """The digest of each, with its positions."""
        digests = tensors.digests(stored(self.inputs), self.label_words())
        if self.groups is None:
            return [(digest, [n]) for n, digest in enumerate(digests)]
        members = [sorted(rows, key=digests.__getitem__) for rows in self.members()]
        return [(sha256(b"group" + b"".join(digests[n] for n in rows)).digest(), rows) for rows in members]

    def fingerprint(self):
        if self.groups is None:
            return tensors.examples_fingerprint(stored(self.inputs), self.label_words())
        return sha256(b"".join(sorted(digest for digest, _ in self.draws()))).hexdigest()

    def identities(self):
        rows = self.inputs.reshape(len(self.labels), -1)
        cells = np.where(np.isnan(rows), 2**33, (rows.astype(np.float32) + 0).view(np.uint32).astype(int))
        return [sum(mix(word + 2**34 * j) for j, word in enumerate(row)) % 2**64 for row in cells.tolist()]

    def quick_fingerprint(self):
        rows = mixed(self.identities(), self.label_words().tolist())
        return of_hashes(mix(sum(rows[n] for n in draw)) for draw in self.members())


def stored(inputs):
    """A table's two inputs, joined as words of four bytes."""
    if inputs.dtype != CELL:
        return inputs
    return np.hstack([inputs["kind"].copy().view("<f4"), inputs["number"]])


def mix(*words):
    h = 0
    for w in words:
        h = (h + w + 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 % 2**64
        h = (h ^ h >> 29) * 0x94D049BB133111EB % 2**64
        h ^= h >> 32
    return h


def mixed(identities, words):
    return [mix(identity, *row) for identity, row in zip(identities, words, strict=True)]


def of_hashes(hashes):
    return sha256(b"".join(h.to_bytes(8, "little") for h in sorted(hashes))).hexdigest()


def as_cells(inputs):
    """For a built-in network, rows of numbers are a table."""
    if inputs.ndim > 2 or inputs.dtype == CELL:
        return inputs
    return np.array([[(0, number) for number in row] for row in inputs.tolist()], CELL)


def read_table(path, reading, builtin):
    """A plain CSV file whose column of labels the certificate names. The classes are texts, and all occur."""
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    require(all(reading.get(key, reading.get("label")) in rows[0] for key in ("label", "group")), "no such column")
    names = [row.pop(reading["label"]) for row in rows]
    groups = [row.pop(reading["group"]) for row in rows] if "group" in reading else None
    classes, columns = sorted(set(names)), list(rows[0])
    stated, dropped = reading.get("classes", []), reading.get("drop", [])
    require(sorted(stated) == classes and not (builtin and stated != classes), "other classes")
    require(set(dropped) <= set(columns), "no such column")
    rank = list(permutations(range(len(classes)))).index(tuple(map(stated.index, classes)))
    cells = np.array([[cell(text) for name, text in row.items() if name not in dropped] for row in rows], CELL)
    inputs, labels = cells if builtin else cells["number"].copy(), np.array(list(map(stated.index, names)))
    return Examples(inputs, labels, groups, rank and rank + 1, sorted(map(columns.index, dropped)))
