"""Datasets and DataLoaders, read one example at a time and never kept."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler, WeightedRandomSampler

from adlcert.errors import InputError
from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import Array, DataRequest, Examples, Fields, as_array, from_arrays, stacked
from adlcert.inputs.data.images import as_shown
from adlcert.inputs.data.left_out import single_value
from adlcert.inputs.data.roles import Split, choose_fields, name_parts

_WHOLE_DATASET = (SequentialSampler, RandomSampler, WeightedRandomSampler, DistributedSampler)


def read(data: Any, request: DataRequest) -> Examples | None:
    """Of a DataLoader, only a sampler's subset and the collate_fn are kept."""
    if isinstance(data, torch_data.DataLoader):
        collate = None if data.collate_fn is torch_data.default_collate else data.collate_fn
        return _from_dataset(loader_dataset(data), request, collate)
    if isinstance(data, torch_data.Dataset) or (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        return _from_dataset(data, request, None)
    return None


def loader_dataset(loader: torch_data.DataLoader[Any]) -> Any:
    """The part of its dataset that a loader draws from."""
    dataset: Any = loader.dataset
    require_positions(dataset)
    sampler: Any = loader.batch_sampler
    if type(sampler) is torch_data.BatchSampler:
        sampler = sampler.sampler
    if type(sampler) is torch_data.SubsetRandomSampler:
        sampler = sampler.indices
    elif type(sampler) in _WHOLE_DATASET and (source := getattr(sampler, "data_source", dataset)) is not dataset:
        sampler = range(len(source))  # it draws positions below this length, whatever `source` holds
    if isinstance(sampler, list | tuple | range | np.ndarray | torch.Tensor) and np.ndim(sampler[:1]) == 1:
        dataset = torch_data.Subset(dataset, sorted(int(index) for index in sampler))
    elif type(sampler) not in _WHOLE_DATASET:
        raise InputError(
            "Cannot tell which examples this DataLoader covers: it has a sampler of its own, or batch_size=None. "
            "Pass `loader.dataset`, or `torch.utils.data.Subset(loader.dataset, indices)`."
        )
    return dataset


def require_positions(dataset: Any) -> None:
    if isinstance(dataset, torch_data.IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError(
            "The Dataset has no length or no positions, but the search draws examples by position. "
            "Give it `__len__` and `__getitem__`, or save the examples as .npy files, which may exceed memory."
        )


def _from_dataset(dataset: Any, request: DataRequest, collate: Callable[[list[Any]], Any] | None) -> Examples:
    require_positions(dataset)
    if collate is None and (quick := _from_tensor_dataset(dataset, request)):
        return quick

    def example(position: int) -> Split:
        if collate is None:
            return _split(dataset[position], request)
        # Collated alone, an example cannot be padded to, scaled by or mixed with the others.
        inputs, label, unused = _split(collate([dataset[position]]), request)
        inputs = {key: _only_row(value) for key, value in inputs.items()}
        return inputs, None if label is None else _only_row(label), unused

    def fetch(positions: Array) -> Fields:
        with users_code("Reading the Dataset"):
            rows = [example(position)[0] for position in positions.tolist()]
            return stacked([{key: _item_array(value, request) for key, value in row.items()} for row in rows])

    with users_code("Reading the Dataset"):
        count = len(dataset)
        labels = []
        unused: dict[str, list[Any]] = {name: [] for name in example(0)[2]} if count else {}
        for position in range(count if request.labelled or unused else 0):
            _, label, rest = example(position)
            if request.labelled:
                labels.append(np.array(_item_array(label, request)))
            for name, values in unused.items():
                values.append(single_value(rest.get(name)))
    decisions = ("The DataLoader's collate_fn is applied to one example at a time.",) if collate else ()
    known = as_array(labels, "The labels") if request.labelled else None
    return Examples(count, fetch, known, decisions, left_out=unused, slow=True)


def _from_tensor_dataset(dataset: Any, request: DataRequest) -> Examples | None:
    """A TensorDataset, or a Subset of one, is indexed a batch at a time."""
    if type(dataset) is torch_data.TensorDataset:
        return from_arrays(*name_parts(dataset.tensors, request))
    if type(dataset) is torch_data.Subset and (whole := _from_tensor_dataset(dataset.dataset, request)):
        with users_code("Reading the Subset"):
            kept = np.arange(whole.count)[np.asarray(dataset.indices, dtype=np.int64)]
        labels = None if whole.labels is None else whole.labels[kept]
        return replace(whole, count=len(kept), fetch=lambda positions: whole.fetch(kept[positions]), labels=labels)
    return None


def _split(item: Any, request: DataRequest) -> Split:
    if isinstance(item, Mapping):
        return choose_fields(item, request, "the Dataset")
    is_vector = isinstance(item, list) and not request.labelled and all(np.isscalar(value) for value in item)
    return name_parts(item if isinstance(item, tuple | list) and not is_vector else [item], request)


def _item_array(value: Any, request: DataRequest) -> Array:
    value = as_shown(value, request.format) if hasattr(value, "getbands") else value
    if hasattr(value, "getbands") and value.mode not in ("L", "RGB"):  # a Pillow image, whose numbers are not colours
        value = value.convert("L" if value.mode in ("1", "LA") else "RGB")
    return as_array(value, "The Dataset's examples")


def _only_row(batch: Any) -> Array:
    array = as_array(batch, "The collated examples")
    if array.shape[:1] != (1,):
        raise InputError(
            f"The DataLoader's collate_fn turns one example into shape {array.shape}. "
            "It must put the examples along the first axis (batch_first=True), and neither add nor drop any."
        )
    return array[0]
