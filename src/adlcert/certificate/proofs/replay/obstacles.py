"""What would keep another machine from repeating a run, found before it starts. No bound rests on this."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.batches import parts
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.precision import NARROW
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.run import Run

MOST_CHANCE = 0.01  # that two machines' weights part somewhere in a run
PROBED_STEPS = 3
NOISE = 2.0**-51  # the largest relative change to a result: a few units in its last place
# Operations whose last bits depend on the order of a sum, or on a library's approximation.
INEXACT = frozenset(
    "mm bmm addmm baddbmm mv addmv dot convolution sum mean var std var_mean cumsum softmax "  # noqa: SIM905
    "log_softmax safe_softmax native_batch_norm native_layer_norm native_group_norm embedding_dense avg_pool2d "
    "scaled_dot_product_flash_attention_for_cpu exp expm1 log log1p pow rsqrt sin cos tanh sigmoid erf gelu silu "
    "elu softplus mish linalg_vector_norm".split()
)


def obstacles(recipe: Recipe, job: Job, device: torch.device | str = "cpu") -> list[str]:
    settings = job.settings(recipe)
    if recipe.trains and not settings.steps:
        return ["Nothing can be trained: no parameter of the model requires a gradient, or no example is left to see."]
    if not settings.steps:
        return []
    if torch.device(device).type == "mps":
        return ["Apple's MPS has no float64, which a replay needs. Use the CPU."]
    run = Run(settings, job, device)
    if found := list(_unrepeatable_operations(run)):
        return found
    chance, name = parting_chance(run, Run(settings, job, device))
    if chance <= MOST_CHANCE:
        return []
    return [
        f"Another machine would probably not repeat this run: rounding errors would change about {chance:.2g} updates, "
        f"most of them in {name}. Lower `fineness` or train for fewer steps. If the figure is far above 1, look "
        "there for random numbers from outside torch, or for a comparison of two results that are equal in theory."
    ]


def parting_chance(clean: Run, noisy: Run) -> tuple[float, str]:
    """The expected number of updates that two machines round differently, and the tensor with most of them.

    An update's chance is the difference between its two values, in steps of the grid.
    """
    settings, differences = clean.settings, dict.fromkeys(clean.weights, 0.0)
    steps, noise = min(PROBED_STEPS, settings.steps), _Noise()
    for step in range(steps):
        clean.differentiate(step, Processes())
        with noise:
            noisy.differentiate(step, Processes())
            for _ in noisy.optimiser.updates(step):
                pass
        for _ in clean.optimiser.updates(step):
            pass
        for name, ours, theirs in zip(differences, clean.optimiser.gradients, noisy.optimiser.gradients, strict=True):
            differences[name] += float(theirs.sub_(ours).abs_().sum().nan_to_num(torch.inf, torch.inf))
            ours.zero_(), theirs.zero_()
    return sum(differences.values()) * settings.steps / steps, max(differences, key=differences.__getitem__)


def _unrepeatable_operations(run: Run) -> Iterator[str]:
    before = {name: weights.detach().clone() for name, weights in run.weights.items()}
    part = next(parts(run.settings, run.seen, 0, Processes()))
    try:
        with _Inspection() as seen:
            run.add_gradient(*part, 1)
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        yield "BatchNorm cannot train on one example at a time. Give more examples or a larger batch, or remove it."
        return
    for name in sorted(seen.random):
        yield f"The model draws random numbers ({name}) even in eval mode. Use `nn.Dropout`."
    for name in sorted(seen.narrow):
        yield f"The operation {name} gives less than float64, and cannot be promoted. Let it keep its input's type."
    for (name, weights), gradient in zip(run.weights.items(), run.optimiser.gradients, strict=True):
        if not weights.equal(before[name]):
            yield f"The model changes {name} while it predicts, as an embedding's `max_norm` does. Switch that off."
        elif not gradient.isfinite().all():
            yield f"The first gradient of {name} is not finite. Look for gaps in the inputs, or a division by zero."
            return
        gradient.zero_()


class _Inspection(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.random: set[str] = set()
        self.narrow: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        # Attention and RReLU are marked as random for what they do in training mode.
        idle = "attention" in name or (name.startswith("rrelu") and not any(value is True for value in args))
        if torch.Tag.nondeterministic_seeded in func.tags and not idle:
            self.random.add(name)
        kinds = {value.dtype for value in tree_leaves(result) if isinstance(value, Tensor) and value.numel()}
        if not func.is_view and kinds & {*NARROW, torch.complex64}:
            self.narrow.add(name)
        return result


class _Noise(TorchDispatchMode):
    """Stands in for another machine."""

    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)
        self._factors = 1 + NOISE * (2 * torch.rand(2**16, dtype=torch.float64, generator=self._generator) - 1)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func.overloadpacket.__name__.strip("_").partition("_backward")[0] in INEXACT:
            for value in tree_leaves(result):
                if isinstance(value, Tensor) and value.dtype == torch.float64:
                    start = int(torch.randint(len(self._factors), (), generator=self._generator))
                    factors = self._factors.roll(start).repeat(value.numel() // len(self._factors) + 1)
                    changed = value * factors[: value.numel()].view(value.shape).to(value.device)
                    value.copy_(value.where(value == value.round(), changed))  # a count is exact everywhere
        return result
