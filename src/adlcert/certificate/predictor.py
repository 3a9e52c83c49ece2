"""What a claim is about."""

from typing import Protocol

from torch import Tensor

from adlcert.certificate.network import Inputs, TaskType


class Predictor(Protocol):
    def scores(self, inputs: Inputs) -> Tensor:
        """A row for each example, as `Network.scores` gives them."""


def answers_of(scores: Tensor, task: TaskType) -> Tensor:
    """In the form of labels."""
    if task == "classification":
        return scores.argmax(1).cpu()
    return scores[:, 1].cpu().double() if task == "regression" else (scores[:, 1:] > 0).cpu().long()
