"""Small models and data, and the comparison that most rows of the input tests make."""

import numpy as np
import pytest
import torch
from torch import nn

from adlcert.errors import InputError
from adlcert.inputs.data.options import DataOptions
from adlcert.inputs.models.architecture import read_architecture
from adlcert.inputs.task import read_task

_generator = np.random.default_rng(0)
LABELS = np.array([2, 0, 1, 1, 0, 2, 2, 1, 0, 0, 1, 2])
VECTORS = _generator.normal(0, 20, (12, 4)).round(2).astype(np.float32)
GREY = _generator.integers(0, 256, (12, 6, 6), dtype=np.uint8)
COLOUR = _generator.integers(0, 256, (12, 6, 6, 3), dtype=np.uint8)
TOKENS = _generator.integers(0, 9, (12, 5))


def linear(classes=3):
    return nn.Linear(4, classes)


def convolutional(channels=1):
    return nn.Sequential(nn.Conv2d(channels, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3))


class Ending(nn.Module):
    """A linear layer, and then `finish`."""

    def __init__(self, finish, outputs=3):
        super().__init__()
        self.layer, self.finish = nn.Linear(4, outputs), finish

    def forward(self, x):
        return self.finish(self.layer(x))


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 3)

    def forward(self, input_ids, attention_mask=None):
        vectors = self.embedding(input_ids)
        return (vectors if attention_mask is None else vectors * attention_mask[..., None]).sum(1)


class Touches:
    """Creates a file if it is really unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def read(model, data, *, labelled=True, **options):
    return read_task(read_architecture(model), data, DataOptions(**options), labelled=labelled)[:2]


def read_first(model, data, **options):
    """What `read_more` needs."""
    architecture = read_architecture(model)
    return architecture, read_task(architecture, data, DataOptions(**options))[1]


def sample_of(model, data, **options):
    return read(model, data, **options)[1]


def everything(sample):
    return sample.take(torch.arange(len(sample)))


def to_tensor(images):
    """What torchvision's ToTensor does to each image."""
    batch = torch.from_numpy(images if images.ndim == 4 else images[..., None])
    return batch.permute(0, 3, 1, 2).contiguous().to(torch.float32).div(255)


def assert_holds(sample, inputs=VECTORS, labels=LABELS):
    """Equal bit for bit, and of equal type and shape."""
    torch.testing.assert_close(everything(sample), torch.as_tensor(inputs), rtol=0, atol=0)
    torch.testing.assert_close(sample.labels, torch.as_tensor(labels), rtol=0, atol=0)


def refused(pattern):
    return pytest.raises(InputError, match=f"(?s){pattern}")
