"""The share of examples whose label does not get the highest score."""

from dataclasses import dataclass

from torch import Tensor

from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.mistakes import margins


@dataclass(frozen=True)
class Error(Metric):
    pattern = "error"
    is_distance = True

    def losses(self, scores: Tensor, labels: Tensor, tolerance: float) -> Tensor:
        return margins(scores, labels) <= tolerance


ERROR = Error()
