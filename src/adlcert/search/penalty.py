"""The estimator's bound as a term of a training loss."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from adlcert.certificate.estimator.form import read_form, trace
from adlcert.certificate.estimator.symbols import with_symbols
from adlcert.certificate.network import Inputs, Network
from adlcert.search.estimator import ERF_DEVIATION
from adlcert.search.estimator_objective import Batch, Objective, outlines

USUAL_BITS = 100  # of a header and of δ
RATE = 0.01


class SmoothBound:
    """Follows the live `trained` tensors, and tunes its own noise from the gradients that pass through it."""

    def __init__(
        self, network: Network, trained: Mapping[str, Tensor], reference: Mapping[str, Tensor], examples: int, seed: int
    ) -> None:
        self._symbolic = replace(network, module=with_symbols(network.module, trained))
        self._trained, self._examples, self._seed = trained, examples, seed
        self._reference = {name: reference[name].to(tensor) for name, tensor in trained.items()}
        self._objective: Objective | None = None

    def __call__(self, inputs: Inputs, labels: Tensor) -> Tensor:
        with torch.autocast(torch.device(self._symbolic.device).type, enabled=False):
            scores = trace(self._symbolic, inputs)
            form, start = (read_form(scores, values, len(labels)) for values in (self._trained, self._reference))
            if self._objective is None:
                outline = outlines(form, inputs, list(self._trained))[0]
                self._objective = Objective(outline, form, self._examples, USUAL_BITS, ERF_DEVIATION, self._seed)
            self._objective.turn(RATE)
            batch = Batch(form.first_outputs(), self._objective.frame.energies(form.features), labels)
            return self._objective(batch, form.layers, start.layers)
