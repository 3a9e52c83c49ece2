"""The layout of the inputs that a model accepts. Types, shapes and the model's code decide; values never do."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from adlcert.errors import InputError
from adlcert.inputs.code import describe
from adlcert.inputs.data.examples import ONLY, Array, Examples, Fields
from adlcert.inputs.data.layout import CHANNELS, Layout, Layouts, arrange, channels_first, plain_layout, plain_layouts
from adlcert.inputs.models.stand_in import Response, StandIn


def made_up(examples: Examples) -> Fields:
    """Three examples with the types and shapes of the first, and values that owe nothing to it."""
    fields = examples.one(0)
    inputs = {key: np.ones((3, *array.shape[1:]), array.dtype) for key, array in fields.items()}
    if ONLY in inputs:  # zeros and ones are in any vocabulary; masks and lengths stay all ones
        rest = inputs[ONLY].reshape(3, -1)[:, 1:]
        rest[:] = np.random.default_rng(0).integers(0, 2, rest.shape)
    return inputs


def choose_layouts(stand_in: StandIn, examples: Examples, *, scale: bool) -> tuple[Layouts, Response]:
    """The first layouts, in a fixed order, that the model accepts."""
    fields = made_up(examples)
    failures: list[Exception] = []

    def response_to(layouts: Layouts) -> Response | None:
        try:
            return stand_in.respond(arrange(layouts, fields))
        except InputError:
            raise
        except Exception as error:
            failures.append(error)
            return None

    for layouts in _candidates(fields, scale):
        if (response := response_to(layouts)) is None:
            continue
        # One form for the same data: where a channel axis changes nothing, a grey image gets one.
        if (only := layouts.get(ONLY)) and len(only.shape) == 2 and only.dtype == torch.float32:
            image = {ONLY: replace(only, shape=(1, *only.shape))}
            if (other := response_to(image)) and torch.equal(other.output, response.output):
                return image, response
        return layouts, response
    stored = ", ".join(f"{key} {array.dtype.name} {array.shape[1:]}".strip() for key, array in fields.items())
    raise InputError(
        " ".join([f"The model does not accept the data, whose examples are {stored}.", *examples.decisions])
        + f" Check that the two belong together, or reshape the inputs with --preprocess.\n{describe(failures[0])}"
    ) from failures[0]


def _candidates(fields: Fields, scale: bool) -> Iterator[Layouts]:
    if ONLY in fields:
        yield from ({ONLY: layout} for layout in dict.fromkeys(_single_candidates(fields[ONLY], scale)))
        return
    plain = plain_layouts(fields, scale=scale)
    yield plain
    yield from (plain | {key: replace(layout, dtype=torch.float32)} for key, layout in plain.items())
    yield from ({key: Layout(fields[key].shape[1:], dtype) for key in plain} for dtype in (torch.float32, torch.int64))


def _single_candidates(stored: Array, scale: bool) -> Iterator[Layout]:
    shape = stored.shape[1:]
    first = replace(plain_layout(stored, scale=scale), dtype=torch.float32)
    as_stored = Layout(shape, scaled=first.scaled)
    # A channel axis is added only where it is needed or changes nothing.
    yield from (first, as_stored) if first.channels_last else (as_stored, first)
    yield Layout(shape, torch.int64)
    if len(shape) == 3 and shape[2] in CHANNELS:
        yield channels_first(as_stored)
    if len(shape) <= 2:
        yield replace(as_stored, shape=(1, *shape))
    size = math.prod(shape)
    yield replace(first, shape=(size,))
    yield replace(first, shape=tuple(length for length in first.shape if length != 1))
    for channels in (1, 3) if len(shape) == 1 else ():  # a square image, stored as a row of a table
        if channels * (side := math.isqrt(size // channels)) ** 2 == size:
            yield replace(as_stored, shape=(channels, side, side))
