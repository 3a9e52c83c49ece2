"""A diagonal Gaussian over the coded values, fitted to the loss plus the price of its information."""

import math
from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from adlcert.certificate.network import on_device
from adlcert.certificate.sample import BATCH
from adlcert.methods.adam import Adam
from adlcert.methods.decoded.acceleration import CudaGraphs, speed_up
from adlcert.methods.decoded.hyperparameters import Hyperparameters
from adlcert.methods.decoded.importance import ImportanceSampler
from adlcert.methods.decoded.objective import objective_of
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.decoded.prior import Prior
from adlcert.methods.problem import Problem

DEVIATIONS_EVERY, HEADER_EVERY = 4, 8  # steps
NOISE_OFFSETS = 2**18  # a step's noise is a random slice of one pool, which is quicker than a fresh draw


@dataclass(frozen=True)
class StepSettings:
    price: float  # the weight of the KL divergence: what one nat is worth, in summed loss
    rate: float  # the learning rate
    header_rate: float = 0
    noise: float = 1  # as a share of the Gaussian's own
    sharpness: float = 1  # multiplies the scores


class Fit:
    def __init__(self, problem: Problem, plan: Plan, hyper: Hyperparameters, window: float) -> None:
        """`window` is the number of steps over which `recent` averages."""
        self.problem, self._batch, self._power, self._window = problem, hyper.batch, hyper.loss_power, window
        device, reference, batch = problem.device, problem.reference, hyper.batch
        self._shard = problem.processes.positions(len(problem.sample))
        self._inputs = on_device(problem.sample.take(torch.zeros(batch, dtype=torch.int64)), device)
        module, self._network = problem.build(reference)
        speed_up(self._network, self._inputs)
        self.prior = Prior(module, plan, reference, device)

        self.posterior = torch.zeros(2, self.prior.size, device=device)
        self.mean, self.log_deviation = self.posterior
        if plan.posterior:
            self.posterior.copy_(torch.cat([plan.posterior[coded.name] for coded in self.prior.spread], 1))
        else:
            self.mean.copy_(self.prior.start_from(plan.start))
        self.free = torch.ones_like(self.mean)  # 0 where coding has fixed the value
        self._deviations_every = DEVIATIONS_EVERY if hyper.refit_strength == 1 else 1  # a short fit needs every step
        share = self._deviations_every / DEVIATIONS_EVERY
        self._adams = {
            "mean": Adam(self.mean, 0.9),
            "deviation": Adam(self.log_deviation, 0.7**share, 0.97**share),
            "header": Adam(self.prior.header, 0.8),
        }
        self._deviation, self._values = torch.zeros(2, self.prior.size, device=device)
        self._mean_grad, self._deviation_grad, self._log_scale_grad = torch.zeros(3, self.prior.size, device=device)
        self._tensor_grads = [torch.zeros_like(coded.anchor) for coded in self.prior.moving]

        self._generator = torch.Generator().manual_seed(problem.seed + problem.processes.rank)
        self._noise_pool = torch.randn(self.prior.size + NOISE_OFFSETS, generator=self._generator).to(device)
        self._noise = torch.empty_like(self.mean)
        self.objective = objective_of(problem)
        self._targets, self._weights = self.objective.targets[self._shard], self.objective.weights[self._shard]
        self.sampler = ImportanceSampler(len(self._shard), plan.hardness, self._generator)
        self._averages = torch.zeros(4)  # of the loss, the error and the disagreement; then their weight

        self._batch_targets = self._targets.new_zeros(batch, *self._targets.shape[1:], device=device)
        self._batch_weights = torch.zeros(batch, device=device)
        self._outcome = torch.zeros(3, batch, device=device)  # each example's loss, and the objective's notes
        self._settings = torch.zeros(5, device=device)
        self._price, self._rate, self._header_rate, self._noise_share, self._sharpness = self._settings
        self._learns_header = not plan.header_is_final
        self._graphs = CudaGraphs(device)

    def run(self, steps: int, settings: StepSettings) -> None:
        """Only the means move at every step. The rest moves less often, on summed gradients, which is much cheaper."""
        rows, weights = self.sampler.draw(steps, self._batch)
        outcomes = self._outcome.new_empty(steps, *self._outcome.shape)
        self._set(settings)
        for step in self._load(rows, weights):
            self._graphs.run(self._loss_gradient)
            self.problem.processes.average(self._mean_grad)
            self._graphs.run(self._mean_step)
            outcomes[step] = self._outcome
            if (step + 1) % self._deviations_every == 0:
                self.problem.processes.average(self._deviation_grad)
                self._graphs.run(self._deviation_step)
            if self._learns_header and (step + 1) % HEADER_EVERY == 0:
                self._graphs.run(self._header_step) if self.problem.processes.count == 1 else self._header_step()
        self._record(rows, weights, self._targets[rows], outcomes.cpu())

    def loss_without(self, names: Collection[str], noise: float, steps: int = 8) -> float:
        """The summed loss if these tensors had no spread. Until the fit runs on, each call uses the same draws."""
        before, kept = (self._generator.get_state(), self.sampler.credit.clone()), torch.ones_like(self.mean)
        for coded in self.prior.spread:
            kept[coded.span] = coded.name not in names
        total = torch.zeros((), device=self.problem.device)
        self._set(StepSettings(0, 0, noise=noise))
        for _ in self._load(*self.sampler.draw(steps, self._batch)):
            self.prior.set_weights((self.mean + self._noise * self._deviation) * kept)
            total += self._losses()[0].nan_to_num(1 / self._power) @ self._batch_weights / steps
        self._generator.set_state(before[0])
        self.sampler.credit.copy_(before[1])
        return float(self.problem.processes.average(total))

    def scores(self, values: Tensor, positions: Tensor) -> Tensor:
        self.prior.set_weights(values)
        return torch.cat([self._network.scores(self.problem.sample.take(some)) for some in positions.split(BATCH)])

    def fix(self, coordinates: Tensor, values: Tensor) -> None:
        self.mean[coordinates], self.free[coordinates] = values, 0
        self._adams["mean"].moments[:, coordinates] = 0

    def bits(self, span: slice = slice(None)) -> float:
        """The information that the free coordinates still need: their KL divergence from the standard normal."""
        mean, log_deviation = self.posterior[:, span]
        nats = (mean.square() + (2 * log_deviation).expm1()) / 2 - log_deviation
        return float(nats @ self.free[span]) / math.log(2)

    def recent(self) -> tuple[float, float, float]:
        """The noisy network's loss, error and disagreement of late."""
        loss, error, disagreement = (self._averages[:3] / self._averages[3].clamp_min(1e-30)).tolist()
        return loss, min(error, 1), 0 if self.problem.imitated is None else min(disagreement, 1)

    def state_dict(self) -> dict[str, Tensor]:
        """Everything that changes as the fit runs, to be saved, or overwritten by `load_state_dict`."""
        return {
            "posterior": self.posterior,
            "free": self.free,
            "header": self.prior.header,
            "learned": self.prior.learned,
            **{f"{name} moments": adam.moments for name, adam in self._adams.items()},
            **{f"{name} steps": adam.steps for name, adam in self._adams.items()},
            "hardness": self.sampler.hardness,
            "credit": self.sampler.credit,
            "averages": self._averages,
            "generator": self._generator.get_state(),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(saved[name])
        self._generator.set_state(saved["generator"])
        self.prior.refresh()

    def _set(self, settings: StepSettings) -> None:
        self._settings.copy_(torch.tensor(astuple(settings)))
        self._refresh_deviation()

    def _refresh_deviation(self) -> None:
        torch.exp(self.log_deviation, out=self._deviation).mul_(self.free).mul_(self._noise_share)

    def _load(self, rows: Tensor, weights: Tensor) -> Iterator[int]:
        """Put each step's batch and noise into the fixed tensors that a captured graph reads."""
        offsets = torch.randint(NOISE_OFFSETS, (len(rows),), generator=self._generator).tolist()
        targets, positions = self._targets[rows].to(self.problem.device), self._shard[rows]
        scaled = (weights * self._weights[rows] * (self.objective.draws / self._batch)).to(self.problem.device)
        for step, offset in enumerate(offsets):
            fetched = self.problem.sample.take(positions[step])
            for kept, new in zip(tree_leaves(self._inputs), tree_leaves(fetched), strict=True):
                kept.copy_(new, non_blocking=True)
            self._batch_targets.copy_(targets[step])
            self._batch_weights.copy_(scaled[step])
            self._noise.copy_(self._noise_pool[offset : offset + len(self._noise)])
            yield step

    def _losses(self) -> tuple[Tensor, Tensor, Tensor]:
        scores = self._network.scores(self._inputs)
        return *self.objective.losses(scores, self._batch_targets, self._power, self._sharpness), scores

    def _record(self, rows: Tensor, weights: Tensor, targets: Tensor, outcomes: Tensor) -> None:
        loss, error, disagreement, size = self.objective.read(outcomes, targets, self._power)
        self.sampler.update(rows, size * self._weights[rows])
        measures = torch.stack([loss, error, disagreement, torch.ones_like(loss)])
        means = self.problem.processes.average((measures * (weights * self._weights[rows])).mean((1, 2)))
        self._averages.lerp_(means, -math.expm1(-len(rows) / self._window))

    def _loss_gradient(self) -> None:
        self.prior.set_weights(torch.addcmul(self.mean, self._noise, self._deviation, out=self._values))
        with torch.enable_grad():
            losses, reused, scores = self._losses()
            moving = [coded.tensor for coded in self.prior.moving]
            found = torch.autograd.grad(losses @ self._batch_weights, moving, materialize_grads=True)
        gradients = [gradient.to_dense() for gradient in found]  # an embedding's may be sparse
        torch.stack([losses, *self.objective.notes(scores, self._batch_targets, reused)], out=self._outcome)
        self.prior.coordinate_gradient(gradients, out=self._mean_grad)
        self._deviation_grad.addcmul_(self._mean_grad, self._noise)
        if self._learns_header:
            self._log_scale_grad.addcmul_(self._mean_grad, self._values)
            torch._foreach_add_(self._tensor_grads, gradients)

    def _mean_step(self) -> None:
        gradient = self._mean_grad.addcmul_(self.mean, self._price).mul_(self.free)
        self._adams["mean"].step(self.mean, gradient, self._rate)

    def _deviation_step(self) -> None:
        gradient = self._deviation_grad.mul_(self._deviation)
        gradient.addcmul_(self.log_deviation.mul(2).exp_().sub_(1), self._price, value=self._deviations_every)
        self._adams["deviation"].step(self.log_deviation, gradient, self._deviations_every**0.5 * self._rate)
        self.log_deviation.clamp_(-6, 0.5)
        self._deviation_grad.zero_()
        self._refresh_deviation()

    def _header_step(self) -> None:
        gradient = self.problem.processes.average(self.prior.header_gradient(self._log_scale_grad, self._tensor_grads))
        self._adams["header"].moments.mul_(self.prior.learned)
        self._adams["header"].step(self.prior.header, gradient, self._header_rate)
        torch._foreach_zero_([self._log_scale_grad, *self._tensor_grads])
        self.prior.refresh()
