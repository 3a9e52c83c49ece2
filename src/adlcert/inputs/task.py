"""An architecture and its data, read together: the model decides the layout of the inputs and the number of classes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adlcert.certificate.network import Inputs, Network, raw_output
from adlcert.certificate.sample import BATCH, Sample
from adlcert.errors import InputError
from adlcert.inputs.code import named_object, random_states_kept, users_code
from adlcert.inputs.data import labels
from adlcert.inputs.data.examples import ONLY, SAME_SIZE, DataRequest, Examples
from adlcert.inputs.data.layout import Layouts, arrange, plain_layout
from adlcert.inputs.data.preprocess import preprocessed
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.models.architecture import Architecture, lazy_tensors
from adlcert.inputs.models.layouts import choose_layouts, made_up
from adlcert.inputs.models.published import Published
from adlcert.inputs.models.stand_in import Response, StandIn, shape_lazy_layers


@dataclass(frozen=True)
class DataOptions:
    label: str | None = None  # the column or key of the labels
    classes: Sequence[Any] | str | None = None  # the label of each output, in order; a string has commas between them
    preprocess: str | Callable[[Any], Any] | None = None  # a function, or `file.py:name`


def read_task(
    architecture: Architecture, data: Any, options: DataOptions, *, labelled: bool = True
) -> tuple[Network, Sample]:
    """The network is `architecture.module` itself, whose lazy layers have their shapes afterwards."""
    module = architecture.module
    request = replace(_request(module, options, labelled), features=architecture.features)
    examples, sample, response = _read_inputs(architecture, data, options, request)
    names = options.classes.split(",") if isinstance(options.classes, str) else options.classes
    if names is None:
        names = architecture.classes or examples.folders
    if (published := architecture.published) and not published.outputs_stated:
        _require_likely_head(published.name, response.classes, examples, names)
    if names is None and examples.labels is not None:
        label_map = labels.choose_map(examples.labels, response.classes)
    else:
        label_map = labels.named_map(labels.numbered(response.classes) if names is None else names, response.classes)
    sample = replace(sample, classes=label_map.classes)
    if examples.labels is not None:
        sample = replace(
            sample,
            labels=labels.class_numbers(examples.labels, label_map.classes, several=True),
            decisions=sample.decisions + label_map.decisions,
            assumptions=sample.assumptions + label_map.assumptions,
        )
    return Network(module, response.probabilities), sample


def read_more(
    architecture: Architecture, like: Sample, data: Any, options: DataOptions, *, labelled: bool = True
) -> Sample:
    """Test or unlabeled data, with the columns and the label map of `like`."""
    with random_states_kept():
        first = _by_key(like.take(torch.tensor([0])))
    request = replace(_request(architecture.module, options, labelled), held_out=True, features=like.features)
    if options.preprocess is None and ONLY in first:
        request = replace(request, width=first[ONLY].numel())
    elif options.preprocess is None:
        request = replace(request, parameters=tuple(first), required=len(first))
    examples, sample, response = _read_inputs(architecture, data, options, request)
    if response.classes != len(like.classes):
        raise InputError(f"On this data the model gives {response.classes} scores, not {len(like.classes)}.")
    sample = replace(sample, classes=like.classes, assumptions=like.assumptions)
    if examples.labels is None:
        return sample
    return replace(sample, labels=labels.class_numbers(examples.labels, like.classes, several=False))


def _require_likely_head(name: str, outputs: int, examples: Examples, names: Sequence[Any] | None) -> None:
    """The sample may not choose the number of outputs, so a head made for another task is refused, not replaced."""
    found = len(names) if names else outputs if examples.labels is None else labels.classes_seen(examples.labels)
    if found > outputs or 1 < found < outputs / 2:
        raise InputError(
            f"{name} has {outputs:,} outputs, and the data has {found:,} classes. State how many classes can occur: "
            f"--model-arguments '{{\"num_labels\": {found}}}'."
        )


def _request(module: nn.Module, options: DataOptions, labelled: bool) -> DataRequest:
    parameters = inspect.signature(module.forward).parameters.values()
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    return DataRequest(
        label=None if options.label is None else str(options.label),
        labelled=labelled,
        parameters=tuple(item.name for item in named),
        required=sum(item.default is item.empty for item in named),
    )


def _read_inputs(
    architecture: Architecture, data: Any, options: DataOptions, request: DataRequest
) -> tuple[Examples, Sample, Response]:
    """The sample has no labels yet."""
    module = architecture.module
    scale = not getattr(module, "takes_raw_bytes", False)
    assumptions: tuple[str, ...] = ()
    if published := architecture.published:
        assumptions = (f"The published model, {published.description}, was made without these examples.",)
        if options.preprocess is None:
            return _read_prepared(module, published, data, request, assumptions)
        if not published.takes_preprocess:
            raise InputError(f"{published.name} has its own tokenizer, so it takes no --preprocess.")
    with random_states_kept(), torch.inference_mode(False):
        examples = _not_empty(read_examples(data, request))
        if (function := options.preprocess) is not None:
            name = function.rpartition(":")[2] if isinstance(function, str) else _name_of(function)
            function = named_object(function) if isinstance(function, str) else function
            examples, scale = preprocessed(examples, function, scale=scale), False
            assumptions += (
                f"The preprocessing `{name}` was fixed beforehand: nothing in it was fitted to the sample.",
            )
        stand_in = StandIn(module)
        examples, layouts, response = _fit(stand_in, examples, scale)
        if lazy_tensors(module):
            with random_states_kept(seed=0):
                shape_lazy_layers(module, arrange(layouts, made_up(examples)))
        take = _taker(examples, layouts)
        _check_values(take, examples.count, stand_in)
    return examples, _sample(examples, layouts, take, assumptions), response


def _read_prepared(
    module: nn.Module, published: Published, data: Any, request: DataRequest, assumptions: tuple[str, ...]
) -> tuple[Examples, Sample, Response]:
    """A published model's own preprocessing leaves no layout to find."""
    with random_states_kept(), torch.no_grad():
        examples = _not_empty(published.read_data(data, request))
        layouts = {key: plain_layout(array, scale=False) for key, array in examples.fetch(np.array([0])).items()}
        take = _taker(examples, layouts)
        with users_code(f"Running {published.description}"):
            output = raw_output(module, take(torch.tensor([0])))
    return examples, _sample(examples, layouts, take, assumptions), Response(output, max(2, output.shape[1]), False)


def _not_empty(examples: Examples) -> Examples:
    if examples.count == 0:
        raise InputError("The data has no rows.")
    return examples


def _sample(
    examples: Examples, layouts: Layouts, take: Callable[[Tensor], Inputs], assumptions: tuple[str, ...]
) -> Sample:
    decisions = list(examples.decisions)
    if examples.left_out:
        decisions.append(f"Left out, as neither input nor label: {', '.join(map(repr, examples.left_out))}.")
    decisions += [layout.words(key) for key, layout in layouts.items()]
    stored = examples.stored
    return Sample(
        take=take,
        labels=torch.zeros(examples.count, dtype=torch.int64),
        classes=(),
        decisions=tuple(decisions),
        assumptions=assumptions,
        features=examples.features,
        stored=None if stored is None else lambda positions: [stored(position) for position in positions.tolist()],
        left_out={name: column for name, column in examples.left_out.items() if column is not None},
        other_part=examples.other_part,
    )


def _fit(stand_in: StandIn, examples: Examples, scale: bool) -> tuple[Examples, Layouts, Response]:
    try:
        return examples, *choose_layouts(stand_in, examples, scale=scale)
    except InputError as in_colour:
        if examples.in_grey is None:
            raise
        try:
            return _fit(stand_in, examples.in_grey, scale)
        except InputError:
            raise in_colour from None


def _taker(examples: Examples, layouts: Layouts) -> Callable[[Tensor], Inputs]:
    stored = {key: (array.dtype == np.uint8, array.shape[1:]) for key, array in examples.fetch(np.array([0])).items()}

    def take(positions: Tensor) -> Inputs:
        fields = examples.fetch(positions.numpy(force=True))
        if {key: (array.dtype == np.uint8, array.shape[1:]) for key, array in fields.items()} != stored:
            raise InputError(f"The examples differ in shape or in type. {SAME_SIZE}")
        return arrange(layouts, fields)

    return take


def _check_values(take: Callable[[Tensor], Inputs], count: int, stand_in: StandIn) -> None:
    """One pass, so that a bad example is found now and not during the search."""
    extremes: dict[tuple[str, int], tuple[int, int]] = {}
    for positions in torch.arange(count).split(BATCH):
        for key, batch in _by_key(take(positions)).items():
            rows = batch.reshape(len(positions), -1)
            if batch.is_floating_point() and not batch.sum().isfinite() and not (fine := rows.isfinite().all(1)).all():
                raise InputError(
                    f"Example {int(positions[~fine][0])} holds NaN or infinity. "
                    "Fill it in by a fixed rule, with --preprocess for example."
                )
            for sign in (1, -1) if batch.dtype == torch.int64 else ():
                value, row = (sign * rows).amax(1).max(0)
                found = (int(value), int(positions[row]))
                extremes[key, sign] = max(found, extremes.get((key, sign), found))
    for (key, sign), (extreme, position) in extremes.items():
        with users_code(f"Running the model on example {position}, whose {key or 'input'} holds {sign * extreme},"):
            stand_in.run(take(torch.tensor([position, position])))


def _by_key(inputs: Inputs) -> dict[str, Tensor]:
    return inputs if isinstance(inputs, dict) else {ONLY: inputs}


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
