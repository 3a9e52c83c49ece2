"""Tables whose cells are the inputs: plain numbers for the user's model, and anything for the built-in network."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from adlcert.certificate.builtin.table import FIRST_TEXT, KINDS, NUMBER, NUMBERS
from adlcert.certificate.guards.columns import SUBJECT
from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import Array, DataRequest, Examples, Fields, from_arrays
from adlcert.inputs.data.number_cells import NumberReader, quantities
from adlcert.inputs.data.raw_cells import RawReader
from adlcert.inputs.data.roles import choose_fields, find_label
from adlcert.inputs.data.tables import INDEX, DataTable, dropped_among, read_table, table_examples

_ROW = rf"{SUBJECT}|passenger|sample|record|case|order|transaction|row|serial"
IDENTIFIER = re.compile(rf"{INDEX.pattern}|idx|uuid|row|row.?names?|({_ROW})[ _.-]?(id|no|nr|num|number)", re.I)


def read(data: Any, request: DataRequest, *, inputs_only: bool = False) -> Examples | None:
    if (table := read_table(data, request)) is None:
        return None
    table = _numbered_as_in_training(table, request)
    candidates, label = _choose(table, request, inputs_only)
    dropped = dropped_among(candidates, table, request)
    inputs = [name for name in candidates if name not in dropped]
    if any(isinstance(table[name][0], list | np.ndarray) for name in inputs):  # each cell holds a whole input
        unlabeled = replace(request, label=None, labelled=False)
        keys, _, _ = choose_fields({name: name for name in inputs}, unlabeled, table.source)
        fetch = from_arrays({key: list(table[name]) for key, name in keys.items()}).fetch
        return replace(table_examples(table, request, list(keys.values()), label, fetch), dropped=dropped)
    reader = RawReader(table, request) if request.raw else NumberReader(table, request)
    fields, rest = _take(table, inputs, request.aside, reader)
    if request.numeric and request.labelled and label is not None:
        rest.columns[rest.positions[label]] = quantities(rest, label)
    if request.finds_counters and 0 < (counters := _counters(fields)).sum() < len(inputs):
        found = {name: fields[NUMBERS][:, at].copy() for at, name in enumerate(inputs) if counters[at]}
        rest = replace(rest, names=[*rest.names, *found], columns=[*rest.columns, *found.values()])
        dropped = {name: at for at, name in enumerate(candidates) if name in dropped or name in found}
        inputs, fields = [name for name in inputs if name not in found], {k: v[:, ~counters] for k, v in fields.items()}
    examples = table_examples(rest, request, inputs, label, from_arrays(fields).fetch)
    examples = replace(examples, features=tuple(inputs) if table.has_header else None, dropped=dropped)
    if isinstance(reader, NumberReader):
        return examples
    texts = {text: kind for text, (_, kind) in reader.texts.items() if kind >= FIRST_TEXT}
    return replace(examples, texts=texts, day_first=reader.day_first)


def _numbered_as_in_training(table: DataTable, request: DataRequest) -> DataTable:
    """Without a header, the columns after a missing label or group would each take their neighbour's number."""
    if table.has_header or request.labelled or request.width is None:
        return table
    others = request.label, *request.aside
    count = request.width + len(request.drop) + len(others)
    if not 0 < (missing := count - len(table.names)) <= len(others):
        return table
    numbers, otherwise = (
        [str(number) for number in range(1, count + 1) if str(number) not in absent]
        for absent in (others[:missing], others[-missing:])
    )
    if request.label and [name in others for name in numbers] != [name in others for name in otherwise]:
        raise InputError(f"{table.source} has no header, and may lack either its labels or its groups. Delete both.")
    return replace(table, names=numbers[: len(table.names)])


def _take(
    table: DataTable, inputs: list[str], aside: Sequence[str], reader: NumberReader | RawReader
) -> tuple[Fields, DataTable]:
    """The inputs, and a table of all the other columns and of those that are wanted aside."""
    all_places: list[str] = []
    rest = dict(zip(table.names, table.columns, strict=True))
    for name in set(inputs) - set(aside):
        del rest[name]
    later: dict[str, list[str]] = {name: [] for name in rest}
    for places, columns in chain([(table.places, table.columns)], table.more):
        named = dict(zip(table.names, columns, strict=True))
        reader.add({name: named[name] for name in inputs}, places)
        for name in later if all_places else ():
            later[name] += named[name]
        all_places += places
    columns = [[*rest[name], *cells] if cells else rest[name] for name, cells in later.items()]
    return reader.finish(inputs), replace(table, names=list(rest), places=all_places, columns=columns)


def _counters(fields: Fields) -> Array:
    """Which columns hold whole numbers that never repeat, although draws from so small a range would."""

    def counts(numbers: Array, kinds: Array) -> bool:
        if (kinds != NUMBER).any() or (numbers != numbers.round()).any():
            return False
        return len(numbers) ** 2 > 30 * np.ptp(numbers) and len(np.unique(numbers)) == len(numbers) > 30

    return np.array(list(map(counts, fields[NUMBERS].T, fields[KINDS].T)), bool)


def _choose(table: DataTable, request: DataRequest, inputs_only: bool) -> tuple[list[str], str | None]:
    """The columns of the inputs, before any are dropped, and that of the labels."""
    names, source = table.names, table.source
    features = request.features or () if table.has_header else ()
    if "" in names[1:]:
        raise InputError(f"Column {names.index('', 1) + 1} of {source} has no name. Name it, or delete it.")
    if missing := [name for name in features if name not in table.positions]:
        raise InputError(f"The model reads the columns {listed(missing)}, which are not in {source}.")
    index = IDENTIFIER if request.raw else INDEX
    taken = {*features, *request.aside}
    others = [name for name in names if name not in taken and (name == request.label or not index.fullmatch(name))]
    drop = set(request.drop)
    label = None if inputs_only else _label_column([name for name in others if name not in drop], request, source)
    if not (inputs := list(features or (name for name in others if name != label))):
        raise InputError(f"There are no inputs in {source}: its columns are {listed(names)}.")
    return inputs, label


def _label_column(names: Sequence[str], request: DataRequest, source: str) -> str | None:
    """The one that the user names, or the one with a usual name, or the last."""
    if not names and request.labelled:
        raise InputError(f"There is no column of labels in {source}.")
    if not names or (not request.labelled and len(names) == request.width):
        return None
    # Beside `label`, a column `y` is a coordinate.
    label = None if request.label else find_label([name for name in names if name.lower() != "y"], request, source)
    label = label or find_label(names, request, source)
    return names[-1] if label is None and (request.labelled or len(names) - 1 == request.width) else label
