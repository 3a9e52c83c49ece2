"""`penalty` and `Erf`: for training a network that `method="estimator"` certifies well."""

import math
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.api.reading import authors_terms, given_tensors, reference_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.network import Inputs, Network, on_device
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.state import State, plain, tensors
from adlcert.errors import InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.models.architecture import read_architecture
from adlcert.inputs.models.stand_in import StandIn
from adlcert.methods.estimator.method import form_errors_explained
from adlcert.methods.estimator.penalty import SmoothBound


class Erf(nn.Module):
    """erf(z/√2), a sigmoid from −1 to 1: the activation that Gaussian noise only rescales."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.erf(inputs / math.sqrt(2))


class Penalty:
    """Call it on a batch of inputs and class numbers, for a differentiable guess at the bound."""

    def __init__(self, model: nn.Module, examples: Any, reference: Any, seed: int) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"The penalty needs the module that you train, not a {type(model).__name__}.")
        if not isinstance(examples, Integral) or int(examples) < 1:
            raise InputError(f"examples must be the size of the whole training set, not {examples!r}.")
        self._architecture = read_architecture(model)
        given = given_tensors(self._architecture, reference)
        terms = authors_terms(self._architecture, reference, given, Terms(), EstimatorProof)
        self._reference = reference_of(self._architecture, terms, reference, given)
        self._model, self._examples, self._seed = model, int(examples), seed
        if tensors(model).keys() != self._reference.keys():
            raise InputError("Give the penalty the model itself, without DataParallel or torch.compile around it.")
        self._bound: SmoothBound | None = None
        self._classes, self._device = 0, torch.device("cpu")
        self._trained: State = {}
        self._copies: State = {}  # of those, on the device where the penalty is computed

    def __call__(self, inputs: Inputs, labels: Tensor) -> Tensor:
        if self._bound is None:
            with isolated():
                self._bound = self._begin(inputs)
        rows, numbers = len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs), labels.long()
        if labels.numel() != rows or ((numbers != labels) | (numbers < 0) | (numbers >= self._classes)).any():
            raise InputError(f"The penalty needs one class number from 0 to {self._classes - 1} for each input.")
        self._copy()
        with form_errors_explained():
            bound = self._bound(inputs, numbers.flatten().to(self._device))
        return bound.to(next(iter(self._trained.values())).device)

    def _copy(self) -> None:
        """Gradients flow back through a copy."""
        self._copies.update({name: tensor.to(self._device) for name, tensor in self._trained.items()})

    def _begin(self, inputs: Inputs) -> SmoothBound:
        """At the first call, when the model is on its device."""
        trained = {
            name: tensor
            for name, tensor in tensors(self._model).items()
            if tensor.requires_grad or (tensor.is_floating_point() and not plain(tensor).equal(self._reference[name]))
        }
        if not trained:
            raise InputError("The model has no tensor to train: none requires a gradient.")
        response = StandIn(self._architecture.module).respond(on_device(inputs, "cpu"))
        self._classes, network = response.classes, Network(self._architecture.module, response.probabilities)
        if (first := next(iter(trained.values()))).is_cuda:  # other accelerators, such as Apple's, may lack float64
            self._device = first.device
        self._trained, network = trained, network.with_weights(self._reference, self._device)
        self._copy()
        return SmoothBound(network, self._copies, self._reference, self._examples, self._seed)


@isolated()
def penalty(model: nn.Module, examples: int, *, reference: Any = None, seed: int = 0) -> Penalty:
    """A training loss that is a smooth guess at the bound of `certify(..., method="estimator")`.

        bound = adlcert.penalty(model, examples=len(data), reference="builtin")
        for inputs, labels in loader:
            optimiser.zero_grad()
            bound(inputs, labels).backward()
            optimiser.step()

    It includes a classification loss, so use it alone for the least bound, or add it to your own loss. It tunes its
    own noise as you train. `examples` is the size of the whole training set, and `reference` is as for `certify`.
    """
    return Penalty(model, examples, reference, seed)
