"""Labels as users write them, mapped to class numbers.

A map chosen by looking at the sample would be information that the certificate does not pay for. So each rule gives
the same map for every sample from one distribution, or refuses, provided that the model has an output for each class.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.choices import as_number, label_key, sorted_keys
from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import Array

_NAME_THEM = "List the label of each of the model's outputs, in order, with --classes"
MOST_CLASSES = 10_000  # of a built-in network
GAPS = {"?", "NA", "N/A", "#N/A", "null", "NULL"}
_MISSING = ("", "nan", "<NA>", "NaT")


@dataclass(frozen=True)
class LabelMap:
    classes: tuple[str, ...]
    decisions: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


def numbered(count: int, first: int = 0) -> tuple[str, ...]:
    return tuple(str(number) for number in range(first, first + count))


def named_map(names: Sequence[object], count: int) -> LabelMap:
    """The map that the user, the model or the names of folders give."""
    classes = tuple(str(name).strip() for name in names)
    if len(classes) != count:
        raise InputError(
            f"The model tells {count} classes apart, but there are {len(classes)}: {listed(classes)}. {_NAME_THEM}."
        )
    keys = tuple(label_key(name) for name in classes)
    if len(set(keys)) < count:
        raise InputError(f"Two of the classes {listed(classes)} are the same. {_NAME_THEM}.")
    if keys == numbered(count):
        return LabelMap(classes, (f"Labels 0 to {count - 1} are the model's classes.",))
    if keys == numbered(count, 1):
        return LabelMap(classes, (f"Labels 1 to {count} are the model's classes 0 to {count - 1}.",))
    if keys == ("-1", "1"):
        return LabelMap(classes, ("Label -1 is class 0, and label 1 is class 1.",))
    shown = listed((f"{name} → {number}" for number, name in enumerate(classes)), most=20)
    return LabelMap(
        classes,
        (f"Labels are mapped to the model's classes: {shown}.",),
        (f"These are all the classes, in an order fixed before the sample was seen: {listed(classes, most=20)}.",),
    )


def choose_map(labels: Array, count: int, format: int = 2) -> LabelMap:
    """The map that the fixed rules give for a model with `count` classes."""
    if _is_one_hot(labels):
        return named_map(numbered(count), count)
    names, _ = distinct(labels)
    keys = {label_key(name) for name in names}
    _require_two(keys)
    if len(keys) > count:
        raise InputError(
            f"The data has {len(keys):,} different labels ({listed(names)}), but the model tells {count} classes "
            "apart. Check the model's last layer, and that --label names the labels." + _if_numbers(keys)
        )
    from_zero = keys & set(numbered(count)) if "0" in keys else set()
    if keys == from_zero:
        truths = len(names) == count and all(name.isalpha() for name in names)  # false and true keep their names
        return named_map(sorted(names, key=label_key) if truths else numbered(count), count)
    # With 0 and another class number among the labels, some other sample would have been read by the rule above.
    if len(keys) < count or len(from_zero) > 1:
        raise InputError(
            f"The labels {listed(names)} are neither numbered from 0 to {count - 1}, nor clearly the model's "
            f"{count} classes in sorted order. {_NAME_THEM} A,B,…"
        )
    as_spelled = format == 1 and not _if_numbers(keys)  # accents that are stored apart sort otherwise
    return named_map(sorted(names) if as_spelled else sorted_keys(keys), count)


def spelled_like(names: Sequence[str], labels: Array) -> list[str] | None:
    """A published model's names for its classes, in the data's own case, if every label is among them."""
    spelled = {} if _is_one_hot(labels) else {name.casefold(): name for name in distinct(labels)[0]}
    known = spelled and spelled.keys() <= {name.casefold() for name in names}
    return [spelled.get(name.casefold(), name) for name in names] if known else None


def own_map(labels: Array) -> LabelMap:
    """The labels that occur, sorted, for a network that learns its classes from the seen ones."""
    if _is_one_hot(labels):
        return LabelMap(numbered(labels.shape[1]))
    names, inverse = distinct(labels)
    if gaps := [name for name in names if name in GAPS]:
        raise InputError(f"Some labels are {gaps[0]!r}. Delete the rows that have no label, or rename that class.")
    spelled = {label_key(name): name for name in reversed(names)}
    _require_two(set(spelled))
    rare = {name for name, count in zip(names, np.bincount(inverse), strict=True) if count < 3}
    alike: dict[str, str] = {}
    for name in spelled.values():
        other = alike.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and len(name) > 1 and rare & {name, other}:
            raise InputError(f"The labels {other!r} and {name!r} look like one class. Spell them alike.")
    if len(spelled) > max(20, min(len(labels) // 4, MOST_CLASSES)):
        raise InputError(
            f"The {len(labels):,} examples have {len(spelled):,} different labels ({listed(names)}), which is too many "
            "for classes. Check that --label names the labels." + _if_numbers(spelled)
        )
    return LabelMap(tuple(spelled[key] for key in sorted_keys(spelled)))


def as_labels(classes: Sequence[str]) -> Array:
    """The classes' names as the numbers or truth values that they spell, if they all do."""
    for parse in int, float, {"False": False, "True": True}.__getitem__:
        with suppress(ValueError, KeyError):
            if [str(value) for value in map(parse, classes)] == list(classes):
                return np.array(list(map(parse, classes)))
    return np.array(classes, object)


def classes_seen(labels: Array) -> int:
    """How many classes the labels show."""
    return labels.shape[1] if _is_one_hot(labels) else len({label_key(name) for name in distinct(labels)[0]})


def class_numbers(labels: Array, classes: Sequence[str], *, several: bool) -> Tensor:
    """`several` refuses a sample of one class."""
    if _is_one_hot(labels):
        numbers = _from_one_hot(labels, len(classes))
    else:
        names, inverse = distinct(labels)
        known = {label_key(name): number for number, name in enumerate(classes)}
        if unknown := unknown_labels(np.array(names), classes):
            raise InputError(f"The labels {listed(unknown)} are not among the classes {listed(classes)}. {_NAME_THEM}.")
        numbers = np.array([known[label_key(name)] for name in names])[inverse]
    if several:
        _require_two({classes[number] for number in np.unique(numbers)})
    return torch.from_numpy(numbers.astype(np.int64))


def unknown_labels(labels: Array, classes: Sequence[str]) -> list[str]:
    known = set(map(label_key, classes))
    return [] if _is_one_hot(labels) else [name for name in distinct(labels)[0] if label_key(name) not in known]


def _if_numbers(keys: Iterable[str]) -> str:
    return " For regression, add --metrics mae." if all(as_number(key) is not None for key in keys) else ""


def _require_two(names: set[str]) -> None:
    if len(names) < 2:
        raise InputError(
            f"Every example has the label {listed(names)}, and one class is nothing to certify. "
            "Check that --label names the labels."
        )


def _is_one_hot(labels: Array) -> bool:
    if labels.ndim > 2:
        raise InputError(f"The labels have shape {labels.shape}. A classifier has one label for each example.")
    return labels.ndim == 2 and labels.shape[1] != 1


def _from_one_hot(labels: Array, count: int) -> Array:
    if labels.shape[1] != count or labels.dtype.kind not in "biuf":
        raise InputError(
            f"The labels have shape {labels.shape}, but the model tells {count} classes apart. "
            "Give one label for each example, after the inputs."
        )
    wrong = np.flatnonzero(((labels == 1).sum(1) != 1) | ((labels == 0).sum(1) != count - 1))
    if len(wrong):
        raise InputError(
            f"The label of example {wrong[0]} is not one-hot: {listed(labels[wrong[0]])}. "
            "Give each example one class, or for several labels an example, add --metrics hamming."
        )
    return labels.argmax(1)


def distinct(labels: Array, what: str = "label") -> tuple[list[str], Array]:
    """The different labels as text, and each example's place among them."""
    flat = labels.reshape(-1)
    if flat.dtype.kind in "biuf":
        values, inverse = np.unique(flat, return_inverse=True)
    else:
        cells = flat.tolist()
        try:
            places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:
            raise InputError(f"An example has a list as its {what}. Give each one number or name.") from None
        # "None" is a fair name for a class when it was stored as text.
        texts = ["" if cell is None else _text(cell) for cell in places]
        values, merged = np.unique(texts, return_inverse=True)
        inverse = merged[np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))]
    names = [str(value) for value in values]
    if (missing := np.isin(names, _MISSING if flat.dtype.kind in "OMm" else _MISSING[:2])).any():
        raise InputError(f"Example {missing[inverse].argmax()} has no {what}. Give it one, or leave it out.")
    return names, inverse


def _text(cell: object) -> str:
    return (cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)).strip()
