"""What a replay asks of the machine, known before it starts."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.batches import fetch
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import Settings

# In the operations of a matrix product that take as long.
PER_NUMBER = 20
PER_CALL = 200_000
FEW = 4  # examples that are counted; a recipe's own parts could be too large to try


class Cost(NamedTuple):
    """Operations, but for the last. They are counted without a clock; one core does some 4e10 in a second."""

    example: float
    part: float
    step: float
    numbers: float  # written for each example, which bounds a part's memory

    def of(self, settings: Settings) -> float:
        return settings.steps * (settings.batch * self.example + settings.parts * self.part + self.step)


def cost(run: Run) -> Cost:
    def one_part(size: int) -> tuple[float, float]:
        positions = torch.arange(size) % len(run.seen)
        inputs = fetch(run.seen, positions)
        return _count(lambda: run.add_gradient(0, inputs, positions, 1))

    (few, few_numbers), (twice, twice_numbers) = one_part(FEW), one_part(2 * FEW)
    example, numbers = max(0, twice - few) / FEW, max(0, twice_numbers - few_numbers) / FEW
    return Cost(example, max(0, few - FEW * example), _count(lambda: run.optimiser.step(0))[0], numbers)


def expected_seconds(run: Run) -> float:
    """For one process on this machine, from a few of the steps and at most about half a second of them."""
    seconds = []
    for step in range(min(run.settings.steps, 3 + run.settings.steps // 50)):
        started = time.perf_counter()
        run.step(step, Processes())
        run.memory()[0].view(-1)[0].item()  # waits for a GPU
        seconds.append(time.perf_counter() - started)
        if sum(seconds[1:]) > 0.5:
            break
    warm = seconds[1:] or seconds
    return run.settings.steps * sum(warm) / len(warm)


def _count(job: Callable[[], None]) -> tuple[float, float]:
    with FlopCounterMode(display=False) as products, _Traffic() as traffic:
        job()
    operations = products.get_total_flops() + traffic.products + PER_NUMBER * traffic.numbers + PER_CALL * traffic.calls
    return operations, traffic.numbers


class _Traffic(TorchDispatchMode):
    calls = numbers = products = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.calls += 1
        if not func.is_view:
            self.numbers += sum(value.numel() for value in tree_leaves(result) if isinstance(value, Tensor))
        name = func.overloadpacket.__name__  # torch's counter misses these
        if name in ("addmm_", "baddbmm_"):
            self.products += 2 * result.numel() * args[1].shape[-1]
        elif "attention_for_cpu" in name:
            self.products += (10 if "backward" in name else 4) * args[0].numel() * args[2].shape[-2]
        return result
