"""The layers that differ between training and prediction.

The network stays in eval mode, which switches off whatever else it would do at random. Only dropout and BatchNorm act.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.certificate.generator import Stream, words
from adlcert.certificate.proofs.replay.optimiser import dither

# For each kind, the trailing axes along which a mask is constant.
DROPOUTS = {nn.Dropout: 0, nn.Dropout1d: 1, nn.Dropout2d: 2, nn.Dropout3d: 3}
CALLS = 2**20  # of dropout in one pass, at most
KEPT_BITS = 12  # of BatchNorm's statistics


class Masks:
    """Gives a module's dropout layers their masks from the format's generator."""

    def __init__(self, module: nn.Module) -> None:
        self._index: int | None = None
        for layer in module.modules():
            if isinstance(layer, tuple(DROPOUTS)):
                layer.register_forward_hook(self._drop)

    def begin(self, part: int | None) -> None:
        """None switches dropout off."""
        self._index = None if part is None else part * CALLS

    def _drop(self, layer: Any, _: object, output: Tensor) -> Tensor:
        if self._index is None or not 0 < layer.p < 1:
            return output
        constant = next(axes for kind, axes in DROPOUTS.items() if isinstance(layer, kind))
        shape = output.shape[: max(1, output.ndim - constant)]
        count = math.prod(shape)
        draws = words(Stream.DROPOUT, self._index, -(-count // 4)).astype("<u8").view("<u2")[:count]
        self._index += 1
        kept = torch.from_numpy(draws >= math.floor(layer.p * 2**16)).view(*shape, *[1] * (output.ndim - len(shape)))
        return (output * kept.to(output.device)).div_(1 - layer.p)


def learning_norms(module: nn.Module, pretrained: bool) -> list[Any]:
    """The BatchNorm layers that use each part's own statistics. A frozen one keeps the reference's."""
    layers = (layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm))
    return [
        layer
        for layer in layers
        if layer.track_running_stats and (layer.weight.requires_grad if layer.affine else not pretrained)
    ]


def round_statistics(layer: Any) -> None:
    """The variance keeps 12 bits, and the mean is kept to the same share of the deviation."""
    mean, variance = layer.running_mean, layer.running_var
    exponents = [math.frexp(value + layer.eps)[1] for value in variance.tolist()]
    offsets = dither(1, len(exponents)).to(mean.device)
    for values, powers in (variance, exponents), (mean, [exponent // 2 for exponent in exponents]):
        grid = values.new_tensor([math.ldexp(1, power - KEPT_BITS) for power in powers])
        values.copy_((values / grid + offsets).floor() * grid)
