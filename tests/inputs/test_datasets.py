import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils import data
from torch.utils.data import DataLoader, Subset, TensorDataset

from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.task import read_more
from tests.inputs.common import (
    COLOUR,
    LABELS,
    TOKENS,
    VECTORS,
    Text,
    assert_holds,
    convolutional,
    everything,
    linear,
    read,
    read_first,
    refused,
    sample_of,
    to_tensor,
)

X, Y = torch.from_numpy(VECTORS), torch.from_numpy(LABELS)
TENSORS = TensorDataset(X, Y)


class Made(data.Dataset):
    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.make(index)


PAIRS = Made(lambda index: (X[index], int(Y[index])))


@pytest.mark.parametrize(
    "dataset",
    [
        TENSORS,
        PAIRS,
        list(zip(VECTORS, LABELS, strict=True)),
        data.ConcatDataset([Subset(TENSORS, range(5)), Subset(PAIRS, range(5, 12))]),
        Made(lambda index: {"image": VECTORS[index], "label": LABELS[index], "path": "a.png", "idx": index}),
    ],
)
@pytest.mark.parametrize(
    "load",
    [
        lambda dataset: dataset,
        lambda dataset: DataLoader(dataset, 5, shuffle=True, drop_last=True),
        lambda dataset: DataLoader(dataset, 5, sampler=data.WeightedRandomSampler(range(1, 13), 40)),
        lambda dataset: DataLoader(dataset, 5, sampler=data.DistributedSampler(dataset, 2, 1)),
    ],
)
def test_the_whole_dataset_once_through(dataset, load):
    architecture, sample = read_first(linear, load(dataset))
    assert_holds(sample)
    assert_holds(read_more(architecture, sample, load(dataset), DataOptions(), labelled=False), labels=0 * Y)


@pytest.mark.parametrize("dataset", [TENSORS, PAIRS])
@pytest.mark.parametrize(
    ("sampler", "kept"),
    [
        (data.SubsetRandomSampler(torch.tensor([9, 2, 5])), [2, 5, 9]),
        ([9, 2, 5], [2, 5, 9]),
        (data.RandomSampler(range(3)), [0, 1, 2]),
    ],
)
def test_a_subset_sampler_keeps_its_subset(dataset, sampler, kept):
    assert_holds(sample_of(linear, DataLoader(dataset, 2, sampler=sampler)), X[kept], Y[kept])


def test_pillow_images_are_what_to_tensor_gives():
    dataset = Made(lambda index: (Image.fromarray(COLOUR[index]).convert("RGBA"), LABELS[index]))
    assert_holds(sample_of(convolutional(3), dataset), to_tensor(COLOUR))


def test_dict_batches_with_several_inputs():
    dataset = Made(lambda i: {"input_ids": TOKENS[i].tolist(), "attention_mask": TOKENS[i] > 1, "labels": LABELS[i]})
    expected = {"input_ids": torch.tensor(TOKENS), "attention_mask": torch.tensor(TOKENS > 1)}
    torch.testing.assert_close(everything(sample_of(Text, DataLoader(dataset, 4))), expected)


def test_random_augmentation_stays_visible_and_reading_draws_nothing():
    before = torch.get_rng_state()
    sample = sample_of(linear, Made(lambda index: (X[index] + torch.rand(4), Y[index])))
    assert torch.equal(torch.get_rng_state(), before)
    assert not torch.equal(everything(sample), everything(sample))


def test_a_collate_fn_is_honoured_but_cannot_mix_examples():
    def doubles_and_mixes(items):
        inputs, labels = data.default_collate(items)
        return inputs + inputs.roll(1, 0), labels

    assert_holds(sample_of(linear, DataLoader(PAIRS, 4, collate_fn=doubles_and_mixes)), 2 * X)


def test_padding_to_a_fixed_length_is_honoured_and_to_the_longest_refused():
    ragged = Made(lambda index: (torch.tensor(TOKENS[index, : 2 + index % 3]), Y[index]))

    def to_longest(items):
        tokens, labels = zip(*items, strict=True)
        return nn.utils.rnn.pad_sequence(tokens, batch_first=True), torch.stack(labels)

    def to_five(items):
        tokens, labels = to_longest(items)
        return nn.functional.pad(tokens, (0, 5 - tokens.shape[1])), labels

    expected = torch.tensor(TOKENS) * (torch.arange(5) < 2 + torch.arange(12)[:, None] % 3)
    assert_holds(sample_of(Text, DataLoader(ragged, 4, collate_fn=to_five)), expected)
    with refused("differ in shape.*fixed beforehand"):
        read(Text, DataLoader(ragged, 4, collate_fn=to_longest))


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(TENSORS)


class EveryOther(data.Sampler):
    def __iter__(self):
        return iter(range(0, 12, 2))


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (DataLoader(Stream()), "no positions"),
        (DataLoader(TENSORS, sampler=EveryOther()), "Cannot tell which examples"),
        (DataLoader(TENSORS, batch_sampler=[[0, 1], [2, 3]]), "Cannot tell which examples"),
        (Made(lambda index: (X[index], Y[index], index)), "3 parts"),
        (Made(lambda index: X[index]), "no labels"),
        (Made(lambda index: (X[index + 1], 0)), r"test_datasets.py, line \d+: IndexError"),
        (Subset(TENSORS, []), "no rows"),
    ],
)
def test_an_unclear_dataset_is_refused(dataset, message):
    with refused(message):
        read(linear, dataset)
