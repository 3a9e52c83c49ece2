"""A model, its weights, its reference and its data, read the same way for every command."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn

from adlcert.certificate.guards.reference import trained_reference
from adlcert.certificate.network import Network
from adlcert.certificate.reference import builtin_reference, unsaved, zero_reference
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, plain, tensors
from adlcert.errors import InputError
from adlcert.inputs.checkpoints.matching import read_checkpoint
from adlcert.inputs.models.architecture import Architecture, read_architecture, read_keywords
from adlcert.inputs.models.hub.checkpoints import loaded_classifier, read_fine_tuned
from adlcert.inputs.models.hub.classifiers import HubClassifier
from adlcert.inputs.models.hub.settings import PREFIX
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

    def reference_obstacles(self, pretrained: bool) -> Iterator[str]:
        if self.reference.kind != "given" or pretrained:
            return
        if isinstance(module := self.architecture.module, HubClassifier):
            yield (
                f"No program can tell whether {module.origin.name} was trained on these examples: a body that was "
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
    architecture, instance = read_model(model, model_arguments, reference)
    network, sample = read_task(architecture, data, options)
    trained = None if architecture.built else own_state(network.module)
    if (source := instance if weights is None else weights) is not None:
        trained = _over_own(source, network.module)
    return Subject(network, architecture.built, sample, trained, read_reference(reference, architecture, unsaved_from))


def read_model(model: Any, arguments: dict[str, Any] | str | None, reference: Any) -> tuple[Architecture, Any]:
    """The architecture, and any weights that come apart from it.

    A transformers classifier with no reference stands for the published model that it was loaded from, and only its
    tensors are used. With a reference it is a module like any other.
    """
    loaded = loaded_classifier(model) if reference is None else None
    if loaded is None:
        return read_architecture(model, arguments), None
    if Path(name := loaded.name_or_path).is_dir():
        raise InputError(
            f"The model was loaded from the folder {name}, which may hold weights that saw the sample. "
            f'Name the published model that you started from: ("{PREFIX}NAME", data, weights=model).'
        )
    return read_architecture(PREFIX + name, {"num_labels": loaded.config.num_labels} | read_keywords(arguments)), model


def read_reference(source: Any, architecture: Architecture, unsaved_from: Unsaved | None = None) -> Reference:
    """Masks and tables that no checkpoint holds come from freshly built code, but never from a trained instance."""
    module = architecture.module
    kind: Literal["zeros", "builtin", "given"]
    if isinstance(source, str) and source == "builtin":
        kind, state, lacking = "builtin", builtin_reference(module), unsaved(module)
    elif isinstance(module, HubClassifier):  # it holds the published weights
        kind, state, lacking = "given", _over_own(source, module), []
    elif source is None:
        kind, state, lacking = "zeros", zero_reference(module), unsaved(module)
    else:
        given = read_checkpoint(source, module)
        kind, state = "given", zero_reference(module) | given
        lacking = [name for name in state if name not in given]
    origin = unsaved_from or ("built" if architecture.built else "zeros")
    if origin == "built":
        state |= {name: plain(tensor) for name, tensor in tensors(module).items() if name in lacking}
    return Reference(state, kind, origin if lacking else None)


def _over_own(source: Any, module: nn.Module) -> State:
    """The tensors of `source`, and the module's own where it has none."""
    if source is None:
        return own_state(module)
    read = read_fine_tuned(source, module) if isinstance(module, HubClassifier) else read_checkpoint(source, module)
    return own_state(module) | read


def own_state(module: nn.Module) -> State:
    return {name: plain(tensor) for name, tensor in tensors(module).items()}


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
