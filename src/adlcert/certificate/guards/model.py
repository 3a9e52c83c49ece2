"""Is the network a function of one input and of its own tensors, and of nothing else?"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from adlcert.certificate.mistakes import TOLERANCE
from adlcert.certificate.network import Network, full_precision, on_device, raw_output
from adlcert.certificate.reference import owner
from adlcert.certificate.sample import BATCH, Sample
from adlcert.certificate.state import State, tensors

ALONE = 8  # examples that are also run one at a time


def impure(network: Network, sample: Sample) -> Iterator[str]:
    """An example must get the same scores in a full batch, again, in another order and alone."""
    few = sample.few(BATCH)
    batch, _ = next(few.batches())
    some = torch.arange(len(few)).flip(0)[:: max(1, len(few) // ALONE)][:ALONE]

    def scores(rows: Tensor) -> Tensor:
        return network.scores(tree_map(lambda values: values[rows], batch))

    before = {name: tensor.clone() for name, tensor in tensors(network.module).items()}
    with full_precision():
        in_batch, first, second = network.scores(batch)[some], scores(some), scores(some)
        try:
            alone = torch.cat([scores(row) for row in some.split(1)])
        except (IndexError, RuntimeError, ValueError):  # some layers need two examples, so give each its own twin
            alone = torch.cat([scores(row.repeat(2))[:1] for row in some.split(1)])
    after = tensors(network.module)
    if changed := [name for name in before if name not in after or _differ(before[name], after[name], 0)]:
        yield f"The model changes its own tensor {changed[0]} while it predicts, even in eval mode. Stop that update."
    elif _differ(first, second):
        yield (
            "The model gives one input different outputs, so it depends on chance or on earlier calls, even in eval "
            "mode. Look for `F.dropout` without `training=self.training`, sampled noise or a kept hidden state."
        )
    elif _differ(first, in_batch) or _differ(first, alone):
        yield (
            "The model's output for an example depends on the rest of the batch. Look for BatchNorm with "
            "`track_running_stats=False`, a mean or softmax over dimension 0, or a missing `batch_first=True`."
        )


def unowned_state(network: Network, sample: Sample, *, trusted_code: bool) -> Iterator[str]:
    """Tensors that reach `forward` from outside the module, such as a closure or a global, are never decoded.

    Constants in freshly built code fall under a printed assumption. Those of a trained instance may be learned.
    """
    inputs = on_device(sample.take(torch.arange(min(2, len(sample)))), network.device)
    with full_precision(), _Provenance([*tensors(network.module).values(), *tree_leaves(inputs)]) as watched:
        raw_output(network.module, inputs)
    if any(isinstance(value, nn.Parameter) for value in watched.strangers):
        yield (
            "The model's `forward` reaches parameters that are not its own, through a lambda, a hook or a global. "
            "They would be used without being described. Call layers through `self`, from a method."
        )
    elif watched.strangers and not trusted_code:
        yield (
            f"The model's `forward` uses an array of shape {tuple(watched.strangers[0].shape)} that is not one of its "
            "tensors. If it was fitted, register it as a buffer, so that it is paid for. If it is a constant, pass "
            "the function that builds the model, with the trained one as `weights`."
        )


def lost_tensors(module: nn.Module, weights: State, reference: State) -> Iterator[str]:
    """A message describes only real numbers, so a table of integers or a mask must come from the reference."""
    for name, tensor in weights.items():
        whole = not tensor.is_floating_point() and owner(module, name)[1] != "num_batches_tracked"
        if (whole or not tensor.isfinite().all()) and not tensor.equal(reference[name]):
            yield (
                f"The tensor {name} holds integers or infinities, which a message cannot describe, and the reference "
                "has other values. Give a reference that holds it: a snapshot of the model from before training."
            )


def no_better_than_chance(error: float, sample: Sample) -> Iterator[str]:
    guess = sample.guessing_error
    if error >= guess - 2 * (guess * (1 - guess) / len(sample)) ** 0.5 and error > guess / 2:
        yield (
            f"The trained model is wrong on {error:.1%} of this data, and guessing the commonest class on {guess:.1%}. "
            "Check that the inputs are prepared as in training (--preprocess) and that the labels are in the model's "
            "order (--classes). To go on all the same, pass --allow-chance."
        )


def _differ(first: Tensor, second: Tensor, tolerance: float = TOLERANCE) -> bool:
    if first.shape != second.shape:
        return True
    first, second = first.detach().double(), second.detach().double()
    # Rounding grows with the size of the scores.
    size = float(first.nan_to_num(0, 0, 0).abs().max()) if first.numel() else 0
    return not torch.allclose(first, second, rtol=0, atol=tolerance * max(1, size / 32), equal_nan=True)


class _Provenance(TorchFunctionMode):
    """Collects the arguments of torch calls that are neither known at the start nor made by an earlier call."""

    def __init__(self, known: list[Tensor]) -> None:
        super().__init__()
        self._known = {id(tensor): tensor for tensor in known}  # kept alive, so that no id is used twice
        self.strangers: list[Tensor | np.ndarray] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for value in tree_leaves((args, kwargs)):
            if isinstance(value, Tensor | np.ndarray) and id(value) not in self._known and 0 not in value.shape:
                self.strangers.append(value)
        result = func(*args, **kwargs or {})
        self._known |= {id(value): value for value in tree_leaves(result) if isinstance(value, Tensor)}
        return result
