"""Every form of a given model, sent to its reader and joined with its data."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adlcert.certificate import fingerprints
from adlcert.certificate.choices import label_key
from adlcert.certificate.given import PROBED, Given, OutputKind
from adlcert.certificate.mistakes import plain_losses
from adlcert.certificate.network import raw_output
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.code import named_object, random_states_kept, users_code
from adlcert.inputs.data.examples import Array, as_array
from adlcert.inputs.data.labels import class_numbers, own_map
from adlcert.inputs.data.layout import plain_layout
from adlcert.inputs.data.options import DataOptions, items_of
from adlcert.inputs.data.targets import with_groups, with_targets, without_labels
from adlcert.inputs.files import existing_file
from adlcert.inputs.given.networks import read_network_as_given
from adlcert.inputs.given.objects import Opened, Run, open_object
from adlcert.inputs.given.onnx_graphs import open_onnx
from adlcert.inputs.given.outputs import classes_for, outputs_in_words, outputs_of, scores_of
from adlcert.inputs.given.predictions import read_predictions
from adlcert.inputs.given.rows import Like, Rows, Wanted, only_labels, read_rows
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.models.architecture import read_keywords

PICKLES = (".pkl", ".pickle", ".joblib", ".sav")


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
        wanted = opened.wanted._replace(order=like.columns) if like else opened.wanted
        return _joined(opened, read_rows(data, options, wanted, labelled=like is None), options, like)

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
        rows = read_rows(data, options, Wanted(runs=False), labelled=True)
    assert rows.labels is not None
    values, scores, classes, decisions, ids = read_predictions(predictions, rows, options)
    if (
        positive is not None
        and not (options.classes or classes)
        and (values if scores is None else scores).shape[1] == 1
    ):
        # A lone score is the positive class's.
        ordered = sorted(own_map(rows.labels).classes, key=lambda name: label_key(name) == label_key(str(positive)))
        options = replace(options, classes=ordered)
    runs = values.__getitem__, None if scores is None else scores.__getitem__
    guarded = {name: column for name, column in ids.items() if name != options.group_name} | dict(rows.sample.left_out)
    sample = replace(rows.sample, decisions=(*rows.sample.decisions, *decisions), left_out=guarded)
    rows = rows._replace(sample=sample, left_out={**ids, **rows.left_out})
    given = _joined(Opened("predictions", Wanted(), lambda _: runs, classes), rows, options, None)
    words = [given.sample.identities, *given.sample.label_words.T]
    for run in filter(None, dict.fromkeys([given.answers, given.scores])):
        words += list(run(torch.arange(len(values))).float().add(0).view(torch.int32).numpy().T)
    return replace(given, digest=fingerprints.of_rows(words))


def _joined(opened: Opened, rows: Rows, options: DataOptions, like: Like | None) -> Given:
    (answers, scores), sample, task = opened.bind(rows), rows.sample, options.task
    count = len(sample) if opened.form == "predictions" else min(PROBED, len(sample))
    tried, named = (
        answers(some := np.linspace(0, len(sample) - 1, count).round().astype(int)),
        items_of(options.classes),
    )
    if like is not None:
        sample = without_labels(sample, like.classes, task)
    else:
        sample = with_groups(_labelled(sample, rows, options, named or opened.classes, tried), rows.left_out, options)
    scored = scores(some) if scores and task == "classification" else None
    if opened.form == "predictions" and opened.classes:  # its columns have names of their own
        named = list(opened.classes)
    outputs = (like and like.outputs) or outputs_of(tried, scored, task, opened.classes, named, sample.classes)

    def reading(run: Run, kind: OutputKind) -> Callable[[Tensor], Tensor]:
        return lambda positions: scores_of(run(positions.numpy()), kind, outputs, task, sample.classes)

    first = reading(answers, outputs.answers)
    second = (
        first if outputs.answers != "labels" else reading(scores, outputs.scores) if scores and outputs.scores else None
    )
    if rows.label_is_guessed and count >= 30:
        _require_other_labels(
            scores_of(tried, outputs.answers, outputs, task, sample.classes), sample, some, rows.label
        )
    sample = replace(sample, decisions=(*sample.decisions, *outputs_in_words(outputs, tried.shape[1])))
    batch = min(rows.batch, max(1, 2**22 // (len(sample.classes) + 1)))
    outputs = outputs.model_copy(update={"preprocess": options.preprocess is not None})
    return Given(opened.form, sample, first, second, opened.digest, batch, outputs=outputs, label=rows.label)


def _labelled(sample: Sample, rows: Rows, options: DataOptions, known: Sequence[str], tried: Array) -> Sample:
    assert rows.labels is not None
    if options.task != "classification":
        return with_targets(sample, rows.labels, rows.left_out, options)
    classes = classes_for(known, tried, rows.labels)
    assumed = (*sample.assumptions, f"These are all the classes that can occur: {listed(classes, 20)}.")
    numbers = class_numbers(rows.labels, classes, several=True)
    return replace(sample, labels=numbers, classes=classes, assumptions=assumed)


def _require_other_labels(scores: Tensor, sample: Sample, rows: Array, column: str | None) -> None:
    """A table's last column often holds stored predictions."""
    losses = plain_losses(scores, sample.labels[rows], sample.task)
    if losses.max() <= 1e-3 * sample.guessing_error:
        raise InputError(
            f"The last column, {column!r}, equals the model's answers, so it may hold predictions. Name the labels "
            "with --label."
        )


@dataclass(frozen=True)
class _Scripted:
    """TorchScript cannot be copied, so it is run as it is."""

    module: nn.Module

    def predict(self, inputs: Any) -> Tensor:
        values = np.asarray(inputs)
        with torch.no_grad():
            return raw_output(self.module.eval(), plain_layout(values, scale=True).apply(values))
