"""From a predictor's scores to the tallies of a goal's statements."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from adlcert.certificate.budget import Budget
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.mistakes import is_wrong
from adlcert.certificate.predictor import answers_of
from adlcert.certificate.sample import Sample
from adlcert.certificate.tallies import Tally

NO_ANSWER = -1


class Counted(NamedTuple):
    """For one statement."""

    metric: Metric
    label: int | None
    tally: Tally
    disagreement: Tally | None = None  # with the model that the bound is carried over to


class Rows(NamedTuple):
    """What is kept of each example."""

    answers: Tensor
    wrong: Tensor
    gaps: Tensor  # the second score less the first
    losses: list[Tensor]  # for each metric


@dataclass(frozen=True)
class Counts:
    statements: list[Counted]
    sample: Sample  # the examples that were counted
    mistakes: int | None
    rows: Rows

    def confusion(self) -> dict[tuple[int, int], int]:
        """How often each label got each answer. It is empty unless the task has classes."""
        if self.sample.task != "classification":
            return {}
        width = int(self.rows.answers.max()) + 2
        pairs, counts = (self.sample.labels * width + self.rows.answers + 1).unique(return_counts=True)
        return {(pair // width, pair % width - 1): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)}


def rows_of(
    metrics: Sequence[Metric], answers: Tensor, scores: Tensor, labels: Tensor, tolerance: float, void: Tensor
) -> Rows:
    """`answers` are scores too, whose highest is the answer. Examples marked `void` are wrong in every way."""
    answers, scores, task = answers.cpu().double(), scores.cpu().double(), metrics[0].task
    chosen = answers_of(answers, task)
    if task == "classification":
        chosen = chosen.where(answers.isfinite().all(1), NO_ANSWER)
    if void.any():
        answers, scores = (each.masked_fill(void[:, None], torch.nan) for each in (answers, scores))
    losses = [metric.losses(scores if metric.needs_scores else answers, labels, tolerance) for metric in metrics]
    gaps = (scores[:, 1] - scores[:, 0]).where(scores.isfinite().all(1), torch.nan)
    return Rows(chosen, is_wrong(answers, labels, task, tolerance), gaps, losses)


def counts_of(metrics: Sequence[Metric], rows: Rows, sample: Sample) -> Counts:
    statements = [
        Counted(metric, label, tally)
        for metric, losses in zip(metrics, rows.losses, strict=True)
        for label, tally in metric.tallies(losses, sample).items()
    ]
    return Counts(statements, sample, None if sample.task == "regression" else int(rows.wrong.sum()), rows)


def shares(statements: Sequence[Counted], budget: Budget) -> list[Budget]:
    """Each metric gets an equal share, which its statements share equally."""
    sizes = Counter(statement.metric for statement in statements)
    return [budget.split(len(sizes) * sizes[statement.metric]) for statement in statements]
