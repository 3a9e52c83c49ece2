"""Examples and a layout, joined into the sample that the core reads."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.network import Inputs
from adlcert.certificate.sample import BATCH, Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.data.cache import SlowSample
from adlcert.inputs.data.examples import SAME_SIZE, Examples, Fields
from adlcert.inputs.data.layout import Layouts, arrange, by_key
from adlcert.inputs.data.left_out import as_column


def sample_of(examples: Examples, layouts: Layouts, assumptions: list[str], aside: Collection[str] = ()) -> Sample:
    """It has no labels yet."""

    def kinds(fields: Fields) -> dict[str, Any]:
        return {key: (array.dtype == np.uint8, array.shape[1:]) for key, array in fields.items()}

    def take(positions: Tensor) -> Inputs:
        if kinds(fields := examples.fetch(positions.numpy(force=True))) != first:
            raise InputError(f"The examples differ in shape or in type. {SAME_SIZE}")
        return arrange(layouts, fields)

    first, stored = kinds(examples.one(0)), examples.stored
    left_out = {name: values for name, values in examples.left_out.items() if name not in aside}
    columns = {name: as_column(values, examples.count) for name, values in left_out.items()}
    decisions = list(examples.decisions)
    if left_out:
        decisions.append(f"Left out, as neither input nor label: {', '.join(map(repr, left_out))}.")
    decisions += [layout.words(key) for key, layout in layouts.items()]
    return (SlowSample if examples.slow else Sample)(
        take=take,
        labels=torch.zeros(examples.count, dtype=torch.int64),
        classes=(),
        decisions=tuple(decisions),
        assumptions=tuple(assumptions),
        features=examples.features,
        stored=None if stored is None else lambda positions: [stored(position) for position in positions.tolist()],
        left_out={name: column for name, column in columns.items() if column is not None},
        dropped=tuple((examples.dropped or {}).values()),
        from_bytes=frozenset(key for key, layout in layouts.items() if layout.scaled),
        other_part=examples.other_part,
    )


def require_finite(batch: Tensor, positions: Tensor) -> None:
    if batch.is_floating_point() and not batch.sum().isfinite():
        fine = batch.reshape(len(positions), -1).isfinite().all(1)
        if not fine.all():
            raise InputError(
                f"Example {int(positions[~fine][0])} holds NaN or infinity. "
                "Fill it in by a fixed rule, with --preprocess for example."
            )


def layout_of(sample: Sample) -> tuple[dict[str, list[int]], dict[str, Any]]:
    """The shape and the type of each input."""
    first = by_key(sample.take(torch.arange(1)))
    types = {
        key: "uint8" if key in sample.from_bytes else str(x.dtype).removeprefix("torch.") for key, x in first.items()
    }
    return {key or "input": list(x.shape[1:]) for key, x in first.items()}, {k or "input": t for k, t in types.items()}


def require_layout(sample: Sample, like: ReadingOptions, what: str) -> None:
    """Data in another shape or on another scale would be answered wrongly, and silently."""
    layout, types = layout_of(sample)
    if like.layout is not None and like.layout != layout:
        ours, theirs = (listed({tuple(shape) for shape in each.values()}) for each in (layout, like.layout))
        raise InputError(f"An example of the {what} has shape {ours}, but the certificate's have {theirs}.")
    first = by_key(sample.few(BATCH).take(torch.arange(min(len(sample), BATCH))))
    for (name, found), values in zip(types.items(), first.values(), strict=True):
        wanted = (like.types or types).get(name)
        already_divided = (wanted, found) == ("uint8", "float32") and 0 <= values.min() <= values.max() <= 1
        if "uint8" in (wanted, found) and wanted != found and not already_divided:
            raise InputError(
                f"The {what} is {found}, but the certificate's examples are {wanted}. Only uint8 is divided by 255, so "
                "give it in the same type and on the same scale."
            )
