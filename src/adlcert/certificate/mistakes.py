"""Margins, and the tolerance within which doubt counts against a claim."""

import torch
from torch import Tensor

from adlcert.certificate.network import full_precision
from adlcert.certificate.predictor import Predictor
from adlcert.certificate.sample import Sample

TOLERANCE = 2.0**-10
AUTHORS_TOLERANCE = 2 * TOLERANCE  # so that rounding on the verifier's machine cannot undo a claim


def margins(scores: Tensor, labels: Tensor) -> Tensor:
    """The label's score less the best other; −∞ wherever a score is not finite."""
    scores, column = scores.cpu().double(), labels.cpu()[:, None]
    margin = scores.gather(1, column)[:, 0] - scores.scatter(1, column, -torch.inf).amax(1)
    return margin.where(scores.isfinite().all(1), -torch.inf)


def plain_error(predictor: Predictor, sample: Sample) -> float:
    """For display and for guards. No bound uses it."""
    with full_precision():
        return sum(int((margins(predictor.scores(x), y) <= 0).sum()) for x, y in sample.batches()) / len(sample)
