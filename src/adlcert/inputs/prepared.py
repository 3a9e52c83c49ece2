"""A built-in network together with the reading that its claim assumes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.builtin.table import DATE, GAP, KINDS, NUMBER, Encoding
from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.sample import BATCH, Sample
from adlcert.errors import InputError
from adlcert.inputs.builtin import read_like
from adlcert.inputs.data.examples import Array, Examples
from adlcert.inputs.data.labels import as_labels, numbered
from adlcert.inputs.data.samples import require_layout
from adlcert.inputs.task import DataOptions


class Prepared(nn.Module):
    """Call it on a DataFrame, arrays, Pillow images or a path, for a row of scores each, in the order of `classes`."""

    def __init__(self, network: nn.Module, reading: ReadingOptions) -> None:
        super().__init__()
        self.network, self.reading = network, reading
        self.classes = as_labels(reading.classes or numbered(len(network.get_buffer("places"))))
        self.eval()

    def forward(self, data: Any) -> Tensor:
        network = Network(self.network, device=self.network.get_buffer("places").device)
        with full_precision():
            return torch.cat(
                [network.scores(inputs) for inputs, _ in read_new(data, self.reading, self.network)[1].batches()]
            )

    def predict(self, data: Any) -> Array:
        """Your own labels."""
        return self.classes[self(data).argmax(1).cpu().numpy()]


def read_new(data: Any, reading: ReadingOptions, network: nn.Module) -> tuple[Examples, Sample]:
    examples, sample = read_like(data, DataOptions(reading.label, drop=reading.drop), reading, labelled=False)
    require_layout(sample, reading, "data")
    for encoding in (layer for layer in network.modules() if isinstance(layer, Encoding)):
        _require_same_kinds(sample, encoding, reading.columns)
    return examples, sample


def _require_same_kinds(sample: Sample, encoding: Encoding, names: list[str] | None) -> None:
    """Numbers that come as `$12`, or dates as milliseconds, would silently count as gaps or as far-off values."""
    cells: Any = next(sample.few(BATCH).batches())[0]
    numbers, dates, categories = encoding.columns_read()
    for column in numbers - categories:
        kinds, (wanted, what) = cells[KINDS][:, column], (DATE, "dates") if column in dates else (NUMBER, "numbers")
        if 2 * (kinds == wanted).sum() < (kinds != GAP).sum():
            raise InputError(
                f"The column {names[column] if names else column + 1} held {what} in training, but here it mostly does "
                "not. Write numbers without units, dates as YYYY-MM-DD, and gaps as empty cells."
            )


def category_kinds(module: nn.Module) -> set[int]:
    return {kind for layer in module.modules() if isinstance(layer, Encoding) for kind in layer.categories[1].tolist()}


def categories_in(module: nn.Module, texts: Mapping[str, int]) -> list[str]:
    """Those of the texts that the module's table encoding has a flag for."""
    kinds = category_kinds(module)
    return sorted(text for text, kind in texts.items() if kind in kinds)
