"""Is the network that was counted the one that the user runs?"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.guards.model import same_scores
from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import Inputs, Network, full_precision, on_device
from adlcert.certificate.proofs.base import Covered
from adlcert.certificate.sample import BATCH, Sample
from adlcert.certificate.state import tensors, unsaved

FIX = "Make all that was learned or tuned a parameter or a saved buffer, so that it is counted and paid for."
DRAWN = (
    "The model's constructor draws something at random that its state dict leaves out, such as a permutation or a "
    "projection, so the saved weights would make another network in each new build. Keep it in a saved buffer, with "
    "`register_buffer`. For `train`, keep real numbers in a parameter with `requires_grad=False` instead."
)


def not_deployed(counted: Network, evidence: Evidence, role: Covered, unit: float) -> Iterator[str]:
    """With the user's weights, `counted` stands for them, and so for their object if they passed one."""
    origin, sample, own = evidence.origin, evidence.sample, evidence.weights is not None and role != "decoded"

    def alike(first: nn.Module, second: nn.Module) -> bool:
        ours, other = (
            counted if m is counted.module else replace(counted, module=m, device="cpu") for m in (first, second)
        )
        with full_precision():
            return all(
                same_scores(ours, other, x, unit) for x, _ in sample.few(8 if origin.published else 1024).batches()
            )

    theirs = origin.users_model() if own else None
    if isinstance(theirs, nn.Module) and not _runs(replace(counted, module=theirs, device="cpu"), sample):
        theirs = None  # such as a training wrapper with no `forward`
    how = "your model"
    if theirs is None and origin.deploy:
        theirs, how = origin.deploy(counted.module, 1), "the model after building, `load_state_dict` and `eval()`"
        if own and any(type(layer).set_extra_state is not nn.Module.set_extra_state for layer in theirs.modules()):
            yield f"The model loads extra state from its checkpoint, which adlcert does not read. {FIX}"
    if isinstance(theirs, nn.Module) and not alike(counted.module, theirs):
        if origin.deploy and not alike(origin.deploy(counted.module, 0), origin.deploy(counted.module, 1)):
            yield DRAWN
        elif role != "decoded" or not _has_own_unsaved(counted.module, evidence.architecture.module):
            yield (
                f"The network that adlcert counts gives other scores than {how}, so a claim would not be about "
                f"it. Look for a tuned threshold in a Python attribute, or an adapter that `eval()` merges. {FIX}"
            )
    elif role != "decoded" and counted.task == "classification" and hasattr(theirs, "predict"):
        with full_precision():
            share = _share_answered_otherwise(counted, theirs, sample)
        evidence.results["predict", role] = share is not None
        if share:
            yield (
                f"The model's `predict` does not pick the highest score on {share:.2%} of the data, so a claim would "
                "not be about its answers. Put its threshold into a parameter, such as the last layer's bias."
            )


def has_unchecked_predict(evidence: Evidence, role: Covered) -> bool:
    return not evidence.results.get(("predict", role), not hasattr(evidence.architecture.module, "predict"))


def _has_own_unsaved(decoded: nn.Module, built: nn.Module) -> bool:
    """`export` writes these too, so its file does not load in the plain way."""
    ours, theirs = tensors(decoded), tensors(built)
    return any(not ours[name].cpu().equal(theirs[name]) for name in unsaved(built))


def _runs(network: Network, sample: Sample) -> bool:
    try:
        with full_precision():
            network.scores(next(sample.batches(2))[0])
    except Exception:
        return False
    return True


def _share_answered_otherwise(counted: Network, model: Any, sample: Sample) -> float | None:
    """In whichever way of calling `predict` agrees best. None if none gives classes."""
    if not isinstance(model, nn.Module):
        return _share(counted, lambda x: np.asarray(model.predict(x)).astype(str), sample.few(2**16))
    few, shares = sample.few(1024), []
    for call in _calls(model.predict):
        with suppress(Exception):
            shares.append(_share(counted, call, few))
        if 0 in shares:
            break
    return min(shares, default=None)


def _calls(predict: Any) -> list[Callable[[Any], Any]]:
    """It may take a batch, a loader or one example, as tensors or as arrays."""

    def singly(convert: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
        return lambda x: np.concatenate([_classes(predict(convert(row)), 1) for row in x])

    return [
        lambda x: predict(**x) if isinstance(x, dict) else predict(x),
        lambda x: predict(x.numpy()),
        lambda x: predict(DataLoader(TensorDataset(x, torch.zeros(len(x), dtype=torch.int64)), BATCH)),
        lambda x: predict(DataLoader(x, BATCH)),
        *map(singly, [lambda row: row, lambda row: row[None], Tensor.numpy]),
    ]


def _share(counted: Network, call: Callable[[Inputs], Any], sample: Sample) -> float:
    """`predict` may answer with class numbers, with the labels or with names of its own, and any reading will do."""
    answers, best = [], []
    for inputs, labels in sample.batches():
        found = _classes(call(on_device(inputs, "cpu")), len(labels))
        scores = counted.scores(inputs).cpu()
        sure = (margins(scores, scores.argmax(1)) > TOLERANCE).numpy()
        answers += found[sure].tolist()
        best += scores.argmax(1).numpy()[sure].tolist()
    pairs = Counter(zip(best, answers, strict=True))
    known = [{number: str(number) for number in range(len(sample.classes))}, dict(enumerate(sample.classes))]
    readings = [reading for reading in known if set(answers) <= set(reading.values())]
    if not readings:  # each class goes by its commonest answer, and no two by the same
        names = {number: answer for (number, answer), _ in reversed(pairs.most_common())}
        readings = [names] if len(set(names.values())) == len(names) else known
    wrong = min(sum(n for (k, answer), n in pairs.items() if reading[k] != answer) for reading in readings)
    return wrong / len(sample)


def _classes(found: Any, rows: int) -> np.ndarray:
    """As text. Of a tuple or a dict, the first part that is one class for each row."""
    for part in found.values() if isinstance(found, Mapping) else found if isinstance(found, tuple) else [found]:
        answers = np.asarray(part.cpu() if isinstance(part, Tensor) else part)
        if answers.size == rows and (answers.dtype.kind != "f" or (answers == answers.round()).all()):
            return answers.reshape(rows).astype(int if answers.dtype.kind in "bf" else str).astype(str)
    raise ValueError("`predict` does not return one class for each example")
