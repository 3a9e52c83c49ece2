"""Data for a built-in network. Its form decides which: a table or rows of numbers, or images."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from adlcert.certificate.builtin.table import FIRST_TEXT, KINDS, NUMBERS
from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.network import Network
from adlcert.certificate.sample import BATCH, Sample
from adlcert.certificate.state import State
from adlcert.errors import InputError
from adlcert.inputs.checkpoints.weight_files import find_state, read_weight_file
from adlcert.inputs.code import random_states_kept
from adlcert.inputs.data import labels
from adlcert.inputs.data.cache import cached
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Examples
from adlcert.inputs.data.images import pixels_of
from adlcert.inputs.data.layout import Layout, Layouts, channels_first, ends_in_channels, plain_layouts
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.raw_cells import from_numbers
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.data.samples import require_finite, sample_of
from adlcert.inputs.data.targets import with_groups, with_targets
from adlcert.inputs.data.texts import read_texts
from adlcert.inputs.task import Task

PICTURE = (3, 32, 32)  # what image files and Pillow images become
MOST_COLUMNS = 2**14
FOR_TEXTS = (
    "The data holds texts, for which there is no built-in network. Start from a published model, such as "
    "`--model hf:sentence-transformers/all-MiniLM-L6-v2 --pretrained`."
)


def read_for_builtin(data: Any, options: DataOptions, *, finds_counters: bool) -> Task:
    """The network is empty, since the proof builds it."""
    request = replace(options.request(labelled=True), finds_counters=finds_counters)
    try:
        examples, sample = _read(data, request, PICTURE)
    except InputError:
        if _holds_prose(data, request):
            raise InputError(FOR_TEXTS) from None
        raise
    if examples.texts and _only_unique_texts(sample) and _holds_prose(data, request):
        raise InputError(FOR_TEXTS)
    assert examples.labels is not None
    if options.task == "classification":
        classes = labels.own_map(examples.labels).classes
        sample = replace(sample, classes=classes, labels=labels.class_numbers(examples.labels, classes, several=True))
    else:
        sample = with_targets(sample, examples.labels, examples.left_out, options)
    return Task(Network(nn.Identity(), task=options.task), with_groups(sample, examples.left_out, options), examples)


def read_like(data: Any, options: DataOptions, like: ReadingOptions, *, labelled: bool) -> tuple[Examples, Sample]:
    """Further data, with the columns or the shape that a certificate records."""
    shape, columns = next(iter((like.layout or {"": [0]}).values())), tuple(like.columns or ()) or None
    request = replace(options.request(labelled), held_out=True, features=columns, width=math.prod(shape))
    request = replace(request, every_row=not labelled, day_first=like.day_first)
    return _read(data, request, tuple(shape) if len(shape) == 3 else PICTURE)


def _read(data: Any, request: DataRequest, picture: tuple[int, ...]) -> tuple[Examples, Sample]:
    (channels, rows, columns), mode = picture, "L" if picture[0] == 1 else "RGB"

    def as_array(part: Any) -> Any:
        images = [part] if isinstance(part, Image.Image) else part
        if not (isinstance(images, list | tuple) and images and isinstance(images[0], Image.Image)):
            return part
        return np.stack([pixels_of(image, mode, (columns, rows)) for image in images])

    data = tuple(map(as_array, data)) if isinstance(data, tuple) and request.labelled else as_array(data)
    with random_states_kept():
        examples = read_examples(data, replace(request, raw=True, size=(columns, rows), parameters=("x",)))
        examples = (channels == 1 and examples.in_grey) or examples
        first = examples.one(0)
        if ONLY in first and first[ONLY].ndim <= 2:
            examples = _as_cells(examples)
        layouts = _layouts(examples.one(0))
        sample = sample_of(examples, layouts, [], request.aside)
        if ONLY not in layouts:  # what the two inputs are is no news to an auditor
            return examples, replace(sample, decisions=sample.decisions[:-2])
        if isinstance(data, str | os.PathLike):
            sample = cached(sample)
        for positions in torch.arange(len(sample)).split(BATCH) if not layouts[ONLY].scaled else ():
            require_finite(sample.take(positions), positions)  # type: ignore[arg-type]
    return examples, sample


def read_builtin_weights(source: Any) -> State:
    """From the file of `--save`, a state dict, or the trained model."""
    if isinstance(source, nn.Module):
        source = getattr(source, "network", source).state_dict()
    return read_weight_file(source) if isinstance(source, str | os.PathLike) else find_state(source, "The weights")


def _as_cells(examples: Examples) -> Examples:
    def fetch(positions: Array) -> dict[str, Array]:
        return from_numbers(examples.fetch(positions)[ONLY].reshape(len(positions), -1))

    return replace(examples, fetch=fetch)


def _layouts(first: dict[str, Array]) -> Layouts:
    if ONLY not in first:
        if (columns := first[NUMBERS].shape[1]) > MOST_COLUMNS:
            raise InputError(
                f"The built-in network reads at most {MOST_COLUMNS:,} columns, not {columns:,}. Give --model."
            )
        return plain_layouts(first, scale=False)
    shape = first[ONLY].shape[1:]
    if len(shape) > 3 or not all(shape):
        raise InputError(f"An example has shape {shape}, so it is neither a row nor an image. Give your own --model.")
    layout = Layout((1, *shape) if len(shape) == 2 else shape, scaled=first[ONLY].dtype == np.uint8)
    return {ONLY: channels_first(layout) if ends_in_channels(shape) else layout}


def _only_unique_texts(sample: Sample) -> bool:
    cells: Any = next(sample.few(BATCH).batches())[0]
    return all((kinds >= FIRST_TEXT).any() and 2 * len(kinds.unique()) > len(kinds) for kinds in cells[KINDS].T)


def _holds_prose(data: Any, request: DataRequest) -> bool:
    with suppress(Exception):
        if isinstance(data, str | os.PathLike) and Path(data).expanduser().stat().st_size > 2**27:
            return False  # too large to read again for a hint
        texts = read_texts(data, request, None)
        some = texts.fetch(np.arange(min(texts.count, BATCH)))[ONLY][:, 0]
        return 2 * sum(" " in text.strip() for text in set(some)) > len(some)
    return False
