"""How stored numbers become a model's inputs. Types, shapes and the model's code decide; values never do."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.network import Inputs
from adlcert.errors import InputError
from adlcert.inputs.code import describe
from adlcert.inputs.data.examples import ONLY, Array, Examples, Fields
from adlcert.inputs.models.stand_in import Probe, Response

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Layout:
    """The rule for one input."""

    shape: tuple[int, ...]  # of one example, as the model gets it
    dtype: torch.dtype = torch.float32
    scaled: bool = False  # bytes are divided by 255
    channels_last: bool = False  # as stored; the model gets them first

    def apply(self, stored: Array) -> Tensor:
        if self.channels_last:
            stored = stored.transpose(0, 3, 1, 2)
        if self.dtype == torch.int64 and stored.dtype.kind == "f" and (stored != np.floor(stored)).any():
            raise InputError("The model takes whole numbers, such as token ids, but the data holds fractions.")
        kind = {torch.float32: "float32", torch.int64: "int64", torch.bool: "bool"}[self.dtype]
        with np.errstate(over="ignore", invalid="ignore"):
            batch = torch.from_numpy(stored.astype(kind, order="C", copy=not stored.flags.writeable))
        return (batch.div_(255) if self.scaled else batch).view(len(stored), *self.shape)

    def words(self, key: str) -> str:
        steps = ["bytes divided by 255"] * self.scaled + ["channels moved to the front"] * self.channels_last
        kind = str(self.dtype).removeprefix("torch.")
        return f"Each {key or 'input'} is {kind} of shape {self.shape}" + (f": {', '.join(steps)}." if steps else ".")


Layouts = dict[str, Layout]


def arrange(layouts: Layouts, fields: Fields) -> Inputs:
    inputs = {key: layout.apply(fields[key]) for key, layout in layouts.items()}
    return inputs.get(ONLY, inputs)


def made_up(examples: Examples) -> Fields:
    """Three examples with the types and shapes of the first, and values that owe nothing to it."""
    fields = examples.fetch(np.array([0]))
    inputs = {key: np.ones((3, *array.shape[1:]), array.dtype) for key, array in fields.items()}
    if ONLY in inputs:  # zeros and ones are in any vocabulary; masks and lengths stay all ones
        rest = inputs[ONLY].reshape(3, -1)[:, 1:]
        rest[:] = np.random.default_rng(0).integers(0, 2, rest.shape)
    return inputs


def plain_layout(stored: Array, *, scale: bool, keyword: bool = False) -> Layout:
    """What ToTensor gives for bytes, and otherwise the numbers as they are. Among keywords, flat bytes are a mask."""
    shape = stored.shape[1:]
    if scale and stored.dtype == np.uint8 and (len(shape) > 1 or not keyword):
        layout = Layout((1, *shape) if len(shape) == 2 else shape, scaled=True)
        return _channels_first(layout) if _ends_in_channels(shape) else layout
    return Layout(shape, {"f": torch.float32, "b": torch.bool}.get(stored.dtype.kind, torch.int64))


def choose_layouts(probe: Probe, examples: Examples, *, scale: bool) -> tuple[Layouts, Response]:
    """The first layouts, in a fixed order, that the model accepts."""
    fields = made_up(examples)
    failures: list[Exception] = []

    def response_to(layouts: Layouts) -> Response | None:
        try:
            return probe.respond(arrange(layouts, fields))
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


def _candidates(fields: Mapping[str, Array], scale: bool) -> Iterator[Layouts]:
    if ONLY in fields:
        yield from ({ONLY: layout} for layout in dict.fromkeys(_single_candidates(fields[ONLY], scale)))
        return
    plain = {key: plain_layout(array, scale=scale, keyword=True) for key, array in fields.items()}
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
    if len(shape) == 3 and shape[2] in _CHANNELS:
        yield _channels_first(as_stored)
    if len(shape) <= 2:
        yield replace(as_stored, shape=(1, *shape))
    size = math.prod(shape)
    yield replace(first, shape=(size,))
    yield replace(first, shape=tuple(length for length in first.shape if length != 1))
    for channels in (1, 3) if len(shape) == 1 else ():  # a square image, stored as a row of a table
        if channels * (side := math.isqrt(size // channels)) ** 2 == size:
            yield replace(as_stored, shape=(channels, side, side))


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in _CHANNELS and shape[0] not in (1, 3)


def _channels_first(layout: Layout) -> Layout:
    height, width, channels = layout.shape
    return replace(layout, shape=(channels, height, width), channels_last=True)
