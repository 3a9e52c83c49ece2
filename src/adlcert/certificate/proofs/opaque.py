"""Counting the mistakes of a model that is given as it is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from adlcert.certificate.counting import Counts, Rows, counts_of, rows_of
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.given import Given
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.log_loss import LogLoss
from adlcert.certificate.mistakes import close
from adlcert.certificate.proofs.base import NoProof
from adlcert.certificate.sample import Sample

Run = Callable[[Tensor], Tensor]
ALONE = 6  # examples that are also run one at a time


def count_given(
    given: Given, goal: Goal, labelled: Sample, evidence: Evidence, void: Tensor | None = None, doubts: int = 1
) -> Counts:
    """`labelled` holds a label for each of its inputs. Those marked `void` count as wrong."""
    metrics, void = goal.metrics, torch.zeros(len(labelled), dtype=torch.bool) if void is None else void
    scoring = [metric.name for metric in metrics if metric.needs_scores]
    scores = _scores(given, scoring[0]) if scoring else given.answers
    is_chances = (given.outputs.scores or given.outputs.answers) == "probabilities" and goal.shift is None
    if is_chances and any(isinstance(metric, LogLoss) for metric in metrics):
        scores = partial(_with_the_rest, scores)
    answers = scores if all(metric.needs_scores for metric in metrics) else given.answers
    tolerance = 0 if given.form == "predictions" else doubts * evidence.tolerance  # a file is not rounded anew
    runs = {run: _Watched(run, given, goal.unit(labelled)) for run in {answers, scores}}
    if given.scores is not None and given.scores not in runs:  # they show a dependence that the answers may hide
        _Watched(given.scores, given, goal.unit(labelled))

    def rule(rows: Tensor) -> Rows:
        found = {run: watched(rows) for run, watched in runs.items()}
        return rows_of(metrics, found[answers], found[scores], labelled.labels[rows], tolerance, void[rows])

    rows = evidence.each(len(labelled), rule, "Running the model", given.batch, shuffled=given.network is not None)
    return counts_of(metrics, rows, labelled)


def answers_given(given: Given, unit: float, evidence: Evidence) -> Tensor:
    watched = _Watched(given.answers, given, unit)
    return evidence.each(len(given.sample), watched, "Running the model", given.batch, given.network is not None)


def shifted(given: Given, shift: float | None) -> Given:
    if shift is None:
        return given
    plain = _scores(given, "A threshold")

    def scores(rows: Tensor) -> Tensor:
        found = plain(rows).double().clone()
        found[:, 1] += shift
        return found

    return replace(given, answers=scores, scores=scores)


def _with_the_rest(run: Run, rows: Tensor) -> Tensor:
    """Probabilities that add up to less than 1 must not gain by being scaled up."""
    scores = run(rows)
    return torch.cat([scores, (1 - scores.exp().sum(1, keepdim=True)).clamp_min(2.0**-100).log()], 1)


def _scores(given: Given, purpose: str) -> Run:
    if given.scores is None:
        raise NoProof(
            f"{purpose} needs scores, and these are only answers. Give a model with `predict_proba`, or predictions "
            "with a column of scores for each class."
        )
    return given.scores


class _Watched:
    """A table is run in large batches, in the file's order. Some rows must get the same outputs out of that order."""

    def __init__(self, run: Run, given: Given, unit: float) -> None:
        self._run, self._task, self._unit = run, given.sample.task, unit
        self._places = torch.full((len(given.sample),), -1, dtype=torch.int16)
        if given.form in ("onnx", "object"):  # a network has guards of its own
            rows = given.probed()
            self._places[rows] = torch.arange(len(rows), dtype=torch.int16)
            self._apart = run(rows)
            # From the lowest score to the highest, so that a rare answer is among them.
            ranked = (self._apart[:, 1] - self._apart[:, 0]).argsort(stable=True)
            for place in ranked[torch.linspace(0, len(rows) - 1, ALONE).long()].split(1):
                self(rows[place])

    def __call__(self, rows: Tensor) -> Tensor:
        found, places = self._run(rows), self._places[rows].long()
        probed = places >= 0
        if probed.any() and not close(found[probed], self._apart[places[probed]], self._task, self._unit):
            raise NoProof(
                "The model gives one input different outputs, so it depends on chance, on earlier calls or on the rest "
                "of the batch. Look for a step that is fitted while it predicts, such as scaling or filling gaps."
            )
        return found
