"""The built-in architecture that `certify` takes for some data."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adlcert.certificate.builtin.compact import compact_network
from adlcert.certificate.fields import Compact
from adlcert.errors import InputError
from adlcert.inputs.builtin import PICTURE, image_layout
from adlcert.inputs.code import random_states_kept
from adlcert.inputs.data.examples import ONLY
from adlcert.inputs.data.labels import own_map
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.models.architecture import Model, read_architecture

STROKES = 0.8  # the share of an image's pixels that are nearly black or white, if it is a drawing


def kind_for(data: Any, options: DataOptions) -> tuple[Compact, tuple[int, ...]]:
    """And the shape of an example, which its values play no part in."""
    with random_states_kept():
        examples = read_examples(data, replace(options.request(True), size=PICTURE[1:], parameters=("x",)))
        some = examples.fetch(np.linspace(0, examples.count - 1, 256).astype(int))
    if ONLY not in some or examples.labels is None:
        raise InputError("A built-in network takes one row of numbers or one image for each example. Give --model.")
    values, outputs = some[ONLY].astype(float), max(len(options.label_names), examples.labels[:1].size)
    if options.task == "classification":
        outputs = 1 if (classes := len(own_map(examples.labels).classes)) == 2 else classes
    if values.ndim <= 2:
        return Compact(outputs=outputs), (values[0].size,)
    extreme = np.abs((values - values.min()) / (np.ptp(values) or 1) - 0.5) > 0.4
    return Compact(outputs=outputs, strokes=bool(extreme.mean() > STROKES)), image_layout(some[ONLY]).shape


def compact_model(kind: Compact, shape: tuple[int, ...]) -> Model:
    if len(shape) not in (1, 3) or not all(shape) or np.prod(shape, dtype=float) * kind.outputs > 2**22:
        raise InputError(f"There is no built-in network for examples of shape {shape}. Give --model.")
    return replace(read_architecture(partial(compact_network, kind, shape)), picture=PICTURE[1:])
