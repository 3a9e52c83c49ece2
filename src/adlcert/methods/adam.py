"""Adam on one flat tensor, with its rate and step count on the device so that a CUDA graph can hold it."""

import torch
from torch import Tensor


class Adam:
    def __init__(self, like: Tensor, beta1: float, beta2: float = 0.99) -> None:
        self._beta1, self._beta2 = beta1, beta2
        self.moments = like.new_zeros(2, *like.shape)
        self.steps = like.new_zeros((), dtype=torch.float32)

    def step(self, values: Tensor, gradient: Tensor, rate: Tensor) -> None:
        """Overwrites `gradient`. A value whose gradient and moments are zero stays put."""
        first, second = self.moments
        self.steps += 1
        gradient.nan_to_num_(0, 0, 0).clamp_(-1e15, 1e15)
        torch._fused_adam_(
            *([values], [gradient], [first], [second], [], [self.steps]),
            lr=rate.float(),
            beta1=self._beta1,
            beta2=self._beta2,
            weight_decay=0,
            eps=1e-6,
            amsgrad=False,
            maximize=False,
        )
