"""Is the network that was counted the one that the user runs?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.guards.model import same_scores
from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import Inputs, Network, full_precision, on_device
from adlcert.certificate.sample import Sample

FIX = "Make all that decides a prediction a parameter, a buffer or a constant of the code that builds the model."


def not_deployed(counted: Network, evidence: Evidence, *, own: bool) -> Iterator[str]:
    """`own` says that `counted` stands for the user's weights, and so for their object if they passed one."""
    origin, sample = evidence.origin, evidence.sample
    theirs = origin.users_model() if own else None
    if isinstance(theirs, nn.Module) and not _runs(replace(counted, module=theirs, device="cpu"), sample):
        theirs = None  # such as a training wrapper with no `forward`
    how = "your model"
    if theirs is None and origin.deploy:
        theirs, how = origin.deploy(counted.module), "the model after building, `load_state_dict` and `eval()`"
        if own and any(type(layer).set_extra_state is not nn.Module.set_extra_state for layer in theirs.modules()):
            yield f"The model loads extra state from its checkpoint, which adlcert does not read. {FIX}"
    with full_precision():
        if isinstance(theirs, nn.Module):
            other = replace(counted, module=theirs, device="cpu")
            batches = (inputs for inputs, _ in sample.few(8 if origin.published else 1024).batches())
            if not all(same_scores(counted, other, inputs) for inputs in batches):
                yield (
                    f"The network that adlcert counts gives other scores than {how}, so a claim would not be about "
                    f"it. Look for a tuned threshold in a Python attribute, or an adapter that `eval()` merges. {FIX}"
                )
                return
        if hasattr(theirs, "predict") and (share := _share_answered_otherwise(counted, theirs, sample)):
            yield (
                f"The model's `predict` does not pick the highest score on {share:.2%} of the data, so a claim would "
                "not be about its answers. Put its threshold or rule into the scores, for example through the bias."
            )


def _runs(network: Network, sample: Sample) -> bool:
    try:
        with full_precision():
            network.scores(next(sample.batches(2))[0])
    except Exception:
        return False
    return True


def _share_answered_otherwise(counted: Network, model: Any, sample: Sample) -> float:
    """A module's `predict` may answer with class numbers or with labels, and either reading will do."""
    few, by_number, by_label = sample.few(1024 if isinstance(model, nn.Module) else 2**16), 0, 0
    for inputs, _ in few.batches():
        if (answers := _answers(model, inputs)) is None:
            return 0
        scores = counted.scores(inputs).cpu()
        best = scores.argmax(1)
        sure = (margins(scores, best) > TOLERANCE).numpy()
        by_number += int((sure & (answers != best.numpy().astype(str))).sum())
        by_label += int((sure & (answers != np.array(sample.classes)[best.numpy()])).sum())
    return min(by_number, by_label) / len(few)


def _answers(model: Any, inputs: Inputs) -> np.ndarray | None:
    """As text. None if a module's `predict` takes other inputs, or returns something other than classes."""
    inputs = on_device(inputs, "cpu")
    if not isinstance(model, nn.Module):
        return np.asarray(model.predict(inputs)).astype(str)
    try:
        predict: Any = model.predict
        answers = predict(**inputs) if isinstance(inputs, dict) else predict(inputs)
        answers = np.asarray(answers.cpu() if isinstance(answers, Tensor) else answers)
    except Exception:
        return None
    rows = len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)
    if answers.size != rows or (answers.dtype.kind == "f" and (answers != answers.round()).any()):
        return None
    return answers.reshape(rows).astype(int if answers.dtype.kind in "bf" else str).astype(str)
