"""The first phase: learn the header (scales, tilts and gains), and a Gaussian posterior over the coded values."""

import math
from dataclasses import replace
from typing import Any

import torch

from adlcert.certificate.proofs.decoded.message import Description, Part, write, write_part
from adlcert.methods.decoded.fit import HEADER_EVERY, StepSettings
from adlcert.methods.decoded.hyperparameters import Hyperparameters
from adlcert.methods.decoded.phase import Phase
from adlcert.methods.decoded.plans import Plan, default_anchor
from adlcert.methods.decoded.prior import rounded_parts
from adlcert.methods.estimate import DISAGREEMENT_WEIGHT
from adlcert.methods.problem import Problem

RATE, HEADER_RATE = 0.06, 0.15
NOISE = (0.9, 0.75)  # as a share of the Gaussian's own, without and with refitting, which cancels the rest
# The fraction of the phase after which each column of the header is rounded; the rest then adapts.
ROUNDING = (0.94, 0.9, 0.9, 0.88, 0.85, 0.9, 0.92)
SHORT_FIT = 6000  # steps, for which the rates and the price were tuned
WARM_UP = 40  # steps
RAMP = 0.15  # the fraction of the shaping over which the price rises to its own level


class Shaping(Phase):
    def __init__(self, problem: Problem, plan: Plan, hyper: Hyperparameters, steps: int) -> None:
        super().__init__(problem, plan, hyper, steps)
        self._noise = hyper.interpolate(*NOISE)
        self._shortness = min(1, SHORT_FIT / steps)
        self._guessing_loss, self._guessing_error = self.fit.objective.guessing(hyper.loss_power)
        if not plan.posterior:
            self._choose_initial_noise()

    def advance(self) -> None:
        done, prior = self.progress["step"] / self.steps, self.fit.prior
        due = torch.tensor([done >= at for at in ROUNDING], device=prior.header.device) & prior.learned
        if due.any():
            before = prior.scale.clone()
            prior.header[due], prior.learned[due] = prior.header[due].round(), False
            prior.refresh()
            if self.problem.sample.task == "regression":  # unlike a class, a number changes with the scale
                self.fit.mean *= before / prior.scale
        rate_factor = min(self.hyper.rate_scale, max(0.02, (1 - done) / 0.75))
        # Adam's first steps move every value at once, which can wreck a deep network. A short fit cannot recover.
        rate_factor *= min(1, self.hyper.interpolate(((self.progress["step"] + HEADER_EVERY) / WARM_UP) ** 2, 1))
        # Information is cheap at first, or the fit would collapse to the prior before it learns anything.
        price_factor = min(1, (0.2 if self.plan.posterior else 0.02) + (done / RAMP) ** 2)
        # A long fit goes slower, or the scales that a normalisation layer cancels would drift.
        rate = RATE * rate_factor * self._shortness**0.25
        header_rate = HEADER_RATE * rate_factor * self._shortness**0.6
        steps = HEADER_EVERY * min(6, max(1, self.steps // 400))
        self.fit.run(steps, StepSettings(price_factor * self.price(), rate, header_rate, self._noise))
        self.progress["step"] += steps
        self.progress["done"] = self.progress["step"] >= self.steps

    def price(self) -> float:
        loss, error, _ = self.fit.recent()
        price = self.fit.objective.price(error, loss, self.bits())
        # A long fit wastes less of its information on the noise of its own steps.
        price = price * self.hyper.rate_scale**0.5 * self._shortness**0.09 * self.hyper.price_scale
        return price if self.problem.imitated is None else price * (1 - DISAGREEMENT_WEIGHT)

    def bits(self) -> float:
        parts = rounded_parts(self.plan, self.fit.prior.header)
        return self.fit.bits() + len(write(Description(parts, (0,)), self.problem.reference))

    def result(self) -> dict[str, Any]:
        # Random anchors speed a short trial up, but stay behind as noise that a long fit cannot fade out.
        expected = self.estimate() * (1.04 if len(self.plan.learned_gains) > 1 else 1)
        return {
            # A fit that has collapsed to guessing takes few bits, but never recovers, so it ranks last.
            "rank": [self.fit.recent()[1] > 0.9 * self._guessing_error, expected, self.bits()],
            "price": self.price(),
            "header": self.fit.prior.header.cpu(),
            "posterior": {coded.name: self.fit.posterior[:, coded.span].cpu() for coded in self.fit.prior.spread},
            "hardness": self.fit.sampler.hardness,
            "idle": self._idle_spreads(),
        }

    def _choose_initial_noise(self) -> None:
        """As much as the first guess can bear: a network that noise has wrecked gives no useful gradient."""

        def loss_at(log_deviation: float) -> float:
            self.fit.log_deviation.fill_(log_deviation)
            return self.fit.loss_without([], self._noise, steps=2)

        bearable = loss_at(-10) + self._guessing_loss / 2
        for log_deviation in (-0.7, -1.4, -2.1, -2.8, -3.5):
            if loss_at(log_deviation) < bearable:
                break

    def _idle_spreads(self) -> list[str]:
        """The tensors whose coded values lower the loss by less than their bits cost."""
        idle: list[str] = []
        loss, parts = self.fit.loss_without(idle, self._noise), rounded_parts(self.plan, self.fit.prior.header)
        for coded in self.fit.prior.spread:
            part, shape, bits = parts[coded.name], tuple(coded.tensor.shape), self.fit.bits(coded.span)
            header = len(write_part(part, shape)) - len(write_part(replace(part, spread=None), shape))
            # Centring needs a regression's last bias to have a value.
            if bits < header and (shape, self.problem.sample.task) != ((1,), "regression"):
                without = self.fit.loss_without([*idle, coded.name], self._noise)
                if without - loss < (bits + header) * math.log(2) * self.price():
                    idle, loss = [*idle, coded.name], without
        # With few groups or positives no tensor may seem worth its bits, but without any, all scores would tie.
        if len(idle) == len(self.fit.prior.spread) and not self.problem.is_plain:
            return [coded.name for coded in self.fit.prior.spread if coded.tensor.ndim < 2]
        return idle


def pruned(plan: Plan, idle: list[str], problem: Problem) -> Plan:
    """Without the idle spreads, and without the parts that then say nothing."""
    parts = {}
    for name, part in plan.parts.items():
        part = replace(part, spread=None) if name in idle else part
        if part != Part(default_anchor(problem.reference[name])):
            parts[name] = part
    return replace(plan, parts=parts, header_is_final=True)
