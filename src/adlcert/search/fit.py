"""A diagonal Gaussian over the coded values, fitted to the loss plus the price of its information."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from adlcert.certificate.network import on_device
from adlcert.search.acceleration import Replayer, streamline
from adlcert.search.adam import Adam
from adlcert.search.estimate import IMITATION
from adlcert.search.plans import Plan
from adlcert.search.prior import Prior
from adlcert.search.task import Task

NOISE = 0.9  # of the Gaussian's own: refitting during coding cancels the rest
HEADER_EVERY = 8  # steps
NOISE_WINDOWS = 2**18  # a step's noise is a window on one pool, which is quicker than a fresh draw
UNSEEN = 1.0  # the hardness of an example that has not been drawn yet


@dataclass(frozen=True)
class Pace:
    price: float  # of a nat, in summed loss
    rate: float
    header_rate: float = 0


class Fit:
    def __init__(self, task: Task, plan: Plan, batch: int, memory: float) -> None:
        """`memory` is the number of steps over which `recent` averages."""
        self.task, self._batch, self._memory = task, batch, memory
        device, reference = task.device, task.reference
        self._mine = task.processes.positions(len(task.sample))
        self._inputs = on_device(task.sample.take(torch.zeros(batch, dtype=torch.int64)), device)
        module, self._network = task.build(reference)
        streamline(self._network, self._inputs)
        self.prior = Prior(module, plan, reference, device)

        self.posterior = torch.zeros(2, self.prior.size, device=device)
        self.mean, self.log_deviation = self.posterior
        if plan.posterior:
            self.posterior.copy_(torch.cat([plan.posterior[slot.name] for slot in self.prior.spread], 1))
        else:
            self.mean.copy_(self.prior.start_from(plan.start))
        self.free = torch.ones_like(self.mean)
        self._gradient = torch.zeros_like(self.posterior)
        self._adam, self._header_adam = Adam(self.posterior, 0.9), Adam(self.prior.header, 0.8)
        self._by_log_scale = torch.zeros_like(self.mean)
        self._by_tensor = [torch.zeros_like(slot.anchor) for slot in self.prior.moving]

        self._generator = torch.Generator().manual_seed(task.seed + task.processes.rank)
        self._pool = torch.randn(self.prior.size + NOISE_WINDOWS, generator=self._generator).mul_(NOISE).to(device)
        self._noise = torch.empty_like(self.mean)
        targets = [task.sample.labels] if task.imitated is None else [task.sample.labels, task.imitated]
        self._targets = torch.stack(targets, 1)[self._mine]
        self._shares = torch.tensor([1.0] if task.imitated is None else [1 - IMITATION, IMITATION], device=device)
        self._hardness = torch.full((len(self._mine),), UNSEEN)
        self._averages = torch.zeros(4)  # of the loss, the error and the disagreement; then their weight

        self._drawn = torch.zeros(batch, len(targets), dtype=torch.int64, device=device)
        self._weights = torch.zeros(batch, device=device)
        self._outcome = torch.zeros(3, batch, device=device)  # each example's loss, log-probability and class
        self._price, self._rate, self._header_rate = torch.zeros(3, device=device)
        self._learns_header = not plan.settled
        self._replayer = Replayer(device)

    def run(self, steps: int, pace: Pace) -> None:
        rows, weights = self._draw(steps)
        outcomes = self._outcome.new_empty(steps, *self._outcome.shape)
        self._price.fill_(pace.price)
        self._rate.fill_(pace.rate)
        self._header_rate.fill_(pace.header_rate)
        for step in self._load(rows, weights):
            self._replayer.run(self._loss_gradient)
            self.task.processes.average(self._gradient)
            self._replayer.run(self._step)
            outcomes[step] = self._outcome
            if self._learns_header and (step + 1) % HEADER_EVERY == 0:
                self._replayer.run(self._header_step) if self.task.processes.count == 1 else self._header_step()
        self._learn_from(rows, weights, self._targets[rows], outcomes.cpu())

    def loss_without(self, names: Collection[str], steps: int = 8) -> float:
        """The summed loss if these tensors had no spread. Until the fit runs on, each call uses the same draws."""
        before, kept = self._generator.get_state(), torch.ones_like(self.mean)
        for slot in self.prior.spread:
            kept[slot.span] = slot.name not in names
        total = torch.zeros((), device=self.task.device)
        for _ in self._load(*self._draw(steps)):
            self.prior.install((self.mean + self._noise * self.log_deviation.exp()) * kept)
            total += self._losses()[0].nan_to_num(1 / self.task.power) @ self._weights / steps
        self._generator.set_state(before)
        return float(self.task.processes.average(total))

    def fix(self, coordinates: Tensor, values: Tensor) -> None:
        self.mean[coordinates], self.free[coordinates] = values, 0

    def bits(self, span: slice = slice(None)) -> float:
        """The information that the free coordinates still need: their KL divergence from the standard normal."""
        mean, log_deviation = self.posterior[:, span]
        nats = (mean.square() + (2 * log_deviation).expm1()) / 2 - log_deviation
        return float(nats @ self.free[span]) / math.log(2)

    def recent(self) -> tuple[float, float, float]:
        """The noisy network's loss, error and disagreement of late."""
        loss, error, disagreement = (self._averages[:3] / self._averages[3].clamp_min(1e-30)).tolist()
        return loss, min(error, 1), min(disagreement, 1) * (self.task.imitated is not None)

    def memory(self) -> dict[str, Tensor]:
        """Everything that changes as the fit runs, to be saved, or overwritten by `recall`."""
        return {
            "posterior": self.posterior,
            "free": self.free,
            "header": self.prior.header,
            "learned": self.prior.learned,
            "moments": self._adam.moments,
            "steps": self._adam.steps,
            "header moments": self._header_adam.moments,
            "header steps": self._header_adam.steps,
            "hardness": self._hardness,
            "averages": self._averages,
            "generator": self._generator.get_state(),
        }

    def recall(self, memory: dict[str, Any]) -> None:
        for name, tensor in self.memory().items():
            tensor.copy_(memory[name])
        self._generator.set_state(memory["generator"])
        self.prior.refresh()

    def _draw(self, steps: int) -> tuple[Tensor, Tensor]:
        """Most examples are easy and have no gradient, so draw the hard ones more often, and weigh them less."""
        chances = self._hardness.sqrt().double()
        chances += 0.15 * chances.mean()
        ends = chances.cumsum(0)
        points = torch.rand(steps, self._batch, generator=self._generator, dtype=torch.float64) * ends[-1]
        rows = torch.searchsorted(ends, points).clamp_max(len(ends) - 1)
        return rows, (chances.mean() / chances[rows]).float()

    def _load(self, rows: Tensor, weights: Tensor) -> Iterator[int]:
        """Put each step's batch and noise into the fixed tensors that a captured graph reads."""
        offsets = torch.randint(NOISE_WINDOWS, (len(rows),), generator=self._generator).tolist()
        targets, positions = self._targets[rows].to(self.task.device), self._mine[rows]
        scaled = (weights * (len(self.task.sample) / self._batch)).to(self.task.device)
        for step, offset in enumerate(offsets):
            fetched = self.task.sample.take(positions[step])
            for kept, new in zip(tree_leaves(self._inputs), tree_leaves(fetched), strict=True):
                kept.copy_(new, non_blocking=True)
            self._drawn.copy_(targets[step])
            self._weights.copy_(scaled[step])
            self._noise.copy_(self._pool[offset : offset + len(self._noise)])
            yield step

    def _losses(self) -> tuple[Tensor, Tensor, Tensor]:
        scores = self._network.scores(self._inputs)
        log_chances = scores.log_softmax(1).gather(1, self._drawn)
        return (self.task.power * log_chances).expm1() @ self._shares / -self.task.power, log_chances, scores

    def _learn_from(self, rows: Tensor, weights: Tensor, targets: Tensor, outcomes: Tensor) -> None:
        loss, log_chance, predicted = outcomes.nan_to_num(0, 0, -100).unbind(1)
        pull = ((self.task.power * log_chance).exp() + 0.05) * -log_chance.expm1()
        drawn, which = rows.unique(return_inverse=True)
        squared = which.flatten().bincount(pull.square().flatten()) / which.flatten().bincount()
        before = self._hardness[drawn]
        self._hardness[drawn] = torch.where(before == UNSEEN, squared + 0.002, before.lerp(squared, 0.3))
        measures = torch.stack(
            [loss, predicted != targets[..., 0], predicted != targets[..., -1], torch.ones_like(loss)]
        )
        means = self.task.processes.average((measures * weights).mean((1, 2)))
        self._averages.lerp_(means, -math.expm1(-len(rows) / self._memory))

    def _loss_gradient(self) -> None:
        shift = self._noise.mul_(self.log_deviation.exp()).mul_(self.free)
        values = self.mean + shift
        self.prior.install(values)
        with torch.enable_grad():
            losses, log_chances, scores = self._losses()
            moving = [slot.tensor for slot in self.prior.moving]
            gradients = list(torch.autograd.grad(losses @ self._weights, moving, materialize_grads=True))
        torch.stack([losses, log_chances.amin(1), scores.argmax(1).float()], out=self._outcome)
        by_mean, by_log_deviation = self._gradient
        self.prior.pull_back(gradients, out=by_mean)
        torch.mul(by_mean, shift, out=by_log_deviation)
        if self._learns_header:
            self._by_log_scale.addcmul_(by_mean, values)
            torch._foreach_add_(self._by_tensor, gradients)

    def _step(self) -> None:
        self._gradient[0].addcmul_(self.mean, self._price)
        self._gradient[1].addcmul_((2 * self.log_deviation).expm1_(), self._price)
        self._adam.step(self.posterior, self._gradient, self._rate if self._learns_header else self._rate * self.free)
        self.log_deviation.clamp_(-6, 0.5)

    def _header_step(self) -> None:
        gradient = self.task.processes.average(self.prior.header_gradient(self._by_log_scale, self._by_tensor))
        self._header_adam.step(self.prior.header, gradient, self._header_rate * self.prior.learned)
        torch._foreach_zero_([self._by_log_scale, *self._by_tensor])
        self.prior.refresh()
