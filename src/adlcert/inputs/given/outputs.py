"""Whatever a model returns, as scores: labels, probabilities, logits or numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.choices import label_key
from adlcert.certificate.given import NEVER
from adlcert.certificate.network import TaskType, as_scores
from adlcert.errors import InputError, listed
from adlcert.inputs.data import labels
from adlcert.inputs.data.examples import Array, as_array

_NAME_THEM = "If it numbers the classes, list the label of each number, in order, with --classes."


class Reading(NamedTuple):
    scores: Callable[[Array], Tensor]
    has_scores: bool  # and not only answers
    decision: str


def as_output(returned: Any, count: int) -> Array:
    """A row for each input."""
    output = as_array(returned.toarray() if hasattr(returned, "toarray") else returned, "The model's answers")
    if output.shape[:1] != (count,) or output.ndim > 2:
        raise InputError(f"For {count:,} inputs the model's output has shape {output.shape}, not a row for each.")
    return output.reshape(count, -1)


def is_numbering(classes: Sequence[str]) -> bool:
    return tuple(map(label_key, classes)) == labels.numbered(len(classes))


def classes_for(known: Sequence[str] | None, tried: Array, found: Array) -> tuple[str, ...]:
    """`known` are the model's own classes, or the user's names for them. `found` are the data's labels."""
    if known is None:
        is_scores = tried.shape[1] > 1
        return (labels.choose_map(found, tried.shape[1]) if is_scores else labels.own_map(found)).classes
    unknown = list({label_key(name): name for name in labels.unknown_labels(found, known)}.values())
    if unknown and is_numbering(known) and labels.classes_seen(found) == len(known):
        return labels.choose_map(found, len(known)).classes
    if unknown and labels.classes_seen(found) - len(unknown) < len(known):
        raise InputError(
            f"The labels {listed(unknown)} are not among the model's classes {listed(known)}. {_NAME_THEM}"
        )
    return *known, *unknown


def reading_of(
    tried: Array, task: TaskType, own: Sequence[str], classes: Sequence[str], names: Sequence[str]
) -> Reading:
    """`tried` is some of the output. `own` are the model's classes, and `names` what the data calls them."""
    places = {label_key(name): place for place, name in enumerate(classes)}
    columns = [places.get(label_key(name), len(classes)) for name in names]
    if task == "classification" and tried.shape[1] == 1:
        answers = set(map(label_key, labels.distinct(tried, "prediction")[0]))
        if tried.dtype.kind != "f" or answers <= {*places, *map(label_key, own)} or (tried == tried.round()).all():
            by_name = not own and 2 * len(answers & places.keys()) > len(answers)
            keys = (
                places
                if by_name
                else dict(zip(map(label_key, own or labels.numbered(len(names))), columns, strict=False))
            )
            renamed = listed(
                f"{key} → {classes[k]}" for key, k in keys.items() if k < len(classes) and key not in places
            )
            said = renamed and f"The model's answers are read as {renamed}."
            if not answers & keys.keys():
                raise InputError(f"The answers {listed(sorted(answers))} are none of {listed(classes)}. {_NAME_THEM}")
            return Reading(lambda output: _one_hot(output, keys, len(classes)), False, said)
    return reading_of_scores(tried, task, columns or range(len(classes)), len(classes))


def reading_of_scores(tried: Array, task: TaskType, columns: Sequence[int], classes: int) -> Reading:
    """`columns` says which class each output scores."""
    width = max(2, tried.shape[1]) if task == "classification" else tried.shape[1]
    if tried.dtype.kind not in "biuf" or width > len(columns) or (task != "classification" and width != classes):
        raise InputError(
            f"The model gives {tried.shape[1]:,} values of type {tried.dtype.name} for an example, which does not fit "
            f"{task} with {classes:,} {'classes' if task == 'classification' else 'labels'}. Check --metrics."
        )
    if width < len(columns) and tried.shape[1] == 1:
        raise InputError(
            f"The model gives one number, and there are {classes:,} classes. For regression, add --metrics mae."
        )
    probabilities = task != "regression" and _are_probabilities(tried, task)

    def scores(output: Array) -> Tensor:
        if probabilities and not _are_probabilities(output, task):
            raise InputError("Some of the model's outputs are probabilities, and others are not. Return logits.")
        found = as_scores(torch.from_numpy(output.astype(np.float64)), task, probabilities)
        return in_order(found, columns[:width], classes) if task == "classification" else found

    kind = "probabilities" if probabilities else "logits"
    one = f" Above {0.5 if probabilities else 0}, it answers with the last class." * (tried.shape[1] == 1)
    return Reading(scores, True, "" if task == "regression" else f"The model's scores are read as {kind}.{one}")


def in_order(scores: Tensor, columns: Sequence[int], classes: int) -> Tensor:
    """A column for each class, and then those of the model's other answers."""
    if list(columns) == list(range(classes)):
        return scores
    others = iter(range(classes, classes + len(columns)))
    places = [column if column < classes else next(others) for column in columns]
    ordered = scores.new_full((len(scores), max(classes, max(places) + 1)), NEVER)
    ordered[:, places] = scores
    return ordered


def _are_probabilities(output: Array, task: TaskType) -> bool:
    output = output[np.isfinite(output).all(1)].astype(float)
    add_up = task != "classification" or output.shape[1] == 1 or np.allclose(output.sum(1), 1, atol=0.02)
    return bool(((output >= -1e-6) & (output <= 1 + 1e-6)).all() and add_up)


def _one_hot(output: Array, keys: dict[str, int], classes: int) -> Tensor:
    """The last column is for an answer that is no class."""
    names, places = labels.distinct(output, "prediction")
    answers = torch.tensor([keys.get(label_key(name), classes) for name in names])[places]
    return torch.zeros(len(output), classes + 1, dtype=torch.float64).scatter_(1, answers[:, None], 1.0)
