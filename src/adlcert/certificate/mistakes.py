"""Margins, and the tolerance within which doubt counts against a claim."""

import torch
from torch import Tensor

from adlcert.certificate.network import TaskType, full_precision
from adlcert.certificate.predictor import Predictor, answers_of
from adlcert.certificate.sample import Sample

TOLERANCE = 2.0**-10
AUTHORS_TOLERANCE = 2 * TOLERANCE  # so that rounding on the verifier's machine cannot undo a claim


def margins(scores: Tensor, labels: Tensor) -> Tensor:
    """The label's score less the best other; −∞ wherever a score is not finite."""
    scores, column = scores.cpu().double(), labels.cpu()[:, None]
    margin = scores.gather(1, column)[:, 0] - scores.scatter(1, column, -torch.inf).amax(1)
    return margin.where(scores.isfinite().all(1), -torch.inf)


def wrong_labels(scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
    """For each of an example's yes-or-no labels."""
    logits = scores[:, 1:].cpu().double()
    return ~(logits.isfinite() & (logits * (2 * labels - 1) > tolerance))


def is_wrong(scores: Tensor, labels: Tensor, task: TaskType, tolerance: float) -> Tensor:
    """A predicted number is wrong only if it is not finite."""
    if task == "classification":
        return margins(scores, labels) <= tolerance
    return wrong_labels(scores, labels, tolerance).any(1) if task == "multilabel" else ~scores.isfinite().all(1).cpu()


def doubtful(scores: Tensor, task: TaskType, tolerance: float) -> Tensor:
    """Whether another machine might give another answer."""
    return is_wrong(scores, answers_of(scores, task), task, tolerance)


def close(first: Tensor, second: Tensor, task: TaskType, unit: float) -> bool:
    """Only the gaps between an example's scores count, so neither an offset nor a masked class changes the test."""
    if first.shape != second.shape:
        return False
    first, second = first.detach().cpu().double(), second.detach().cpu().double()
    if task != "classification":  # their gaps are from the leading zero, and a number may be large beside its cap
        return torch.allclose(first, second, TOLERANCE / 32 * (task != "regression"), TOLERANCE * unit, equal_nan=True)
    top = first.nan_to_num(-torch.inf).argmax(1, keepdim=True)
    ours, theirs = (scores - scores.gather(1, top) for scores in (first, second))
    return torch.allclose(ours, theirs, rtol=TOLERANCE / 32, atol=TOLERANCE, equal_nan=True)


def plain_losses(scores: Tensor, labels: Tensor, task: TaskType) -> Tensor:
    """A mistake, the absolute error, or the share of wrong labels. For display and for choices: no bound uses it."""
    if task == "regression":
        return (answers_of(scores, task) - labels).abs().nan_to_num(torch.inf, torch.inf)
    wrong = wrong_labels(scores, labels, 0) if task == "multilabel" else margins(scores, labels)[:, None] <= 0
    return wrong.double().mean(1)


def plain_error(predictor: Predictor, sample: Sample) -> float:
    with full_precision():
        losses = (plain_losses(predictor.scores(x), y, sample.task) for x, y in sample.batches())
        return sum(float(batch.sum()) for batch in losses) / len(sample)
