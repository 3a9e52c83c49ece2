"""A built-in network together with the reading that its claim assumes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.builtin.table import DATE, GAP, KINDS, NUMBER, Encoding
from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.network import Network, TaskType, full_precision
from adlcert.certificate.predictor import answers_of
from adlcert.certificate.sample import BATCH, Sample
from adlcert.errors import InputError
from adlcert.inputs.builtin import read_like
from adlcert.inputs.data.examples import Array, Examples
from adlcert.inputs.data.labels import as_labels, numbered
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.data.samples import require_layout


class Prepared(nn.Module):
    """Call it on a DataFrame, arrays, Pillow images or a path, for a row of scores each, in the order of `classes`."""

    def __init__(self, network: nn.Module, reading: ReadingOptions, task: TaskType) -> None:
        super().__init__()
        self.network, self.reading, self.task = network, reading, task
        self.classes = as_labels(reading.classes or numbered(len(network.get_buffer("places"))))
        self.eval()

    def forward(self, data: Any) -> Tensor:
        return self._scores(data)[:, self.task != "classification" :]

    def predict(self, data: Any) -> Array:
        """Your own labels."""
        return in_own_labels(self._scores(data), self.task, self.reading.classes)

    def _scores(self, data: Any) -> Tensor:
        network = Network(self.network, device=self.network.get_buffer("places").device, task=self.task)
        return scores_on(network, read_new(data, self.reading, self.network, self.task)[1])


def scores_on(network: Network, sample: Sample) -> Tensor:
    with full_precision():
        return torch.cat([network.scores(inputs) for inputs, _ in sample.batches()])


def in_own_labels(scores: Tensor, task: TaskType, classes: Sequence[str] | None) -> Array:
    if (undefined := scores.isnan().any(1)).any():
        raise InputError(f"The network's scores for example {int(undefined.byte().argmax())} are not numbers.")
    answers = answers_of(scores, task).numpy()
    return as_labels(classes or numbered(scores.shape[1]))[answers] if task == "classification" else answers


def recorded_options(reading: ReadingOptions, task: TaskType) -> DataOptions:
    return DataOptions(reading.label, drop=reading.drop, group=reading.group, task=task)


def read_new(data: Any, reading: ReadingOptions, network: nn.Module, task: TaskType) -> tuple[Examples, Sample]:
    examples, sample = read_like(data, recorded_options(reading, task), reading, labelled=False)
    require_layout(sample, reading, "data")
    for encoding in (layer for layer in network.modules() if isinstance(layer, Encoding)):
        _require_same_kinds(sample, encoding, reading.columns)
    return examples, sample


def _require_same_kinds(sample: Sample, encoding: Encoding, names: list[str] | None) -> None:
    """Numbers that come as `12 kg`, or dates as milliseconds, would silently count as gaps or as far-off values."""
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
