"""The loss that a replay descends. It follows from the goal, so it costs no bits of its own."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.regression import RootMeanSquaredError
from adlcert.certificate.sample import Sample

ROUNDED_WITHIN = 1 / 8  # of the labels' scale, where the absolute error is a parabola


class Loss:
    def __init__(self, goal: Goal, seen: Sample, smoothing: float) -> None:
        self._seen, self._smoothing, self._weights = seen, smoothing, example_weights(goal, seen)
        self._squared = any(isinstance(metric, RootMeanSquaredError) for metric in goal.asked)
        self._scale = centre_and_scale(seen.labels)[1] if seen.task == "regression" else 1

    def __call__(self, scores: Tensor, rows: Tensor) -> Tensor:
        """Summed over these examples."""
        labels = self._seen.labels[rows].to(scores.device)
        if self._seen.task == "classification" and self._weights is None:
            return F.cross_entropy(scores, labels, reduction="sum", label_smoothing=self._smoothing)
        losses = self._each(scores, labels)
        return losses.sum() if self._weights is None else losses @ self._weights[rows].to(scores.device)

    def _each(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self._seen.task == "classification":
            return F.cross_entropy(scores, labels, reduction="none", label_smoothing=self._smoothing)
        if self._seen.task == "multilabel":
            return F.binary_cross_entropy_with_logits(scores[:, 1:], labels.double(), reduction="none").sum(1)
        errors = (scores[:, 1] - labels) / self._scale
        if self._squared:
            return errors.square() / 2
        return F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=ROUNDED_WITHIN)


def example_weights(goal: Goal, sample: Sample) -> Tensor | None:
    """Of mean 1. Each group weighs the same, and so does each class if recall is asked for."""
    if sample.groups is None and not goal.weighs_classes:
        return None
    classes = sample.labels if goal.weighs_classes else torch.zeros(len(sample), dtype=torch.int64)
    draws = torch.arange(len(sample)) if sample.groups is None else sample.groups
    cells, places, sizes = (draws * len(sample.classes) + classes).unique(return_inverse=True, return_counts=True)
    draws_of_class = (cells % len(sample.classes)).bincount()
    return len(sample) / (sizes[places] * draws_of_class[classes] * draws_of_class.count_nonzero()).double()


def centre_and_scale(labels: Tensor) -> tuple[float, float]:
    """The median, and the power of two next above the mean distance from it."""
    centre = float(labels.median())
    return centre, math.ldexp(1, math.frexp(math.fsum((labels - centre).abs().tolist()) / len(labels))[1])


def usual_cap(labels: Tensor) -> float:
    """The width of the middle 98% of the labels, to two digits."""
    ordered, ends = labels.sort().values, len(labels) // 100
    width = float(ordered[-1 - ends] - ordered[ends]) or float(ordered[-1] - ordered[0]) or 1
    return float(f"{min(1e30, max(1e-30, width)):.1e}")
