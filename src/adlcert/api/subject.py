"""A model, its weights, its reference and its data, read the same way for every command."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch

from adlcert.certificate.guards.reference import trained_reference
from adlcert.certificate.network import Network
from adlcert.certificate.reference import builtin_reference, unsaved, zero_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, plain, tensors
from adlcert.errors import InputError
from adlcert.inputs.model import read_model, read_saved_tensors, read_weights
from adlcert.inputs.models.architecture import Architecture, own_state
from adlcert.inputs.task import DataOptions, read_task

Unsaved = Literal["zeros", "built"]


@dataclass(frozen=True)
class Reference:
    state: State
    kind: Literal["zeros", "builtin", "given"]
    unsaved: Unsaved | None  # where the tensors came from that no state dict holds, if any were lacking


@dataclass(frozen=True)
class Subject:
    architecture: Network  # its own tensors mean nothing: use `with_weights`
    built: bool  # from code, rather than handed over as an instance
    sample: Sample
    weights: State | None  # None when the user gave only code
    reference: Reference
    model: Architecture

    def reference_obstacles(self, pretrained: bool) -> Iterator[str]:
        if self.reference.kind != "given" or pretrained:
            return
        if published := self.model.published:
            yield (
                f"No program can tell whether {published.name} was trained on these examples: a body that was "
                "hides behind a new head. If it was trained on other data, say so with --pretrained."
            )
        else:
            yield from trained_reference(self.architecture, self.reference.state, self.sample)


def read_subject(
    model: Any,
    data: Any,
    *,
    weights: Any = None,
    reference: Any = None,
    model_arguments: dict[str, Any] | str | None = None,
    options: DataOptions,
    unsaved_from: Unsaved | None = None,
) -> Subject:
    architecture = read_model(model, model_arguments, has_reference=reference is not None)
    network, sample = read_task(architecture, data, options)
    trained = read_weights(architecture, weights)
    start = read_reference(reference, architecture, unsaved_from)
    return Subject(network, architecture.built, sample, trained, start, architecture)


def read_reference(source: Any, architecture: Architecture, unsaved_from: Unsaved | None = None) -> Reference:
    """Masks and tables that no checkpoint holds come from freshly built code, but never from a trained instance."""
    module = architecture.module
    kind: Literal["zeros", "builtin", "given"]
    if isinstance(source, str) and source == "builtin":
        kind, state, lacking = "builtin", builtin_reference(module), unsaved(module)
    elif architecture.published:  # it holds the published weights
        given = {} if source is None else read_saved_tensors(architecture, source)
        kind, state, lacking = "given", own_state(module) | given, []
    elif source is None:
        kind, state, lacking = "zeros", zero_reference(module), unsaved(module)
    else:
        given = read_saved_tensors(architecture, source)
        kind, state = "given", zero_reference(module) | given
        lacking = [name for name in state if name not in given]
    origin = unsaved_from or ("built" if architecture.built else "zeros")
    if origin == "built":
        state |= {name: plain(tensor) for name, tensor in tensors(module).items() if name in lacking}
    return Reference(state, kind, origin if lacking else None)


def choose_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if name == "cpu" or (kind == "cuda" and (number or "0").isdigit() and int(number or 0) < torch.cuda.device_count()):
        return str(name)
    raise InputError(f"There is no device {name!r} here. Use auto, cpu, or cuda if this machine has a GPU.")


def refuse(obstacles: list[str]) -> None:
    if len(obstacles) == 1:
        raise InputError(obstacles[0])
    if obstacles:
        raise InputError(f"{len(obstacles)} things stand in the way." + "".join(f"\n- {text}" for text in obstacles))
