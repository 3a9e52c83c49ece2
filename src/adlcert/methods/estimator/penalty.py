"""The estimator's bound as a term of a training loss."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.estimator.form import read_form, trace
from adlcert.certificate.proofs.estimator.noise import as_scores
from adlcert.certificate.proofs.estimator.symbols import with_symbols
from adlcert.methods.estimator.objective import Batch, Objective, outlines
from adlcert.methods.estimator.search import ERF_DEVIATION

USUAL_BITS = 100  # of a header and of δ
RATE = 0.01
WARM_UP = 300  # calls


class SmoothBound:
    """Follows the live `trained` tensors, and tunes its own noise from the gradients that pass through it."""

    def __init__(
        self, network: Network, trained: Mapping[str, Tensor], reference: Mapping[str, Tensor], examples: int, seed: int
    ) -> None:
        self._symbolic = replace(network, module=with_symbols(network.module, trained))
        self._trained, self._examples, self._seed = trained, examples, seed
        self._reference = {name: reference[name].to(tensor) for name, tensor in trained.items()}
        self._objective: Objective | None = None
        self._calls = 0

    def __call__(self, inputs: Inputs, labels: Tensor) -> Tensor:
        with torch.autocast(torch.device(self._symbolic.device).type, enabled=False):
            scores = trace(self._symbolic, inputs)
            form, start = (read_form(scores, values, len(labels)) for values in (self._trained, self._reference))
            if self._objective is None:
                outline = outlines(form, inputs, list(self._trained))[0]
                self._objective = Objective(outline, form, self._examples, USUAL_BITS, ERF_DEVIATION, self._seed)
            # A bounded loss gives up on classes that start out wrong, and the noise then settles for a bound of 1.
            # So a cross-entropy fades out over the first calls, while the tuning of the noise fades in.
            self._calls += 1
            warm = min(1, self._calls / WARM_UP)
            self._objective.step(RATE * warm**2)
            batch = Batch(form.first_outputs(), self._objective.frame.energies(form.features), labels)
            bound = self._objective(batch, form.layers, start.layers)
            return bound if warm == 1 else bound + (1 - warm) * cross_entropy(as_scores(form.outputs()), labels)
