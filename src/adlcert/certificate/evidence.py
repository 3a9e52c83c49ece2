"""All that a claim is checked against, and the one way in which a proof passes over examples."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from adlcert.certificate.counting import Counts, Rows, counts_of, rows_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.given import Given
from adlcert.certificate.goal import PLAIN, Goal
from adlcert.certificate.mistakes import AUTHORS_TOLERANCE, TOLERANCE
from adlcert.certificate.network import Inputs, Network, full_precision
from adlcert.certificate.origin import Origin
from adlcert.certificate.predictor import Predictor
from adlcert.certificate.processes import Processes
from adlcert.certificate.sample import BATCH, Progress, Sample
from adlcert.certificate.state import State

T = TypeVar("T")


class Checkpoint(Protocol):
    """Keeps a long recount's state. What it hands back is believed, so a certificate's author must not reach it."""

    def load(self) -> dict[str, Any] | None: ...

    def offer(self, state: dict[str, Any]) -> None:
        """The tensors are live: write them now, or ignore them."""

    def part(self, name: str) -> "Checkpoint":
        """A place of its own, for one of several jobs."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    architecture: Network  # only its code is used, never its tensors
    reference: State
    sample: Sample
    builtin: bool = False  # the proof builds its own network, and the two above are empty
    goal: Goal = PLAIN
    terms: Terms = field(default_factory=Terms)
    origin: Origin = field(default_factory=Origin)
    weights: State | None = None  # the user's own
    unlabeled: Sample | None = None
    given: Given | None = None  # the model of a hold-out claim, with the sample
    given_on_unlabeled: Given | None = None
    other: Given | None = None  # the model that a bound is carried over to, with the unlabeled inputs
    seed: int | None = None  # an author's; a verifier draws on the operating system's entropy
    device: str = "cpu"
    processes: Processes = field(default_factory=Processes)
    progress: Progress = lambda *_: None
    announce: Callable[[float], None] | None = None  # gets the seconds that a long recount will take
    checkpoint: Checkpoint | None = None
    results: dict[Hashable, Any] = field(default_factory=dict)  # of `once`, shared with every `replace`d copy

    @property
    def by_author(self) -> bool:
        return self.seed is not None

    @property
    def tolerance(self) -> float:
        return AUTHORS_TOLERANCE if self.by_author else TOLERANCE

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For slow steps that both a method and its proof take."""
        if key not in self.results:
            self.results[key] = compute()
        return self.results[key]

    def generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng(None if self.seed is None else (self.seed, self.processes.rank, purpose))

    def network(self, state: State) -> Network:
        network = self.architecture.with_weights(state, self.device)
        network.keep_channels_last(next(self.sample.batches(2))[0])
        return network

    def each(self, count: int, rule: Callable[[Tensor], T], doing: str, batch: int = BATCH, shuffled: bool = True) -> T:
        """A row in each of `rule`'s tensors for each position. In random batches, a file's order carries no labels."""
        mine, pieces, done = self.processes.positions(count), [], 0
        mine = mine[self.generator(0).permutation(len(mine))] if shuffled else mine
        for rows in mine.split(batch) if len(mine) else ():
            pieces.append(rule(rows))
            self.progress(doing, (done := done + len(rows)) / len(mine), None)
        positions, results = zip(*self.processes.gather((mine, pieces)), strict=True)
        order = torch.cat(positions).argsort() if shuffled or self.processes.count > 1 else slice(None)
        return tree_map(lambda *parts: torch.cat(parts)[order], *(piece for result in results for piece in result))

    def measure(self, sample: Sample, rule: Callable[[Inputs, Tensor], Tensor], doing: str) -> Tensor:
        with full_precision():
            return self.each(len(sample), lambda rows: rule(sample.take_again(rows), sample.labels[rows]), doing)

    def count(self, predictor: Predictor, sample: Sample, goal: Goal, void: Tensor | None = None) -> Counts:
        """The examples marked `void` count as wrong."""
        marked = torch.zeros(len(sample), dtype=torch.bool) if void is None else void

        def rule(rows: Tensor) -> Rows:
            scores = predictor.scores(sample.take_again(rows))
            return rows_of(goal.metrics, scores, scores, sample.labels[rows], self.tolerance, marked[rows])

        with full_precision():
            return counts_of(goal.metrics, self.each(len(sample), rule, "Counting mistakes"), sample)
