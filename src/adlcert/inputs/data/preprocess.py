"""The user's own fixed preprocessing."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from adlcert.certificate.captured import code_run, script_tables, tables_of
from adlcert.certificate.network import Inputs
from adlcert.errors import InputError, listed
from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import ONLY, Array, Examples, Fields, as_numbers, stacked
from adlcert.inputs.data.layout import arrange, by_key, plain_layouts


def require_unfitted(examples: Examples, function: Callable[[Any], Any], *, scale: bool) -> None:
    """For a function that the calling script passes. No message can pay for that script's tables."""
    first = arrange(plain_layouts(fields := examples.one(0), scale=scale), fields)
    with code_run() as run, suppress(Exception), torch.no_grad():  # a failure is reported when the data is read
        function(first)
    if tables := tables_of(function) | script_tables(run):
        raise InputError(
            f"The preprocessing reads tables of the calling script, which may be fitted to the data: {listed(tables)}. "
            "If they were, give the raw inputs, and let parameters of the model learn that step. If they owe nothing "
            "to this data, move them and the function to a file of their own, and name it as `file.py:name`."
        )


def preprocessed(examples: Examples, function: Callable[[Any], Any], *, scale: bool) -> Examples:
    """`function` gets batches of one example, so it can neither mix examples nor fit anything to a batch."""

    def received(position: int) -> Inputs:
        fields = examples.one(position)
        return arrange(plain_layouts(fields, scale=scale), fields)

    def stored(position: int) -> bytes:
        parts = [part for _, part in sorted(by_key(received(position)).items())]
        return b"".join(part.numpy().astype("<f4" if part.is_floating_point() else "<i8").tobytes() for part in parts)

    def one(position: int) -> Fields:
        result = function(received(position))
        parts = result if isinstance(result, Mapping) else {ONLY: result}
        arrays = {key: as_numbers(part, key) for key, part in parts.items()}
        return {key: array[0] if array.shape[:1] == (1,) else array for key, array in arrays.items()}

    def fetch(positions: Array) -> Fields:
        with users_code("The preprocessing"), torch.no_grad():
            return stacked([one(position) for position in positions.tolist()])

    in_grey = examples.in_grey and preprocessed(examples.in_grey, function, scale=scale)
    decision = "The preprocessing gets one example at a time" + (", with bytes scaled to [0, 1]." if scale else ".")
    return replace(
        examples, fetch=fetch, stored=stored, slow=True, in_grey=in_grey, decisions=(*examples.decisions, decision)
    )
