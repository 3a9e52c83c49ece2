"""Ordinary training, which knows nothing of certificates."""

import torch
from torch import Tensor, nn


def train(model: nn.Module, x: Tensor, y: Tensor, epochs: int = 5, batch: int = 128, seed: int = 0) -> nn.Module:
    """Adam at 0.001 on the cross-entropy, with a tenth of that rate in the last fifth of the steps."""
    generator = torch.Generator().manual_seed(seed)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x), generator=generator).split(batch)]
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [len(batches) * 4 // 5])
    model.train()
    for rows in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()
