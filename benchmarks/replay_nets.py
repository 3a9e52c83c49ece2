"""Networks of several kinds, and the plumbing that the replay's benchmarks share."""

import torch
from torch import Tensor, nn

from adlcert.certificate.sample import Sample
from benchmarks.nets import lenet, mlp
from benchmarks.norms import normalised, resnet18


def as_sample(x: Tensor, y: Tensor) -> Sample:
    return Sample(lambda positions: x[positions], y, tuple(map(str, range(int(y.max()) + 1))))


def four_convolutions() -> nn.Module:
    first = [*normalised(1, 32, 3), nn.ReLU(), *normalised(32, 32, 3), nn.MaxPool2d(2), nn.ReLU()]
    second = [*normalised(32, 64, 3), nn.ReLU(), *normalised(64, 64, 3), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(64 * 49, 10))


class Transformer(nn.Module):
    """Reads a 28×28 image as 16 patches."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.patches, self.places = nn.Conv2d(1, width, 7, 7), nn.Parameter(torch.zeros(1, 16, width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True, norm_first=True)
        self.body = nn.TransformerEncoder(layer, 3, nn.LayerNorm(width), enable_nested_tensor=False)
        self.head = nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(self.patches(x).flatten(2).mT + self.places).mean(1))


class Recurrent(nn.Module):
    """Reads a 28×28 image row by row."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.body, self.head = nn.LSTM(28, width, batch_first=True), nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x[:, 0])[0][:, -1])


def grey_resnet18() -> nn.Module:
    return resnet18(channels=1)


NETWORKS = {build.__name__: build for build in (lenet, mlp, four_convolutions, Transformer, Recurrent, grey_resnet18)}
