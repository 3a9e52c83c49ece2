"""Which parts of the data are the inputs and which the labels, by their names or their order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import ONLY, DataRequest

Split = tuple[dict[str, Any], Any, dict[str, Any]]  # the inputs by keyword, the labels, and the rest by name

LABEL_NAMES = ("y", "label", "labels", "target", "targets", "class")
_INPUT_NAMES = ("x", "image", "images", "img", "input", "inputs", "features", "data", "pixel_values")


def choose_fields(named: Mapping[str, Any], request: DataRequest, source: str) -> Split:
    """By their names alone. The labels are None unless they are asked for."""
    names = list(named)
    label = find_label([name for name in names if name not in request.aside], request, source)
    if label is None and request.labelled:
        raise InputError(f"{source} has no labels under a usual name. It holds {listed(names)}; name one with --label.")
    others = [name for name in names if name != label and name not in request.aside]
    parameters = request.parameters
    keywords = [name for name in parameters if name in others] if parameters else sorted(others)
    usual = others if len(others) == 1 else [name for name in others if name.lower() in _INPUT_NAMES]
    if parameters and keywords and set(parameters[: request.required]) <= set(keywords):
        inputs = {ONLY: keywords[0]} if keywords == [parameters[0]] else {name: name for name in keywords}
    elif len(usual) == 1 and request.required <= 1:
        inputs = {ONLY: usual[0]}
    elif keywords and not parameters:
        inputs = {name: name for name in keywords}
    else:
        raise InputError(
            f"Cannot tell which of {listed(names) or 'nothing'} in {source} the model reads. "
            f"Name the inputs as its `forward` does: {listed(parameters) or 'x'}."
        )
    rest = {name: named[name] for name in names if name != label and name not in inputs.values()}
    labels = named[label] if request.labelled and label is not None else None
    return {keyword: named[name] for keyword, name in inputs.items()}, labels, rest


def find_label(names: Collection[str], request: DataRequest, source: str) -> str | None:
    if request.label in names:
        return request.label
    wanted = LABEL_NAMES if request.label is None else (request.label.strip().lower(),)
    found = [name for name in names if name.lower() in wanted]
    if len(found) > 1:
        raise InputError(f"Any of {listed(found)} in {source} could be the labels. Name one with --label.")
    if not found and request.label is not None and request.labelled:
        raise InputError(f"{source} has nothing called {request.label!r} (--label). It holds {listed(names)}.")
    return found[0] if found else None


def are_parts(data: Any, request: DataRequest) -> bool:
    """True for (inputs, labels); False for a list of examples."""
    if isinstance(data, tuple):
        return bool(data) and not all(isinstance(item, tuple) for item in data)
    return isinstance(data, list) and request.labelled and len(data) == 2 and not isinstance(data[1], tuple | Mapping)


def name_parts(parts: Sequence[Any], request: DataRequest) -> Split:
    """A tuple holds the inputs in the order of `forward`, and then the labels."""
    unlabeled = 1 if parts and isinstance(parts[0], Mapping) else max(1, request.required)
    inputs = parts[:-1] if request.labelled else parts[:unlabeled]
    labels = parts[-1] if request.labelled and parts else None
    if not inputs:
        raise InputError("The data has no labels. Give (inputs, labels).")
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        picked, _, unused = choose_fields(inputs[0], replace(request, label=None, labelled=False), "the data")
        return picked, labels, unused
    if len(inputs) == 1:
        return {ONLY: inputs[0]}, labels, {}
    if len(inputs) > len(request.parameters):
        raise InputError(
            f"The data has {len(parts)} parts, more than the model's inputs and a label. Give (inputs, labels)."
        )
    return dict(zip(request.parameters, inputs, strict=False)), labels, {}
