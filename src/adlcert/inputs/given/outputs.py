"""Whatever a model returns, as scores: labels, probabilities, logits or numbers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.choices import label_key
from adlcert.certificate.given import NEVER, OutputKind, Outputs
from adlcert.certificate.network import TaskType, as_scores
from adlcert.errors import InputError, listed
from adlcert.inputs.data import labels
from adlcert.inputs.data.examples import Array, as_array

_NAME_THEM = "If it numbers the classes, list the label of each number, in order, with --classes."


def as_output(returned: Any, count: int) -> Array:
    """A row for each input."""
    output = as_array(returned.toarray() if hasattr(returned, "toarray") else returned, "The model's answers")
    if output.shape[:1] != (count,) or output.ndim > 2:
        raise InputError(f"For {count:,} inputs the model's output has shape {output.shape}, not a row for each.")
    return output.reshape(count, -1)


def classes_for(known: Sequence[str], tried: Array, found: Array) -> tuple[str, ...]:
    """`known` are the model's own classes, or the user's names for them. `found` are the data's labels."""
    if not known:
        return (labels.choose_map(found, tried.shape[1]) if tried.shape[1] > 1 else labels.own_map(found)).classes
    unknown = list({label_key(name): name for name in labels.unknown_labels(found, known)}.values())
    if unknown and _is_numbering(known) and labels.classes_seen(found) == len(known):
        return labels.choose_map(found, len(known)).classes
    if unknown and labels.classes_seen(found) - len(unknown) < len(known):
        raise InputError(f"The labels {listed(unknown)} are not among the classes {listed(known)}. {_NAME_THEM}")
    return *known, *unknown


def outputs_of(
    tried: Array, scored: Array | None, task: TaskType, own: Sequence[str], named: Sequence[str], classes: Sequence[str]
) -> Outputs:
    """From some of its answers and scores. `own` are the model's classes, and `named` the user's labels for them."""
    if task != "classification":
        return Outputs(answers="numbers" if task == "regression" else _score_kind(tried, task))
    keys, own_keys = set(map(label_key, classes)), list(map(label_key, own))
    if own and not _is_numbering(own) and set(own_keys) <= set(map(label_key, named or own)):
        named = own  # a model that answers with names means them
    elif not named and (len(own) != len(classes) or keys == set(own_keys)):
        named = own
    named = list(named or classes)
    if tried.shape[1] > 1 or not _are_answers(tried, {*keys, *own_keys}, len(classes)):
        return Outputs(answers=_score_kind(tried, task), classes=named)
    answers, numbers = set(map(label_key, labels.distinct(tried, "prediction")[0])), labels.numbered(len(named))
    by_number = not answers <= keys and answers <= set(numbers)
    pairs = zip(own_keys or (numbers if by_number else ()), named, strict=False)
    renamed = {key: name for key, name in pairs if key != label_key(name)}
    if not answers & {*keys, *renamed}:
        raise InputError(f"The answers {listed(sorted(answers))} are none of {listed(classes)}. {_NAME_THEM}")
    scores = None if scored is None else _score_kind(scored, task)
    return Outputs(answers="labels", scores=scores, classes=named, renamed=renamed)


def outputs_in_words(outputs: Outputs, width: int) -> Iterator[str]:
    if outputs.renamed:
        yield f"The model's answers are read as {listed(f'{key} → {name}' for key, name in outputs.renamed.items())}."
    if (kind := outputs.scores or outputs.answers) in ("probabilities", "logits"):
        is_lone = width == 1 and kind == outputs.answers
        whose = f" of {outputs.classes[-1]!r}" if is_lone else f" of {listed(outputs.classes)}" * bool(outputs.classes)
        yield f"The model's scores are read as the {kind}{whose}."


def scores_of(output: Array, kind: OutputKind, outputs: Outputs, task: TaskType, classes: Sequence[str]) -> Tensor:
    if kind == "labels":
        names, rows = labels.distinct(output, "prediction")
        answers = torch.tensor(_places([outputs.renamed.get(label_key(name), name) for name in names], classes))[rows]
        return torch.zeros(len(output), len(classes) + 1, dtype=torch.float64).scatter_(1, answers[:, None], 1.0)
    widths = range(1 + (len(outputs.classes) > 2), len(outputs.classes) + 1) if outputs.classes else [len(classes)]
    if output.dtype.kind not in "biuf" or output.shape[1] not in widths:
        raise InputError(
            f"The model gives {output.shape[1]:,} values of type {output.dtype.name} for an example, which does not "
            f"fit {task} with {len(classes):,} classes or labels. For regression, add --metrics mae."
        )
    if kind == "probabilities" and _score_kind(output, task) != kind:
        raise InputError("Some of the model's outputs are probabilities, and others are not. Return logits.")
    scores = as_scores(torch.from_numpy(output.astype(np.float64)), task, kind == "probabilities")
    return in_order(scores, outputs.classes[: scores.shape[1]], classes) if outputs.classes else scores


def in_order(scores: Tensor, scored: Sequence[str], classes: Sequence[str]) -> Tensor:
    """A column for each class, and then those of the model's other answers."""
    if (columns := _places(scored, classes)) == list(range(len(classes))):
        return scores
    others = iter(range(len(classes), len(classes) + len(columns)))
    places = [column if column < len(classes) else next(others) for column in columns]
    ordered = scores.new_full((len(scores), max(len(classes), max(places) + 1)), NEVER)
    ordered[:, places] = scores
    return ordered


def _places(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    """One past the last, for a name that is no class."""
    places = {label_key(name): place for place, name in enumerate(classes)}
    return [places.get(label_key(name), len(classes)) for name in names]


def _are_answers(column: Array, known: set[str], classes: int) -> bool:
    """Whole numbers may be a risk score too, if there are many."""
    if column.dtype.kind not in "iuf":
        return True
    strange = [value for value in np.unique(column).tolist() if label_key(str(value)) not in known]
    return all(float(value).is_integer() for value in strange) and (classes > 2 or len(strange) <= 2)


def _score_kind(output: Array, task: TaskType) -> OutputKind:
    if output.dtype.kind not in "biuf":
        return "logits"  # and refused when they are read
    output = output[np.isfinite(output).all(1)].astype(float)
    add_up = task != "classification" or output.shape[1] == 1 or np.allclose(output.sum(1), 1, atol=0.02)
    return "probabilities" if add_up and ((output >= -1e-6) & (output <= 1 + 1e-6)).all() else "logits"


def _is_numbering(classes: Sequence[str]) -> bool:
    return tuple(map(label_key, classes)) == labels.numbered(len(classes))
