"""The arguments that name a call's inputs."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import torch

from adlcert.certificate.network import TaskType
from adlcert.errors import InputError, listed
from adlcert.inputs.code import describe
from adlcert.inputs.data.options import DataOptions
from adlcert.report.terminal import printable

T = TypeVar("T")
OTHER = ("other", "other_weights", "other_arguments", "other_classes", "other_preprocess")
NAMING_FILES = (
    "certificate",
    "model",
    "data",
    "weights",
    "reference",
    "unlabeled",
    "test",
    "preprocess",
    "predictions",
    *OTHER,
)
READING = ("model_arguments", "label", "classes", "drop", "group")


@dataclass(frozen=True)
class Sources:
    model: Any
    data: Any
    _: KW_ONLY
    weights: Any = None
    reference: Any = None
    unlabeled: Any = None
    test: Any = None
    device: str = "auto"
    distributed: bool = False
    model_arguments: dict[str, Any] | str | None = None
    label: Sequence[str] | str | None = None
    classes: Sequence[Any] | str | None = None
    preprocess: str | Callable[[Any], Any] | None = None
    drop: Sequence[Any] | str | None = None
    group: Any = None

    def data_options(self, task: TaskType) -> DataOptions:
        if task != "multilabel" and isinstance(self.label, list | tuple) and len(self.label) > 1:
            raise InputError("Several columns of labels need a metric for them: add --metrics hamming.")
        if task != "classification" and self.classes is not None:
            raise InputError(f"--classes is for classification, and these metrics are for {task}.")
        return DataOptions(self.label, self.classes, self.preprocess, self.drop, self.group, task)

    def files(self) -> list[object]:
        """Everything that may name a file which must not be written over."""
        return [getattr(self, name, None) for name in NAMING_FILES]


@dataclass(frozen=True, kw_only=True)
class Checked(Sources):
    """With those that only some kinds of claim need."""

    predictions: Any = None
    other: Any = None
    other_weights: Any = None
    other_arguments: dict[str, Any] | str | None = None
    other_classes: Sequence[Any] | str | None = None
    other_preprocess: str | Callable[[Any], Any] | None = None


def model_and_data(model: Any, data: Any) -> tuple[Any, Any]:
    """With a built-in network, the data may come first."""
    if data is None and (model is None or callable(model)):
        raise InputError("Give the examples, as `data`.")
    if data is not None and hasattr(model, "shape"):
        raise InputError("The first argument is the model. Give inputs and labels as one pair: `(x, y)`.")
    return (None, model) if data is None else (model, data)


def require_no_architecture(sources: Sources) -> None:
    options = "model", "model_arguments", "reference", "classes", "preprocess"
    if given := [f"--{name.replace('_', '-')}" for name in options if getattr(sources, name) is not None]:
        raise InputError(f"A built-in network takes no {listed(given)}. Those are for an architecture of your own.")


def device_named(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if name == "cpu" or (kind == "cuda" and (number or "0").isdigit() and int(number or 0) < torch.cuda.device_count()):
        return str(name)
    raise InputError(f"There is no device {name!r} here. Use auto, cpu, or cuda if this machine has a GPU.")


def on_best_device(name: str, attempt: Callable[[str], T]) -> T:
    """`attempt` runs a model on the device that it is given. Under "auto", one that fails on the GPU gets the CPU."""
    if (device := device_named(name)) == "cpu":
        return attempt(device)
    try:
        return attempt(device)
    except (RuntimeError, TypeError) as error:  # such as a `forward` that makes a CPU tensor, or calls `numpy()`
        cause = describe(error).splitlines()[0]
    result = attempt("cpu")  # which raises if the GPU was not to blame
    if name != "auto":
        raise InputError(f"The model fails on {device}, so use --device cpu. {cause}")
    print(f"Using the CPU, because the model fails on the GPU. {printable(cause)}", file=sys.stderr)
    return result
