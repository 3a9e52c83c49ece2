"""Reading the models that `holdout` and `extend` take as they are."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

from adlcert.api.recording import Read, recorded_reading
from adlcert.api.sources import Checked, Sources, device_named, on_best_device
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Terms
from adlcert.certificate.given import Given
from adlcert.certificate.network import Network, TaskType
from adlcert.errors import InputError
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.samples import layout_of
from adlcert.inputs.given.reading import Named, read_given_predictions
from adlcert.inputs.given.rows import Like


def read_held_out(
    sources: Sources, terms: Terms, task: TaskType, predictions: Any = None, positive: Any = None
) -> Read:
    if (sources.model is None) == (predictions is None):
        raise InputError("Give either the model, with --model, or its predictions, with --predictions.")
    options, device = sources.data_options(task), device_named(sources.device)
    named, on_unlabeled = Named(sources.model, sources.weights, sources.model_arguments), None
    if predictions is None:
        given = _given_on_best_device(sources.device, partial(named.read, sources.data, options))
        device = str(given.network.device) if given.network else device
    else:
        given = read_given_predictions(predictions, sources.data, options, positive)
    sample, sources = given.sample, replace(sources, label=sources.label or given.label)
    options = sources.data_options(task)
    if sources.unlabeled is not None and predictions is None:
        like = Like(sample.classes, sample.features, given.outputs, layout_of(sample)[0] if given.network else ())
        on_unlabeled = named.read(sources.unlabeled, options, device, like)
    evidence = Evidence(
        architecture=Network(nn.Identity(), task=task),
        reference={},
        sample=sample,
        terms=terms,
        given=given,
        given_on_unlabeled=on_unlabeled,
        unlabeled=on_unlabeled.sample if on_unlabeled else None,
        device=device,
    )
    recorded = recorded_reading(sources, evidence, options.request(True).drop)
    return Read(evidence, None, recorded.model_copy(update={"classes": list(sample.classes), "outputs": None}))


def with_other(read: Read, sources: Checked) -> Read:
    """The other model gets the unlabeled inputs in its own way."""
    evidence, recorded = read.evidence, read.options
    assert evidence.unlabeled is not None
    preprocess = sources.other_preprocess or sources.preprocess
    options = DataOptions(recorded.label, sources.other_classes, preprocess, task=evidence.sample.task)
    named = Named(sources.other, sources.other_weights, sources.other_arguments)
    like = Like(evidence.sample.classes, evidence.sample.features, inputs=recorded.layout or ())
    read_on = partial(named.read, sources.unlabeled, options, like=like)
    other = _given_on_best_device(sources.device, read_on)
    if len(other.sample) != len(evidence.unlabeled):
        raise InputError(
            f"The two models read {len(evidence.unlabeled):,} and {len(other.sample):,} unlabeled inputs from the "
            "same data. Delete its empty rows and titles."
        )
    outputs = other.outputs.model_copy(update={"arguments": bool(sources.other_arguments)})
    return read._replace(evidence=replace(evidence, other=replace(other, outputs=outputs)))


def _given_on_best_device(name: str, read_on: Callable[[str], Given]) -> Given:
    def attempt(device: str) -> Given:
        if (given := read_on(device)).network is not None and device != "cpu":
            given.answers(torch.arange(min(2, len(given.sample))))
        return given

    return on_best_device(name, attempt)
