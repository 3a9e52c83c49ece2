"""What a claim is about."""

from typing import Protocol

from torch import Tensor

from adlcert.certificate.network import Inputs


class Predictor(Protocol):
    def scores(self, inputs: Inputs) -> Tensor:
        """Shape (examples, classes). The highest score is the answer."""
