"""What a search minimises for a goal: a smooth loss, the weight of each example, and the price of a bit.

An example's error is its loss in [0, 1] as the goal counts it. Its targets are its label and, when disagreement counts
too, the answer of the user's network.
"""

import math
from abc import ABC, abstractmethod
from statistics import fmean, harmonic_mean

import torch
from torch import Tensor
from torch.nn import functional as F

from adlcert.certificate.budget import Budget
from adlcert.certificate.counting import Counted, shares
from adlcert.certificate.goal import Goal
from adlcert.certificate.metrics.auc import Auc
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.metrics.log_loss import LogLoss
from adlcert.certificate.metrics.recall import Recall, Sensitivity
from adlcert.certificate.metrics.regression import RootMeanSquaredError
from adlcert.certificate.metrics.top_k import TopK
from adlcert.certificate.mistakes import AUTHORS_TOLERANCE, margins
from adlcert.certificate.network import Network, full_precision
from adlcert.certificate.proofs.replay.loss import example_weights
from adlcert.certificate.sample import BATCH
from adlcert.methods.estimate import DISAGREEMENT_WEIGHT, PRICE_FACTOR, estimated_bound, price_of_a_nat
from adlcert.methods.problem import Problem


def objective_of(problem: Problem) -> "Objective":
    metrics = [metric for metric in problem.goal.metrics if metric.is_distance or problem.imitated is None]
    # Sensitivity alone would be best served by calling everything positive.
    metrics = list(dict.fromkeys(Recall() if isinstance(metric, Sensitivity) else metric for metric in metrics))
    if problem.sample.task == "classification":
        return (Probabilities if any(isinstance(metric, LogLoss) for metric in metrics) else Classes)(problem, metrics)
    return (Numbers if problem.sample.task == "regression" else Labels)(problem, metrics)


class Objective(ABC):
    def __init__(self, problem: Problem, metrics: list[Metric]) -> None:
        self._problem, self._metrics, sample = problem, sorted(metrics, key=lambda each: each.name), problem.sample
        balanced = any(metric.weighs_classes for metric in metrics) or metrics == [Auc()]
        weights = example_weights(Goal((Recall(),)) if balanced else Goal(), sample)
        self.is_even = weights is None
        self.weights = torch.ones(len(sample)) if weights is None else weights.float()  # of mean 1
        self.draws: float = sample.group_count or len(sample)  # the independent ones, which pay for the bits
        if balanced:  # each class has a bound of its own, so a rare one sets the price
            draws = torch.arange(len(sample)) if sample.groups is None else sample.groups
            cells = (draws * len(sample.classes) + sample.labels).unique()
            self.draws = harmonic_mean((cells % len(sample.classes)).unique(return_counts=True)[1].tolist())
        targets = [sample.labels] if problem.imitated is None else [sample.labels, problem.imitated]
        self.targets = torch.stack(targets, 1)
        split = [1.0] if problem.imitated is None else [1 - DISAGREEMENT_WEIGHT, DISAGREEMENT_WEIGHT]
        self.target_weights = torch.tensor(split, device=problem.device)

    @abstractmethod
    def errors(self, scores: Tensor, targets: Tensor) -> Tensor:
        """A column for each target."""

    @abstractmethod
    def losses(self, scores: Tensor, targets: Tensor, power: float, sharpness: Tensor) -> tuple[Tensor, Tensor]:
        """One for each example, and whatever `notes` can reuse."""

    @abstractmethod
    def guessing(self, power: float) -> tuple[float, float]:
        """The summed loss and the error of a network that ignores its input."""

    def notes(self, scores: Tensor, targets: Tensor, reused: Tensor) -> list[Tensor]:
        """Two numbers for each example, which a step keeps for `read`."""
        errors = self.errors(scores, targets).float()
        return [errors[:, 0], errors[:, -1]]

    def read(self, outcomes: Tensor, targets: Tensor, power: float) -> tuple[Tensor, ...]:
        """From the losses and notes of many steps: the loss, error, disagreement and rough size of the gradient."""
        loss, error, disagreement = outcomes.nan_to_num(0, 0, 0).unbind(1)
        return loss, error, disagreement, 0.2 + error

    def safety(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Low for the examples whose error a small change would move. Where all are alike, it is random."""
        return torch.rand(len(scores), generator=torch.Generator().manual_seed(0))

    def summed_errors(self, scores: Tensor, rows: Tensor) -> Tensor:
        """For each target."""
        return self.weights[rows].double() @ self.errors(scores.cpu().double(), self.targets[rows]).double()

    def estimate(self, error: float, bits: float) -> float:
        return estimated_bound(error, bits + self._problem.extra_bits, self.draws)

    def price(self, error: float, loss: float, bits: float) -> float:
        """The summed loss that one nat of description is worth."""
        return price_of_a_nat(error, loss, bits + self._problem.extra_bits, self.draws)

    def bound(self, network: Network, bits: int, to_beat: float = 2) -> float:
        """The mean of the goal's bounds, give or take the disagreement's tail. It is 2 for one that cannot win."""
        problem, sample, processes = self._problem, self._problem.sample, self._problem.processes
        pieces: dict[Metric, list[Tensor]] = {metric: [] for metric in self._metrics}
        errors = torch.zeros(self.targets.shape[1], dtype=torch.float64)
        with full_precision():
            for rows in processes.positions(len(sample)).split(BATCH):
                scores = network.scores(sample.take(rows)).cpu().double()
                for metric, losses in pieces.items():
                    losses.append(metric.losses(scores, sample.labels[rows], AUTHORS_TOLERANCE))
                if (errors := errors + self.summed_errors(scores, rows))[0] > to_beat * len(sample):
                    break
        error, *disagreement = torch.stack(processes.gather(errors)).sum(0).tolist()
        if error > to_beat * len(sample):
            return 2
        counted = [
            Counted(metric, label, tally)
            for metric, losses in pieces.items()
            for label, tally in metric.tallies(processes.gather_rows(losses), sample).items()
        ]
        budgets = shares(counted, Budget(problem.delta, bits + problem.extra_bits))
        bounds = [float(each.tally.upper(budget)) for each, budget in zip(counted, budgets, strict=True)]
        return fmean(bounds) + sum(disagreement) / len(sample)


class Classes(Objective):
    """The loss is (1 − p^power) / power. For the top K, the K − 1 best rivals of the label are left out."""

    def __init__(self, problem: Problem, metrics: list[Metric]) -> None:
        super().__init__(problem, metrics)
        self._top = min(metric.k if isinstance(metric, TopK) else 1 for metric in metrics)

    def errors(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._margins(scores, targets) <= AUTHORS_TOLERANCE

    def losses(self, scores: Tensor, targets: Tensor, power: float, sharpness: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = (self._in_play(scores, targets) * sharpness).log_softmax(1).gather(1, targets)
        return (power * log_probs).expm1() @ self.target_weights / -power, log_probs

    def guessing(self, power: float) -> tuple[float, float]:
        sample = self._problem.sample
        commonest = sample.labels.bincount(self.weights.double()).sort(descending=True).values[: self._top]
        rivals = len(sample.classes) - self._top + 1
        return self.draws * (1 - rivals**-power) / power, 1 - float(commonest.sum()) / len(sample)

    def notes(self, scores: Tensor, targets: Tensor, reused: Tensor) -> list[Tensor]:
        return [reused.amin(1), self._in_play(scores, targets).argmax(1).float()]

    def read(self, outcomes: Tensor, targets: Tensor, power: float) -> tuple[Tensor, ...]:
        loss, log_prob, answer = outcomes.nan_to_num(0, 0, -100).unbind(1)
        size = ((power * log_prob).exp() + 0.05) * log_prob.expm1()
        return loss, answer != targets[..., 0], answer != targets[..., -1], size

    def safety(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._margins(scores, targets).abs().amin(1)

    def _margins(self, scores: Tensor, targets: Tensor) -> Tensor:
        return torch.stack([margins(self._in_play(scores, targets), column) for column in targets.T], 1)

    def _in_play(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self._top == 1:
            return scores
        rivals = scores.detach().scatter(1, targets[:, :1], -torch.inf).topk(self._top - 1).indices
        return scores.scatter(1, rivals, -1e9)


class Labels(Objective):
    """Each label has the loss of two classes."""

    def errors(self, scores: Tensor, targets: Tensor) -> Tensor:
        return 1 - (self._margins(scores, targets) > AUTHORS_TOLERANCE).to(scores.dtype).mean(2)

    def losses(self, scores: Tensor, targets: Tensor, power: float, sharpness: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = F.logsigmoid(self._margins(scores, targets) * sharpness)
        return (power * log_probs).expm1().mean(2) @ self.target_weights / -power, log_probs

    def guessing(self, power: float) -> tuple[float, float]:
        return self.draws * (1 - 2**-power) / power, self._problem.sample.guessing_error

    def price(self, error: float, loss: float, bits: float) -> float:
        """A mean over labels varies less than one mistake, so a bit loosens its bound less."""
        return super().price(error, loss, bits) / min(self.targets.shape[2], 4) ** 0.5

    def _margins(self, scores: Tensor, targets: Tensor) -> Tensor:
        return scores[:, None, 1:] * (2 * targets - 1)


class Means(Objective):
    """The loss is the error itself, but goes on rising slowly past the cap, so that it keeps a gradient."""

    @abstractmethod
    def _uncapped(self, scores: Tensor, targets: Tensor) -> Tensor:
        """By example, target and metric, where 1 is the cap."""

    @abstractmethod
    def _constant(self) -> Tensor:
        """The scores of a guess."""

    def errors(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._uncapped(scores, targets).nan_to_num(1).clamp_max(1).mean(2)

    def losses(self, scores: Tensor, targets: Tensor, power: float, sharpness: Tensor) -> tuple[Tensor, Tensor]:
        uncapped = self._uncapped(scores, targets)
        return (uncapped.clamp_max(1) + uncapped.clamp_min(1).log()).mean(2).float() @ self.target_weights, uncapped

    def guessing(self, power: float) -> tuple[float, float]:
        rows = torch.arange(len(self.targets))[:: 1 + len(self.targets) // 4096]
        errors = self.summed_errors(self._constant().expand(len(rows), -1), rows)
        error = float(errors[0] / self.weights[rows].sum())
        return self.draws * error, error

    def estimate(self, error: float, bits: float) -> float:
        nats, stake = self._bet(error, bits)
        return 1 - (1 - error) * math.exp(-nats / stake - stake * error**2 / 2)

    def price(self, error: float, loss: float, bits: float) -> float:
        return PRICE_FACTOR / self._bet(error, bits)[1]

    def _bet(self, error: float, bits: float) -> tuple[float, float]:
        """The nats for each draw, and the best stake against errors whose deviation is like their mean."""
        nats = max(bits + self._problem.extra_bits, 1) * math.log(2) / self.draws
        return nats, min(1, math.sqrt(2 * nats) / max(error, 1e-9))


class Numbers(Means):
    """For the share of errors beyond a limit, the loss is the squared error with a cap near that limit."""

    def _uncapped(self, scores: Tensor, targets: Tensor) -> Tensor:
        distance, columns = (scores[:, 1:] - targets).abs(), []
        for metric in self._metrics:
            assert metric.unit is not None
            if not metric.capped:
                columns.append((distance / (1.25 * metric.unit)).square())
            else:
                columns.append((distance / metric.unit) ** (2 if isinstance(metric, RootMeanSquaredError) else 1))
        return torch.stack(columns, 2)

    def _constant(self) -> Tensor:
        return torch.tensor([0, float(self._problem.sample.labels.median())], dtype=torch.float64)


class Probabilities(Means):
    """The cross-entropy, since sharper scores would spoil the log-loss."""

    def _uncapped(self, scores: Tensor, targets: Tensor) -> Tensor:
        cap = next(metric.limit for metric in self._metrics if isinstance(metric, LogLoss))
        return scores.log_softmax(1).gather(1, targets)[..., None] / -cap

    def _constant(self) -> Tensor:
        sample = self._problem.sample
        return sample.labels.bincount(self.weights, len(sample.classes)).log()
