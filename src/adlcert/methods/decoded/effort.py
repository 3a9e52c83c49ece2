"""How much work each effort buys. It is counted in steps, never in seconds, so that a seed fixes the result."""

from dataclasses import dataclass
from typing import Literal

Effort = Literal["quick", "normal", "thorough"]
STEPS = {"quick": 6_000, "normal": 36_000, "thorough": 180_000}
BOLDNESS = (1, 0.3, 0.7)
FULL_SAMPLE = 60_000  # smaller samples get fewer steps
FULL_FLOPS = {"cpu": 2e6, "cuda": 1e8}  # and so do networks that take more than this for one example


@dataclass(frozen=True)
class Budget:
    batch: int
    trial: int  # steps for each plan that competes
    shaping: int
    coding: int
    power: float  # of the loss; one that is nearer the error has noisier gradients, which only a long fit can bear
    cancelling: float  # refitting makes up for noise only if it gets through the sample a few times
    boldness: tuple[float, ...]  # one attempt for each; it scales the rate of learning and the price of information

    def steps(self, plans: int) -> int:
        return len(self.boldness) * (self.trial * plans * (plans > 1) + self.shaping + self.coding)


def budget(effort: Effort, examples: int, flops: float, weights: int, device: str) -> Budget:
    # A step has fixed costs, in all and for each weight. Where examples are cheap beside those, take more at once.
    if weights > max(2e4, flops / 4):
        batch, work = 512, 4 * flops  # eight times the examples, in dense layers, which run twice as fast
    else:
        batch, work = 256 if flops < 4e4 or device == "cuda" else 64, flops
    batch = min(batch, max(32, examples))
    for_size = min(1, max(0.1, (examples / FULL_SAMPLE) ** 0.5))
    for_cost = min(1, (FULL_FLOPS[device] / work) ** 0.75)
    steps = STEPS[effort] * max(1 / 40, for_size * for_cost)
    # On a small sample luck matters, and a bold fit can give up all its information; steps are to spare there.
    attempts = 1 if effort == "quick" or for_cost < 1 else round(1 / for_size)
    trial = min(max(0.025 * steps, 400), 0.15 * steps)
    power = 0.45 if steps * batch > 4e6 else 0.25
    cancelling = min(1, steps * batch / min(examples, FULL_SAMPLE) / 5)
    return Budget(batch, round(trial), round(0.58 * steps), round(0.36 * steps), power, cancelling, BOLDNESS[:attempts])
