"""A network's last dense layer, to be trained alone on features that are computed once."""

import math
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import Inputs, Network
from adlcert.certificate.proofs.base import NoProof
from adlcert.certificate.proofs.replay.batches import fetch
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, plain, tensors

AT_ONCE = 64  # examples
NORM = 4  # of the features after scaling, to within a factor of 2


def last_layer(network: Network, seen: Sample) -> str | None:
    """The dense layer that is called last, if it reads one vector for each example and has an output for each class."""
    name, features = _last_call(network, seen.take(torch.zeros(2, dtype=torch.int64)))
    if not name or features.ndim != 2 or len(features) != 2 or f"{name}.weight" not in tensors(network.module):
        return None
    layer: Any = network.module.get_submodule(name)
    outputs = max(2, layer.out_features) if seen.task == "classification" else layer.out_features
    return name if layer.weight.requires_grad and outputs == len(seen.classes) else None


def output_layer(architecture: Network, start: State, seen: Sample) -> str | None:
    """The prefix of the last dense layer's tensors, if a regression's answer is that layer's output as it is."""
    network = architecture.with_weights(start)
    if (name := "" if type(network.module) is nn.Linear else last_layer(network, seen)) is None:
        return None
    marks = torch.tensor([[-3.0], [5.0]])
    with network.module.get_submodule(name).register_forward_hook(lambda *_: marks.clone()), torch.no_grad():
        passed_on = network.scores(seen.take(torch.zeros(2, dtype=torch.int64)))[:, 1:].equal(marks)
    return f"{name}.".lstrip(".") if passed_on else None


class Head:
    """The features are centred and scaled for training, so that one rate suits every body."""

    def __init__(self, evidence: Evidence, start: State, seen: Sample) -> None:
        network = evidence.architecture.with_weights(start, evidence.device)
        if (name := last_layer(network, seen)) is None:
            raise NoProof("The model does not end in a dense layer that could be trained alone.")
        self._name, layer = name, network.module.get_submodule(name)
        features = _features(network, seen, evidence)
        has_bias = f"{name}.bias" in start
        spread = sum(float(part.double().sub(features[0]).square().sum()) for part in features.split(1024))
        self._scale = math.ldexp(1, math.frexp(math.sqrt(spread / (2 * len(seen))) / NORM)[1])
        grid = self._scale / 2**12  # so coarse that the order of the sum plays no part
        mean = features.sum(0, dtype=torch.float64) / len(seen) if has_bias else torch.zeros(features.shape[1])
        self._mean = (mean.double() / grid).round() * grid
        features.sub_(self._mean.float()).div_(self._scale)
        weight = start[f"{name}.weight"].double()
        self.start = {"weight": plain(weight * self._scale)}
        if has_bias:
            self.start["bias"] = plain(start[f"{name}.bias"] + weight @ self._mean)
        self.layer = Network(layer, task=network.task).with_weights(self.start)
        self.features = replace(seen, take=features.__getitem__, stored=None, precise=None)

    def unscaled(self, state: State) -> State:
        """The trained layer's tensors, for the features as the body gives them."""
        weight = state["weight"].double() / self._scale
        own = {"weight": weight} | ({"bias": state["bias"] - weight @ self._mean} if "bias" in state else {})
        return {f"{self._name}.{key}": plain(tensor) for key, tensor in own.items()}


def _features(network: Network, seen: Sample, evidence: Evidence) -> Tensor:
    """Computed in float64 and rounded to float32, each process doing its share."""
    for tensor in tensors(network.module).values():
        tensor.data = tensor.data.double() if tensor.is_floating_point() else tensor.data
    processes, pieces, done = evidence.processes, [], 0
    for rows in (mine := processes.positions(len(seen))).split(AT_ONCE) if processes.rank < len(seen) else ():
        inputs = fetch(seen, rows)
        with in_float64():
            features = _last_call(network, inputs)[1]
        pieces.append(plain(features))
        evidence.progress("Running the frozen layers", (done := done + len(rows)) / len(mine), None)
    return processes.gather_rows(pieces)


def _last_call(network: Network, inputs: Inputs) -> tuple[str, Tensor]:
    last = "", torch.zeros(0)

    def noting(name: str) -> Any:
        def note(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            nonlocal last
            last = (name, given[0]) if given else last

        return note

    with ExitStack() as hooks, torch.no_grad():
        for name, layer in network.module.named_modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_pre_hook(noting(name)))
        network.scores(inputs)
    return last
