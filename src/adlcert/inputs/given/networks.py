"""A torch module or an `hf:` model, with the weights that it has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from adlcert.certificate.choices import label_key
from adlcert.certificate.given import Given, Outputs
from adlcert.errors import InputError
from adlcert.inputs.data.labels import choose_map, numbered, spelled_like
from adlcert.inputs.data.options import DataOptions, items_of
from adlcert.inputs.data.targets import without_labels
from adlcert.inputs.given.outputs import in_order
from adlcert.inputs.given.rows import Like
from adlcert.inputs.hub.checkpoints import loaded_classifier
from adlcert.inputs.hub.classifiers import HubClassifier
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.model import read_model, read_weights
from adlcert.inputs.models.architecture import own_state, read_keywords
from adlcert.inputs.task import read_inputs, read_task


def read_network_as_given(
    source: Any,
    weights: Any,
    arguments: Any,
    data: Any,
    options: DataOptions,
    device: str,
    like: Like | None,
) -> Given:
    loaded = weights is not None
    if (inner := loaded_classifier(source)) is not None and Path(inner.name_or_path).is_dir():
        arguments = {"num_labels": inner.config.num_labels} | read_keywords(arguments)
        source, weights = PREFIX + inner.name_or_path, source if weights is None else weights
    model = read_model(source, arguments)
    hub = model.module
    usual = [name for _, name in sorted(hub.trunk.config.id2label.items())] if isinstance(hub, HubClassifier) else []
    if like is None:
        network, sample, _ = read_task(model, data, options, usual_classes=usual)
    else:
        model = replace(model, features=model.features or tuple(like.columns or ()) or None)
        network, sample, _ = read_inputs(model, data, options, None, like.inputs)
        sample = without_labels(sample, like.classes, options.task)
    if (state := read_weights(model, weights)) is None:
        if isinstance(hub, HubClassifier) and hub.publication.unpublished:
            raise InputError(f"{source} has no trained classifier. Name your fine-tuned folder, or give --weights.")
        said = "No weights were given, so the model is counted as its code builds it."
        sample = sample if model.published else replace(sample, decisions=(*sample.decisions, said))
    # An instance is what the user runs, unless other weights were given for it.
    origin = replace(model.origin, users_model=lambda: None) if loaded else model.origin
    given = Given.of(network.with_weights(state or own_state(model.module), device), sample)
    given = replace(given, origin=origin if state or not origin.deploy else replace(origin, deploy=None), loaded=loaded)
    outputs = Outputs(preprocess=options.preprocess is not None)
    if like is None or options.task != "classification":
        return replace(given, outputs=outputs)
    classes, plain = like.classes, given.answers
    width = plain(given.probed()[:2]).shape[1]
    own: Sequence[str] | None = (like.outputs and like.outputs.classes) or items_of(options.classes)
    own = own or spelled_like(usual, np.array(classes))
    own = own or (classes if width == len(classes) and set(map(label_key, classes)) != set(numbered(width)) else None)
    own = list(own or choose_map(np.array(classes), width).classes)
    if len(own) != width:
        raise InputError(f"The model tells {width} classes apart, but {len(own)} are named for it.")

    def scores(rows: Tensor) -> Tensor:
        return in_order(plain(rows), own, classes)

    return replace(given, answers=scores, scores=scores, outputs=outputs.model_copy(update={"classes": own}))
