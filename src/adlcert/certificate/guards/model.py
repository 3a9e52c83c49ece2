"""Is the network a function of one input and of its own tensors, and of nothing else?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from adlcert.certificate.captured import FEW_NUMBERS, class_tables
from adlcert.certificate.guards.summary import in_classes
from adlcert.certificate.mistakes import close
from adlcert.certificate.network import Inputs, Network, full_precision, on_device, raw_output
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.sample import BATCH, Sample
from adlcert.certificate.state import tensors

ALONE = 8  # examples that are also run one at a time


def impure(network: Network, sample: Sample, architecture: nn.Module, unit: float) -> Iterator[str]:
    """An example must get the same scores again, in a full batch, among its own class and alone."""
    few = sample.few(BATCH)
    batch, labels = next(few.batches())[0], in_classes(few).labels
    some = torch.arange(len(few)).flip(0)[:: max(1, len(few) // ALONE)][:ALONE]

    def scores(rows: Tensor) -> Tensor:
        return network.scores(tree_map(lambda values: values[rows], batch))

    def same(first: Tensor, second: Tensor) -> bool:
        return close(first, second, network.task, unit)

    def depends_on_batch() -> bool:
        whole, of_one_class = network.scores(batch), (labels == labels[0]).nonzero()[:, 0].repeat(2)[:BATCH]
        try:
            alone = torch.cat([scores(row) for row in some.split(1)])
        except (IndexError, RuntimeError, ValueError):  # some layers need two examples, so give each its own twin
            alone = torch.cat([scores(row.repeat(2))[:1] for row in some.split(1)])
        pairs = (whole[some], scores(some)), (whole[some], alone), (whole[of_one_class], scores(of_one_class))
        return not all(same(*pair) for pair in pairs)

    before = {name: tensor.clone() for name, tensor in tensors(network.module).items()}
    with full_precision():
        varies, depends = not same(scores(some), scores(some)), _beyond_rounding(depends_on_batch)
    after = tensors(network.module)
    changed = [name for name in before if name not in after or not _equal(before[name], after[name])]
    if changed and (
        tensors(architecture).keys() & changed or not _only_written(network, changed, lambda: scores(some), unit)
    ):
        yield (
            f"The model changes its own tensor {changed[0]} while it predicts, even in eval mode. Stop that update. "
            "If it is only kept to be looked at, make it an attribute that is None in the model that you pass."
        )
    elif varies:
        yield (
            "The model gives one input different outputs, so it depends on chance or on earlier calls, even in eval "
            "mode. Look for `F.dropout` without `training=self.training`, sampled noise or a kept hidden state."
        )
    elif depends:
        yield (
            "The model's output for an example depends on the rest of the batch. Look for BatchNorm with "
            "`track_running_stats=False`, a mean or softmax over dimension 0, or a missing `batch_first=True`."
        )


def _only_written(network: Network, names: list[str], run: Callable[[], Tensor], unit: float) -> bool:
    """Are these tensors only kept to be looked at, like an attention map? Then spoiling them changes nothing."""
    with full_precision(), suppress(Exception):
        clean, held = run().clone(), tensors(network.module)
        written = {name: held[name].clone() for name in names}
        for name in names:
            held[name].fill_(torch.nan if held[name].is_floating_point() else 1)
        spoiled, held = run(), tensors(network.module)
        return close(clean, spoiled, network.task, unit) and all(_equal(written[name], held[name]) for name in names)
    return False


def same_scores(first: Network, second: Network, inputs: Inputs, unit: float) -> bool:
    return not _beyond_rounding(lambda: not close(first.scores(inputs), second.scores(inputs), first.task, unit))


def unowned_state(network: Network, sample: Sample, *, trusted_code: bool) -> Iterator[str]:
    """Tensors that reach `forward` from outside the module, such as a closure or a global, are never decoded.

    Constants in freshly built code fall under a printed assumption. Those of a trained instance may be learned.
    """
    inputs = on_device(sample.take(torch.arange(min(2, len(sample)))), network.device)
    tables = class_tables(network.module, "forward").values()
    # A few numbers are paid for as Python values.
    paid = [table for table in tables if type(table) is Tensor and table.numel() <= FEW_NUMBERS]
    with full_precision(), _Provenance([*tensors(network.module).values(), *tree_leaves(inputs), *paid]) as watched:
        raw_output(network.module, inputs)
    if any(isinstance(value, nn.Parameter) for value in watched.strangers):
        yield (
            "The model's `forward` reaches parameters that are not its own, through a lambda, a hook or a global. "
            "They would be used without being described. Call layers through `self`, from a method."
        )
    elif watched.strangers and not trusted_code:
        yield (
            f"The model's `forward` uses an array of shape {tuple(watched.strangers[0].shape)} that is not one of its "
            "tensors. If it was fitted, make it a parameter, so that it is paid for. If it owes nothing to this data, "
            "compute it in the constructor, as a buffer, and pass the class or function that builds the model, with "
            "the trained one as `weights`."
        )


def _beyond_rounding(differs: Callable[[], bool]) -> bool:
    """Large scores round coarsely. A wider tolerance would hide real differences too, so ask again in float64."""
    if not differs():
        return False
    try:
        with in_float64():
            return differs()
    except (RuntimeError, TypeError):
        return True


def _equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first.double(), second.double(), 0, 0, equal_nan=True)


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
