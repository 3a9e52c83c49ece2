"""The second phase: fix the path a few stages at a time, and let the values still free make up for what it chose."""

import math
from dataclasses import replace
from typing import Any

import torch

from adlcert.certificate.proofs.decoded.codebook import codeword
from adlcert.certificate.proofs.decoded.message import MOST_EXPONENT, MOST_STAGES, STAGE_BITS, Description, write
from adlcert.methods.decoded.fit import DEVIATIONS_EVERY, StepSettings
from adlcert.methods.decoded.hyperparameters import Hyperparameters
from adlcert.methods.decoded.phase import Phase
from adlcert.methods.decoded.plans import Plan
from adlcert.methods.decoded.trellis import BRANCHES, MEMORY, Trellis
from adlcert.methods.problem import Problem

# These three give the value without refitting and with it.
LENGTH_FACTOR = (1, 1.3)  # the path's bits over the KL divergence: the trellis wastes some, and refitting uses some
EFFICIENCY = (1, 0.86)  # the share of its bits that a path delivers
NOISE = (0.9, 0.6)  # as a share of the Gaussian's own: later stages cancel the rest
SHARPNESS = (1.1, 1.6)  # first and last: as noise goes, the loss can come nearer to the error
MOST_ROUNDS = 250
SPARE_STAGES = 1  # the last stages have no lookahead, so they carry less information
MOST_ENDINGS = 1024


class Coding(Phase):
    def __init__(self, problem: Problem, plan: Plan, hyper: Hyperparameters, price: float) -> None:
        super().__init__(problem, plan, hyper, hyper.coding_steps)
        wanted = round(hyper.interpolate(*LENGTH_FACTOR) * self.fit.bits() / STAGE_BITS) + SPARE_STAGES
        # With a few bits for each draw, the bound is already vacuous.
        stages = max(1, min(wanted, MOST_STAGES, int(self.fit.objective.draws)))
        self._trellis = Trellis(self.fit.prior.size, stages, problem.device)
        self._stages_per_round = max(math.ceil(stages / min(MOST_ROUNDS, max(4, self.steps // 16))), 2)
        self._last_stages = min(MEMORY, math.ceil(stages / 4))
        self._bits = len(write(Description(plan.parts, (0,) * stages), problem.reference))
        self.progress |= {"path": [], "price": 0.7 * price}

    def advance(self) -> None:
        path, stages = self.progress["path"], self._trellis.stages
        first = len(path)
        self._refit(first)
        if (count := min(self._stages_per_round, stages - self._last_stages - first)) > 0:
            path += self._trellis.extend(path, count, self.fit.mean, self.fit.log_deviation)
            self.fit.fix(*self._trellis.values(path, first))
        else:
            path += self._best_ending(path)
        self.progress["done"] = len(path) == stages

    def bits(self) -> float:
        return self._bits

    def result(self) -> dict[str, Any]:
        return {"path": self.progress["path"]}

    def _refit(self, fixed: int) -> None:
        stages, progress = self._trellis.stages, self.progress
        # Steer the information that is still wanted towards the bits that are left.
        excess = self.fit.bits() / (self.hyper.interpolate(*EFFICIENCY) * STAGE_BITS * (stages - fixed)) - 1
        progress["price"] = min(200, max(0.05, progress["price"] * math.exp(0.25 * _clip(excess, 1))))
        price = progress["price"] * math.exp(2 * _clip(excess, 0.5))
        due = self.steps * min(1, (fixed + self._stages_per_round) / stages)
        steps = DEVIATIONS_EVERY * max(1, round((due - progress["step"]) / DEVIATIONS_EVERY))
        # The jitter of the means costs bits too, so go as slowly as the steps allow.
        rate = 0.003 + 0.26 / math.sqrt(self.steps)
        sharpness = SHARPNESS[0] * (SHARPNESS[1] / SHARPNESS[0]) ** (fixed / stages)
        self.fit.run(steps, StepSettings(price, rate, noise=self.hyper.interpolate(*NOISE), sharpness=sharpness))
        progress["step"] += steps

    def _best_ending(self, path: list[int]) -> list[int]:
        """Nothing can make up for the last stages, so try the likeliest on the examples nearest the boundary."""
        fit, problem, objective = self.fit, self.problem, self.fit.objective
        examples = len(problem.sample) // problem.processes.count
        borderline = min(examples, max(500, examples // 16))
        affordable = (self.steps * self.hyper.batch // 4 - examples) // borderline  # about 3% of the search
        most = max(1, min(MOST_ENDINGS, affordable))
        endings = self._trellis.likeliest(path, MEMORY, fit.mean, fit.log_deviation, most)
        if len(endings) == 1:
            return endings[0]
        rows = problem.processes.positions(len(problem.sample))[:examples]
        rows = rows[objective.safety(fit.scores(fit.mean, rows).cpu(), objective.targets[rows]).argsort()[:borderline]]
        mistakes = torch.zeros(len(endings))
        for number, ending in enumerate(endings):
            members, values = self._trellis.values(path + ending, len(path))
            errors = objective.summed_errors(fit.scores(fit.mean.index_put((members,), values), rows), rows)
            mistakes[number] = errors.float() @ objective.target_weights.cpu()
        return endings[int(problem.processes.average(mistakes).argmin())]


def aligned(plan: Plan) -> Plan:
    """The first value has only 16 choices, however long the path. Move its tensor's scale so that one of them suits."""
    name = min(name for name, part in plan.parts.items() if part.spread)
    part, posterior = plan.parts[name], plan.posterior
    assert part.spread and posterior
    choices = torch.tensor([codeword((step,), 1)[0] for step in range(BRANCHES)])

    def moved(by: int) -> torch.Tensor:
        return torch.stack([posterior[name][0] / 2 ** (by / 4), posterior[name][1] - by / 4 * math.log(2)])

    def nats(by: int) -> float:
        mean, log_deviation = moved(by)
        miss = ((choices - mean[0]) / log_deviation[0].exp()).square().min() / 2
        return float(miss + ((mean.square() + (2 * log_deviation).exp()) / 2 - log_deviation)[1:].sum())

    by = min(sorted((by for by in range(-8, 9) if abs(part.spread.scale + by) < MOST_EXPONENT - 12), key=abs), key=nats)
    part = replace(part, spread=replace(part.spread, scale=part.spread.scale + by))
    return replace(plan, parts=plan.parts | {name: part}, posterior=posterior | {name: moved(by)})


def _clip(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))
