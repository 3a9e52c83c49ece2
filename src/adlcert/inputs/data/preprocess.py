"""The user's own fixed preprocessing."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import ONLY, Array, Examples, Fields, as_numbers
from adlcert.inputs.data.layout import arrange, plain_layout


def preprocessed(examples: Examples, function: Callable[[Any], Any], *, scale: bool) -> Examples:
    """`function` gets batches of one example, so it can neither mix examples nor fit anything to a batch."""

    def one(position: Array) -> Fields:
        stored = examples.fetch(position)
        layouts = {key: plain_layout(array, scale=scale, keyword=key != ONLY) for key, array in stored.items()}
        result = function(arrange(layouts, stored))
        parts = result if isinstance(result, Mapping) else {ONLY: result}
        arrays = {key: as_numbers(part, key) for key, part in parts.items()}
        return {key: array[0] if array.shape[:1] == (1,) else array for key, array in arrays.items()}

    def fetch(positions: Array) -> Fields:
        with users_code("The preprocessing"), torch.no_grad():
            rows = [one(position) for position in positions[:, np.newaxis]]
            return {key: as_numbers([row[key] for row in rows], key) for key in rows[0]}

    in_grey = examples.in_grey and preprocessed(examples.in_grey, function, scale=scale)
    decision = "The preprocessing gets one example at a time" + (", with bytes divided by 255." if scale else ".")
    return replace(examples, fetch=fetch, in_grey=in_grey, decisions=(*examples.decisions, decision))
