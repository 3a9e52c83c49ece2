"""How much work each effort buys. It is counted in steps, never in seconds, so that a seed fixes the result."""

from dataclasses import dataclass, replace

from adlcert.methods.problem import Effort, Problem
from adlcert.methods.structure import flops_per_example

STEPS = {"quick": 6_000, "normal": 36_000, "thorough": 180_000}
RATE_SCALES = (1, 0.3, 0.7)  # of the first attempt, the second and the third
PRICE_SCALES = (1, 0.8, 0.25)  # likewise, for goals other than the plain error
FULL_SAMPLE = 60_000  # smaller samples get fewer steps
FULL_FLOPS = {"cpu": 2e6, "cuda": 1e8}  # and so do networks that take more than this for one example


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    batch: int
    trial_steps: int = 0  # for each plan, when there are several to choose among
    shaping_steps: int = 0
    coding_steps: int = 0
    # The loss is (1 − p^power) / power: the cross-entropy near 0. Above, it is more like the error, but noisier.
    loss_power: float = 0.25
    refit_strength: float = 1  # from 0 to 1: how well refitting can make up for noise. It needs a few epochs.
    rate_scale: float = 1  # scales the learning rate and the price of information
    price_scale: float = 1

    def steps(self, plans: int) -> int:
        return (self.trial_steps * plans if plans > 1 else 0) + self.shaping_steps + self.coding_steps

    def interpolate(self, without_refitting: float, with_refitting: float) -> float:
        """The value between these two that suits `refit_strength`."""
        return with_refitting + (1 - self.refit_strength) * (without_refitting - with_refitting)


def attempts_for(problem: Problem, effort: Effort, examples: int) -> list[Hyperparameters]:
    """One entry for each time that the search is run."""
    _, network = problem.build(problem.reference)
    flops, device = flops_per_example(network, problem.sample), problem.device.type
    # A step has fixed costs, in all and for each weight. Where examples are cheap beside those, take more at once.
    if sum(tensor.numel() for tensor in network.module.parameters()) > max(2e4, flops / 4):
        batch, work = 512, 4 * flops  # eight times the examples, in dense layers, which run twice as fast
    else:
        batch, work = 256 if flops < 4e4 or device == "cuda" else 64, flops
    batch = min(batch, max(32, examples))
    for_size = min(1, max(0.1, (examples / FULL_SAMPLE) ** 0.5))
    for_cost = min(1, (FULL_FLOPS[device] / work) ** 0.75)
    steps = STEPS[effort] * max(1 / 40, for_size * for_cost)
    first = Hyperparameters(
        batch=batch,
        trial_steps=round(min(max(0.025 * steps, 400), 0.15 * steps)),
        shaping_steps=round(0.58 * steps),
        coding_steps=round(0.36 * steps),
        loss_power=0.45 if steps * batch > 4e6 else 0.25,
        refit_strength=min(1, steps * batch / min(examples, FULL_SAMPLE) / 5),
    )
    # On a small sample luck matters, and a fast fit can collapse to guessing; steps are to spare there.
    attempts = [replace(first, rate_scale=rate) for rate in RATE_SCALES[: 1 if for_cost < 1 else round(1 / for_size)]]
    if problem.is_plain:
        return attempts[:1] if effort == "quick" else attempts
    # Few groups or positives buy a path of a few stages, whose worth is luck. Each price draws another length.
    return [replace(hyper, price_scale=price) for hyper, price in zip(attempts, PRICE_SCALES, strict=False)]
