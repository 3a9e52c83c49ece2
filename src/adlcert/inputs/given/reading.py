"""Every form of a given model, sent to its reader and joined with its data."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from adlcert.certificate import fingerprints
from adlcert.certificate.choices import label_key
from adlcert.certificate.given import PROBED, Given
from adlcert.certificate.network import raw_output
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.code import named_object, random_states_kept, users_code
from adlcert.inputs.data.examples import Array, as_array
from adlcert.inputs.data.labels import class_numbers, numbered, own_map
from adlcert.inputs.data.layout import plain_layout
from adlcert.inputs.data.options import DataOptions, items_of
from adlcert.inputs.data.targets import with_groups, with_targets, without_labels
from adlcert.inputs.files import existing_file
from adlcert.inputs.given.networks import read_network_as_given
from adlcert.inputs.given.objects import Opened, Run, open_object
from adlcert.inputs.given.onnx_graphs import open_onnx
from adlcert.inputs.given.outputs import Reading, classes_for, is_numbering, reading_of, reading_of_scores
from adlcert.inputs.given.predictions import ANSWERS, read_predictions
from adlcert.inputs.given.rows import Rows, Wanted, only_labels, read_rows
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.models.architecture import read_keywords

PICKLES = (".pkl", ".pickle", ".joblib", ".sav")


class Like(NamedTuple):
    """Of the claim that a model is run for, on data without labels."""

    classes: tuple[str, ...]
    columns: Sequence[str] | None


@dataclass(frozen=True)
class Named:
    """A model as the user names it."""

    model: Any
    weights: Any = None
    arguments: dict[str, Any] | str | None = None

    def read(self, data: Any, options: DataOptions, device: str, like: Like | None = None) -> Given:
        options = replace(options, held_out=True)
        if not isinstance(opened := self._open(), Opened):
            return read_network_as_given(opened, self.weights, self.arguments, data, options, device, like)
        if self.weights is not None:
            raise InputError("Weights are for a torch module or an hf: model. This model brings its own.")
        return _joined(opened, read_rows(data, options, opened.wanted, labelled=like is None), options, like)

    def _open(self) -> Any:
        """Or else what names a torch module."""
        model = os.fspath(self.model) if isinstance(self.model, os.PathLike) else self.model
        if isinstance(model, str):
            if model.startswith(PREFIX) or Path(model).expanduser().joinpath("config.json").is_file():
                return PREFIX + model.removeprefix(PREFIX)
            if model.lower().endswith(".onnx"):
                return open_onnx(existing_file(model))
            if model.lower().endswith(PICKLES):
                raise InputError(
                    f"{model} is a pickle, which can run any code, so adlcert never loads one. If you trust it, load "
                    "it in a Python file of your own, with `def model(): return joblib.load(…)`. Name file.py:model."
                )
        with random_states_kept(seed=0):
            found = named_object(model) if isinstance(model, str) else model
            if isinstance(found, type) or (
                callable(found) and not isinstance(found, nn.Module) and not hasattr(found, "predict")
            ):
                with users_code("Building the model"):
                    found = found(**read_keywords(self.arguments))
        if isinstance(found, torch.jit.ScriptModule):
            return open_object(_Scripted(found))
        if isinstance(found, nn.Module):
            return model
        if not hasattr(found, "predict"):
            raise InputError(f"A {type(found).__name__} is no model: it is not a torch module, and has no `predict`.")
        return open_object(found)


def read_given_predictions(predictions: Any, data: Any, options: DataOptions, positive: Any) -> Given:
    is_labels = isinstance(data, np.ndarray | Tensor | list) or (hasattr(data, "iloc") and data.ndim == 1)
    if is_labels and not (isinstance(data, list) and (len(data) == 2 or isinstance(data[0], tuple))):
        rows = only_labels(as_array(data, "The labels"))
    else:
        rows = read_rows(data, options, Wanted(ignored=ANSWERS), labelled=True)
    assert rows.labels is not None
    outputs = options.label_names if rows.labels.ndim == 1 else numbered(rows.labels.shape[1])
    values, names = read_predictions(predictions, rows.labels, outputs if options.task == "multilabel" else ())
    if positive is not None and not options.classes and values.shape[1] == 1:  # a lone score is the positive class's
        classes = sorted(own_map(rows.labels).classes, key=lambda name: label_key(name) == label_key(str(positive)))
        options = replace(options, classes=classes)
    opened = Opened("predictions", Wanted(), lambda _: (values.__getitem__, None), names)
    given = _joined(opened, rows, options, None)
    scores = given.answers(torch.arange(len(values))).float().add(0).view(torch.int32).numpy()
    return replace(
        given, digest=fingerprints.of_rows([given.sample.identities, *given.sample.label_words.T, *scores.T])
    )


def _joined(opened: Opened, rows: Rows, options: DataOptions, like: Like | None) -> Given:
    (answers, scores), sample, task = opened.bind(rows), rows.sample, options.task
    some = np.arange(len(sample))
    if opened.form != "predictions":
        some = np.unique(np.linspace(0, len(sample) - 1, PROBED).astype(int))
    tried, names = answers(some), items_of(options.classes) or opened.classes
    if like is not None:
        sample = without_labels(sample, like.classes, task)
    else:
        sample = with_groups(_labelled(sample, rows, options, names, tried), rows.left_out, options)
    if opened.form == "predictions" and opened.classes and options.classes:  # its columns have names of their own
        names = opened.classes
    keys = {label_key(name): place for place, name in enumerate(sample.classes)}
    if is_numbering(names) and len(names) == len(keys) and keys.keys() != set(map(label_key, names)):
        names = ()  # the labels were numbered in sorted order to train it
    is_classes = task == "classification"
    own, names = (opened.classes, names or sample.classes) if is_classes else ((), sample.classes)
    first = reading_of(tried, task, own, sample.classes, names)
    second: Reading | None = first if first.has_scores else None
    if scores is not None and is_classes and not first.has_scores:
        columns = [keys.get(label_key(name), len(keys)) for name in names]
        second = reading_of_scores(scores(some), task, columns, len(keys))
    sample = replace(sample, decisions=(*sample.decisions, *filter(None, [first.decision])))
    counted = _run(answers, first)
    scored = counted if second is first else second and scores and _run(scores, second)
    batch = min(rows.batch, max(1, 2**22 // (len(sample.classes) + 1)))
    return Given(opened.form, sample, counted, scored or None, opened.digest, batch)


def _labelled(sample: Sample, rows: Rows, options: DataOptions, names: Sequence[str], tried: Array) -> Sample:
    assert rows.labels is not None
    if options.task != "classification":
        return with_targets(sample, rows.labels, rows.left_out, options)
    classes = classes_for(names or None, tried, rows.labels)
    assumed = (*sample.assumptions, f"These are all the classes that can occur: {listed(classes, 20)}.")
    return replace(
        sample, labels=class_numbers(rows.labels, classes, several=True), classes=classes, assumptions=assumed
    )


def _run(run: Run, reading: Reading) -> Callable[[Tensor], Tensor]:
    return lambda rows: reading.scores(run(rows.numpy()))


@dataclass(frozen=True)
class _Scripted:
    """TorchScript cannot be copied, so it is run as it is."""

    module: nn.Module

    def predict(self, inputs: Any) -> Tensor:
        values = np.asarray(inputs)
        with torch.no_grad():
            return raw_output(self.module.eval(), plain_layout(values, scale=True).apply(values))
