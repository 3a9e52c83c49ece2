"""All that a claim is checked against, and the one way in which a proof passes over examples."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.fields import Terms
from adlcert.certificate.metrics.base import Metric, Tally
from adlcert.certificate.mistakes import AUTHORS_TOLERANCE, TOLERANCE
from adlcert.certificate.network import Inputs, Network, full_precision
from adlcert.certificate.origin import Origin
from adlcert.certificate.predictor import Predictor
from adlcert.certificate.processes import Processes
from adlcert.certificate.sample import BATCH, Progress, Sample, changes_between_passes, identities_of
from adlcert.certificate.state import State
from adlcert.errors import InputError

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
    terms: Terms = field(default_factory=Terms)
    origin: Origin = field(default_factory=Origin)
    weights: State | None = None  # the user's own
    unlabeled: Sample | None = None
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

    def measure(self, sample: Sample, rule: Callable[[Inputs, Tensor], Tensor], doing: str) -> Tensor:
        """A row from `rule` for each example. Batches are drawn at random, so a file's order carries no labels."""
        mine, pieces, done = self.processes.positions(len(sample)), [], 0
        mine = mine[self.generator(0).permutation(len(mine))]
        with full_precision():
            for rows in mine.split(BATCH) if len(mine) else ():
                inputs = sample.take(rows)
                if not np.array_equal(identities_of(inputs), sample.identities[rows.numpy()]):
                    raise InputError(changes_between_passes("data"))
                pieces.append(rule(inputs, sample.labels[rows]))
                self.progress(doing, (done := done + len(rows)) / len(mine), None)
        positions, results = zip(*self.processes.gather((mine, pieces)), strict=True)
        return torch.cat([piece for result in results for piece in result])[torch.cat(positions).argsort()]

    def tallies(
        self, predictor: Predictor, sample: Sample, metrics: Sequence[Metric], void: Tensor | None = None
    ) -> list[Tally]:
        """The examples marked `void` count as getting no answer."""

        def losses(scores: Tensor, labels: Tensor) -> Tensor:
            return torch.stack([metric.losses(scores, labels, self.tolerance).double() for metric in metrics], 1)

        found = self.measure(sample, lambda x, y: losses(predictor.scores(x), y), "Counting mistakes")
        if void is not None and void.any():
            found[void] = losses(torch.full((int(void.sum()), len(sample.classes)), torch.nan), sample.labels[void])
        return [metric.tally(column) for metric, column in zip(metrics, found.T, strict=True)]
