"""Adam on one flat tensor, with its rate and step count on the device so that a CUDA graph can hold it."""

import torch
from torch import Tensor


class Adam:
    def __init__(self, like: Tensor, momentum: float, memory: float = 0.99) -> None:
        self._momentum, self._memory = momentum, memory
        self.moments = like.new_zeros(2, *like.shape)
        self.steps = like.new_zeros(())

    def step(self, values: Tensor, gradient: Tensor, rate: Tensor) -> None:
        """Overwrites `gradient`."""
        first, second = self.moments
        self.steps += 1
        gradient.nan_to_num_(0, 0, 0).clamp_(-1e15, 1e15)
        first.lerp_(gradient, 1 - self._momentum)
        second.lerp_(gradient.square_().add_(1e-12), 1 - self._memory)
        unbiased = (1 - self._memory**self.steps).sqrt() / (1 - self._momentum**self.steps)
        values.addcmul_(torch.rsqrt(second, out=gradient).mul_(first), rate * unbiased, value=-1)
