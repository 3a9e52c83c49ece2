"""The network for images: three stages of convolution, pooling and BatchNorm, with a residual layer in the middle."""

import torch
from torch import Tensor, nn

from adlcert.certificate.state import State

LONGEST_SIDE = 48  # larger images are averaged down first


class WithSkip(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class ImageNetwork(nn.Module):
    shape: Tensor  # channels, rows and columns

    def __init__(self, shape: list[int], width: int, outputs: int) -> None:
        super().__init__()
        channels, rows, columns = shape
        self.register_buffer("shape", torch.tensor(shape))
        down, across = (-(-side // LONGEST_SIDE) for side in (rows, columns))
        places = -(-(rows // down) // 8) * -(-(columns // across) // 8)
        self.layers = nn.Sequential(
            nn.AvgPool2d((down, across)) if down * across > 1 else nn.Identity(),
            nn.Sequential(*_stage(channels, width)),
            nn.Sequential(*_stage(width, 2 * width)),
            WithSkip(*_stage(2 * width, 2 * width, pooled=False)),
            nn.Sequential(*_stage(2 * width, 3 * width)),
            nn.Flatten(),
            nn.Linear(3 * width * places, outputs),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)

    @classmethod
    def shaped_for(cls, state: State) -> "ImageNetwork":
        return cls(state["shape"].tolist(), len(state["layers.1.0.weight"]), len(state["layers.6.weight"]))


def _stage(inputs: int, outputs: int, pooled: bool = True) -> list[nn.Module]:
    pool = [nn.MaxPool2d(2, ceil_mode=True)] if pooled else []
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pool, nn.BatchNorm2d(outputs), nn.ReLU()]
