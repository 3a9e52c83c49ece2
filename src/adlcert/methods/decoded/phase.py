"""A phase of a search advances in small pieces, between which it can be saved and resumed."""

from abc import ABC, abstractmethod
from typing import Any

from adlcert.methods.decoded.fit import Fit
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.decoded.task import Task
from adlcert.methods.estimate import estimated_bound


class Phase(ABC):
    def __init__(self, task: Task, plan: Plan, steps: int, batch: int) -> None:
        self.plan, self.steps = plan, steps
        self.fit = Fit(task, plan, batch, memory=min(400, steps / 8))
        self.progress: dict[str, Any] = {"step": 0, "done": False}

    @abstractmethod
    def advance(self) -> None: ...

    @abstractmethod
    def bits(self) -> float:
        """The length that the message is heading for."""

    @abstractmethod
    def result(self) -> dict[str, Any]:
        """Only numbers, lists and tensors, so that it can be saved."""

    def estimate(self) -> float:
        _, error, disagreement = self.fit.recent()
        task = self.fit.task
        return estimated_bound(error, self.bits() + task.extra_bits, len(task.sample)) + disagreement
