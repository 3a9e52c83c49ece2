"""A phase of a search advances in small pieces, between which it can be saved and resumed."""

from abc import ABC, abstractmethod
from typing import Any

from adlcert.methods.decoded.fit import Fit
from adlcert.methods.decoded.hyperparameters import Hyperparameters
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.problem import Problem


class Phase(ABC):
    def __init__(self, problem: Problem, plan: Plan, hyper: Hyperparameters, steps: int) -> None:
        self.problem, self.plan, self.hyper, self.steps = problem, plan, hyper, steps
        self.fit = Fit(problem, plan, hyper, window=min(400, steps / 8))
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
        return self.fit.objective.estimate(error, self.bits()) + disagreement
