"""The benchmarks' architectures, for 28×28 grey images in ten classes."""

from itertools import pairwise

from torch import nn

from benchmarks.described import build, describe

# These were found by trial and error on their own data, so their certificates pay for these bits.
DESCRIPTIONS = {
    "small_digits": describe(
        *[("conv", 8, 5, 1, 2), ("max", 3, 2, 1), ("relu",), ("instance norm",)],
        *[("conv", 12, 5, 1, 2), ("max", 3, 1, 1), ("relu",), ("mean", 5, 3, 0), ("layer norm",)],
        *[("flatten",), ("dense", 10)],
    ),
    "small_fashion": describe(
        *[("conv", 12, 5, 1, 2), ("max", 2, 2, 0), ("relu",), ("instance norm",)],
        *[("conv", 12, 5, 1, 2), ("relu",), ("mean", 4, 3, 1), ("layer norm",)],
        *[("flatten",), ("dense", 10)],
    ),
    "wavelet_digits": describe(
        *[("morlet", 8, 5, 2, 11, 4, 4, 1), ("rms", 11)],
        *[("morlet", 6, 4, 2, 11, 5, 3, 1), ("mean", 3, 2, 1), ("layer norm",)],
        *[("flatten",), ("dense", 10)],
    ),
    "wavelet_fashion": describe(
        *[("sqrt",), ("morlet", 8, 3, 1, 6, 2, 2, 1), ("sqrt",), ("mean", 4, 4, 0)],
        *[("conv", 16, 1, 1, 0), ("relu",), ("layer norm",)],
        *[("flatten",), ("dense", 10)],
    ),
}


def _dense(*widths: int, activation: type[nn.Module] = nn.ReLU) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), activation()]
    return layers[:-1]


def _pooled(inputs: int, outputs: int, padding: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 5, padding=padding), nn.ReLU(), nn.MaxPool2d(2)]


def lenet() -> nn.Module:
    """LeNet-5, with 61,706 parameters."""
    return nn.Sequential(*_pooled(1, 6, padding=2), *_pooled(6, 16), *_dense(400, 120, 84, 10))


def wide_lenet() -> nn.Module:
    """The network of Lotfi et al. (2022), with 431,080 parameters."""
    return nn.Sequential(*_pooled(1, 20), *_pooled(20, 50), *_dense(800, 500, 10))


def mlp(width: int = 100) -> nn.Module:
    return nn.Sequential(*_dense(784, width, 10))


def wide_mlp() -> nn.Module:
    """Two hidden layers of 1,024 units, with 1.9 million parameters."""
    return nn.Sequential(*_dense(784, 1024, 1024, 10))


def sigmoid_mlp(width: int = 100) -> nn.Module:
    """A member of the paper's own class."""
    return nn.Sequential(*_dense(784, width, 10, activation=nn.Sigmoid))


def small_digits() -> nn.Module:
    return build(DESCRIPTIONS["small_digits"])


def small_fashion() -> nn.Module:
    return build(DESCRIPTIONS["small_fashion"])


def wavelet_digits() -> nn.Module:
    return build(DESCRIPTIONS["wavelet_digits"])


def wavelet_fashion() -> nn.Module:
    return build(DESCRIPTIONS["wavelet_fashion"])
