"""An architecture and its data, read together: the model decides the layout of the inputs and the number of classes."""

import inspect
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn

from adlcert.certificate.network import Network, raw_output
from adlcert.certificate.sample import BATCH, Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.code import named_object, random_states_kept, users_code
from adlcert.inputs.data import labels
from adlcert.inputs.data.cache import cached
from adlcert.inputs.data.examples import ONLY, DataRequest, Examples
from adlcert.inputs.data.layout import Layouts, arrange, by_key, plain_layouts
from adlcert.inputs.data.options import DataOptions, items_of
from adlcert.inputs.data.preprocess import preprocessed, require_unfitted
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.data.samples import require_finite, sample_of
from adlcert.inputs.data.targets import with_groups, with_targets, without_labels
from adlcert.inputs.models.architecture import Model, lazy_tensors
from adlcert.inputs.models.layouts import choose_layouts, made_up
from adlcert.inputs.models.stand_in import Response, StandIn, shape_lazy_layers


class Task(NamedTuple):
    network: Network
    sample: Sample
    examples: Examples  # as they are stored


def read_task(
    architecture: Model, data: Any, options: DataOptions, *, labelled: bool = True, usual_classes: Sequence[str] = ()
) -> Task:
    """The network is `architecture.module` itself, whose lazy layers have their shapes afterwards."""
    request = replace(_request(architecture.module, options, labelled), features=architecture.features)
    examples, sample, response = _read_inputs(architecture, data, options, request)
    if options.task == "classification" or examples.labels is None:
        sample = _in_classes(architecture, examples, sample, response, options, usual_classes)
    else:
        sample = with_targets(sample, examples.labels, examples.left_out, options)
        _require_outputs(architecture, response, len(sample.classes))
    return Task(_network(architecture, response, options), with_groups(sample, examples.left_out, options), examples)


def _in_classes(
    architecture: Model,
    examples: Examples,
    sample: Sample,
    response: Response,
    options: DataOptions,
    usual: Sequence[str],
) -> Sample:
    names: Sequence[str] | None = items_of(options.classes) or architecture.classes
    if names is None and usual and examples.labels is not None:
        names = labels.spelled_like(usual, examples.labels)
    names = names or examples.folders
    if (published := architecture.published) and not published.outputs_stated:
        _require_fitting_outputs(published.name, response.classes, examples, names)
    if response.others and examples.labels is not None:
        _require_scores_first(response, labels.classes_seen(examples.labels))
    if names is None and examples.labels is not None:
        label_map = labels.choose_map(examples.labels, response.classes, options.format)
    else:
        label_map = labels.named_map(labels.numbered(response.classes) if names is None else names, response.classes)
    if examples.labels is None:
        return replace(sample, classes=label_map.classes)
    return replace(
        sample,
        classes=label_map.classes,
        labels=labels.class_numbers(examples.labels, label_map.classes, several=True),
        decisions=sample.decisions + label_map.decisions,
        assumptions=sample.assumptions + label_map.assumptions,
    )


def read_more(architecture: Model, like: Sample, data: Any, options: DataOptions, *, labelled: bool = True) -> Sample:
    """Test or unlabeled data, with the columns and the label map of `like`."""
    with random_states_kept():
        first = by_key(like.take(torch.tensor([0])))
    request = replace(_request(architecture.module, options, labelled), held_out=True, features=like.features)
    if options.preprocess is None and ONLY in first:
        request = replace(request, width=first[ONLY].numel())
    elif options.preprocess is None:
        request = replace(request, parameters=tuple(first), required=len(first))
    examples, sample, response = _read_inputs(architecture, data, options, request)
    if like.task == "classification" and response.classes != len(like.classes):
        raise InputError(f"On this data the model gives {response.classes} scores, not {len(like.classes)}.")
    return labelled_like(replace(sample, assumptions=like.assumptions), examples, like, options)


def labelled_like(sample: Sample, examples: Examples, like: Sample, options: DataOptions) -> Sample:
    if examples.labels is None:
        return without_labels(sample, like.classes, like.task)
    if options.group is not None and options.group_name is None:
        raise InputError(
            "The test data needs its groups too. Put the groups of both in a column or key, and name that."
        )
    if like.task == "classification":
        numbers = labels.class_numbers(examples.labels, like.classes, several=False)
        sample = replace(sample, classes=like.classes, labels=numbers)
    elif (sample := with_targets(sample, examples.labels, examples.left_out, options)).classes != like.classes:
        raise InputError(f"The test data has {len(sample.classes)} labels an example, not {len(like.classes)}.")
    return with_groups(sample, examples.left_out, options)


def read_inputs(
    architecture: Model, data: Any, options: DataOptions, width: int | None, names: Collection[str] = ()
) -> Task:
    """Inputs to predict on. `width` counts the numbers in one, which tells whether a bare table has labels too.

    `names` are those of the counted examples' inputs. Without an optional one, the model would be another function.
    """
    request = replace(_request(architecture.module, options, False), features=architecture.features, width=width)
    is_prepared = architecture.published or options.preprocess is not None  # which makes inputs of its own
    wanted = () if is_prepared else tuple(name for name in request.parameters if name in names)
    if not is_prepared and min(len(names), len(request.parameters)) > max(1, len(wanted), request.required):
        raise InputError(f"The certified examples have the inputs {listed(list(names))}. Name this model's alike.")
    if len(names) == len(wanted) > max(1, request.required):
        request = replace(request, parameters=wanted, required=len(wanted))
    examples, sample, response = _read_inputs(
        architecture, data, options, replace(request, held_out=True, every_row=True)
    )
    if wanted[1:] and not set(wanted) <= by_key(sample.take(torch.arange(1))).keys():
        raise InputError(f"The certified examples have the inputs {listed(wanted)}. Give them all, in a dict.")
    return Task(_network(architecture, response, options), sample, examples)


def _network(architecture: Model, response: Response, options: DataOptions) -> Network:
    return Network(architecture.module, response.probabilities and options.task != "regression", task=options.task)


def _require_outputs(architecture: Model, response: Response, wanted: int) -> None:
    if architecture.classes:
        raise InputError("This model is a classifier. For another task, certify a model of that kind with `holdout`.")
    if (found := response.output[0].numel()) != wanted:
        fix = f"""--model-arguments '{{"num_labels": {wanted}}}'""" if architecture.published else "its last layer"
        raise InputError(f"The model has {found:,} outputs, and each example has {wanted:,} to predict. Check {fix}.")


def _require_fitting_outputs(name: str, outputs: int, examples: Examples, names: Sequence[Any] | None) -> None:
    """The sample may not choose the number of outputs, so a head made for another task is refused, not replaced."""
    found = len(names) if names else outputs if examples.labels is None else labels.classes_seen(examples.labels)
    if found > outputs or 1 < found < outputs / 2:
        raise InputError(
            f"{name} has {outputs:,} outputs, and the data has {found:,} classes. State how many classes can occur: "
            f"--model-arguments '{{\"num_labels\": {found}}}'."
        )


def _require_scores_first(response: Response, classes: int) -> None:
    """A later item of a tuple may be the scores if it fits the classes better, or as well and is a further layer's."""
    for width, further in response.others:
        if classes <= width <= response.classes and (further or width < response.classes):
            raise InputError(
                f"The model returns several tensors that could be the scores of {classes:,} classes, as in "
                "`(features, logits)`. Return the scores alone, or a dict that has them as `logits`."
            )


def _request(module: nn.Module, options: DataOptions, labelled: bool) -> DataRequest:
    parameters = inspect.signature(module.forward).parameters.values()
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    return replace(
        options.request(labelled),
        parameters=tuple(item.name for item in named),
        required=sum(item.default is item.empty for item in named),
    )


def _read_inputs(
    architecture: Model, data: Any, options: DataOptions, request: DataRequest
) -> tuple[Examples, Sample, Response]:
    """The sample has no labels yet."""
    module, published, function = architecture.module, architecture.published, options.preprocess
    assumed = [f"The published model, {published.description}, was made without these examples."] if published else []
    with random_states_kept(), torch.inference_mode(False):
        if published and function is None:  # its own preprocessing leaves no layout to find
            examples = published.read_data(data, request)
            sample = sample_of(examples, plain_layouts(examples.one(0), scale=False), assumed, request.aside)
            with users_code(f"Running {published.description}"), torch.no_grad():
                output = raw_output(module, sample.take(torch.tensor([0])))
            return examples, sample, Response(output, max(2, output.shape[1]), probabilities=False)
        if published and not published.takes_preprocess:
            raise InputError(f"{published.name} has its own tokenizer, so it takes no --preprocess.")
        examples = read_examples(data, replace(request, size=architecture.picture))
        scale = not getattr(module, "takes_raw_bytes", False)
        if function is not None:
            name = function.rpartition(":")[2] if isinstance(function, str) else _name_of(function)
            assumed.append(f"The preprocessing `{name}` was fixed beforehand: nothing in it was fitted to the sample.")
            if not isinstance(function, str) and not request.held_out:
                require_unfitted(examples, function, scale=scale)
            function = named_object(function) if isinstance(function, str) else function
            examples, scale = preprocessed(examples, function, scale=scale), False
        stand_in = StandIn(module)
        examples, layouts, response = _in_colour_or_grey(stand_in, examples, scale)
        if lazy_tensors(module):
            with random_states_kept(seed=0):
                shape_lazy_layers(module, arrange(layouts, made_up(examples)))
        sample = sample_of(examples, layouts, assumed, request.aside)
        if isinstance(data, str | os.PathLike) and function is None:  # no code of the user's, so nothing random to hide
            sample = cached(sample)
        _check_values(sample, stand_in)
    return examples, sample, response


def _in_colour_or_grey(stand_in: StandIn, examples: Examples, scale: bool) -> tuple[Examples, Layouts, Response]:
    try:
        return examples, *choose_layouts(stand_in, examples, scale=scale)
    except InputError as in_colour:
        if examples.in_grey is None:
            raise
        try:
            return _in_colour_or_grey(stand_in, examples.in_grey, scale)
        except InputError:
            raise in_colour from None


def _check_values(sample: Sample, stand_in: StandIn) -> None:
    """One pass, so that a bad example is found now and not during the search."""
    extremes: dict[tuple[str, int], tuple[int, int]] = {}
    for positions in torch.arange(len(sample)).split(BATCH):
        for key, batch in by_key(sample.take(positions)).items():
            rows = batch.reshape(len(positions), -1)
            require_finite(batch, positions)
            for sign in (1, -1) if batch.dtype == torch.int64 else ():
                value, row = (sign * rows).amax(1).max(0)
                found = (int(value), int(positions[row]))
                extremes[key, sign] = max(found, extremes.get((key, sign), found))
    for (key, sign), (extreme, position) in extremes.items():
        with users_code(f"Running the model on example {position}, whose {key or 'input'} holds {sign * extreme},"):
            stand_in.run(sample.take(torch.tensor([position, position])))


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
