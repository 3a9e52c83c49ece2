"""Which built-in network suits the examples, and how wide it is. Only the seen examples are looked at."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.builtin.image import ImageNetwork
from adlcert.certificate.builtin.table import TableNetwork, is_table
from adlcert.certificate.network import Network, TaskType
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, buffers, with_state

Body = TableNetwork | ImageNetwork


class BuiltIn(nn.Module):
    """The body scores the classes that it has seen. Any other gets a score far below those, so is never chosen."""

    places: Tensor  # for each class, its output of the body, or one past the last

    def __init__(self, body: Body, places: Tensor) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("places", places)

    def forward(self, *inputs: Tensor, **named: Tensor) -> Tensor:
        scores = self.body(*inputs, **named)
        return torch.cat([scores, scores.amin(1, keepdim=True) - 1024], 1).index_select(1, self.places)


def with_own_classes(seen: Sample) -> tuple[Sample, Tensor]:
    """The examples with only their own classes numbered, and the places of all classes among those."""
    if seen.task != "classification":
        return seen, torch.arange(len(seen.classes))
    present, labels = seen.labels.unique(return_inverse=True)
    outputs = max(2, len(present))
    places = torch.full((len(seen.classes),), outputs).index_put_((present,), torch.arange(len(present)))
    return replace(seen, labels=labels, classes=tuple(map(str, range(outputs)))), places


def usual_width(seen: Sample, length: float) -> int:
    """A longer run repays a wider network, so one cheap dial sets both."""
    if is_table(seen.take(torch.arange(1))):
        return 64 if len(seen) < 8_000 else 128
    return 16 if length < 1 / 2 else 24 if length < 1 else 32 if length < 4 else 48


def body_for(seen: Sample, width: int) -> Body:
    first: Any = seen.take(torch.arange(1))
    with torch.random.fork_rng(devices=[]):  # the constructors draw weights, which are never used
        if is_table(first):
            return TableNetwork.fitted(seen, width, len(seen.classes)).eval()
        return ImageNetwork(list(first.shape[1:]), width, len(seen.classes)).eval()


def start_of(body: Body) -> State:
    """The built-in reference, with the fitted tables and with every gate open."""
    return (
        builtin_reference(body) | buffers(body) | {name: t.detach() for name, t in body.named_parameters(recurse=False)}
    )


def network_of(state: State, task: TaskType) -> Network:
    """The built-in network that has these tensors."""
    inner = {name.removeprefix("body."): tensor for name, tensor in state.items()}
    with torch.random.fork_rng(devices=[]):
        body = (ImageNetwork if "shape" in inner else TableNetwork).shaped_for(inner)
    return Network(with_state(BuiltIn(body, state["places"]), state), task=task)
