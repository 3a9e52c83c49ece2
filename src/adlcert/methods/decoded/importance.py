"""Importance sampling. Most examples are easy and have no gradient, so hard ones come more often and weigh less."""

import torch
from torch import Tensor

UNSEEN = 1.0  # the hardness of an example that has not been drawn yet
FLOOR = 0.15  # added to every chance, as a share of the mean chance


class ImportanceSampler:
    def __init__(self, examples: int, hardness: Tensor | None, generator: torch.Generator) -> None:
        self._generator = generator
        self.hardness = torch.full((examples,), UNSEEN) if hardness is None else hardness.clone()  # ‖gradient‖²
        self.credit = torch.rand(examples, generator=generator)  # the draws that each example is owed

    def draw(self, steps: int, batch: int) -> tuple[Tensor, Tensor]:
        """Rows and their weights. Each example comes at regular gaps, so its noise cancels rather than adds up."""
        chances, count = self.hardness.sqrt(), steps * batch
        chances += FLOOR * chances.mean()
        self.credit += chances * (count / chances.sum()) - self.credit.mean()
        owed = self.credit.ceil().long().clamp_min(1)
        rows = torch.repeat_interleave(owed)
        earlier = torch.arange(len(rows)) - (owed.cumsum(0) - owed)[rows]
        rows = rows[(self.credit[rows] - earlier).topk(count, sorted=False).indices]
        self.credit -= rows.bincount(minlength=len(chances))
        rows = rows[torch.randperm(count, generator=self._generator)].view(steps, batch)
        return rows, chances.mean() / chances[rows]

    def update(self, rows: Tensor, gradient_sizes: Tensor) -> None:
        drawn, which = rows.flatten().unique(return_inverse=True)
        squared = which.bincount(gradient_sizes.square().flatten()) / which.bincount()
        before = self.hardness[drawn]
        self.hardness[drawn] = torch.where(before == UNSEEN, squared + 0.002, before.lerp(squared, 0.3))
        # Easy examples that were first seen together would otherwise all come back together.
        self.credit[drawn] += torch.rand(len(drawn), generator=self._generator) * (before == UNSEEN)
