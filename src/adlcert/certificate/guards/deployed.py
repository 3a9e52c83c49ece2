"""Is the network that was counted the one that the user runs?"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.guards.model import same_scores
from adlcert.certificate.mistakes import TOLERANCE, margins
from adlcert.certificate.network import Inputs, Network, full_precision, on_device
from adlcert.certificate.sample import Sample

FIX = "Make all that was learned or tuned a parameter or a saved buffer, so that it is counted and paid for."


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
                "not be about its answers. Put its threshold into a parameter, such as the last layer's bias."
            )


def _runs(network: Network, sample: Sample) -> bool:
    try:
        with full_precision():
            network.scores(next(sample.batches(2))[0])
    except Exception:
        return False
    return True


def _share_answered_otherwise(counted: Network, model: Any, sample: Sample) -> float:
    """`predict` may answer with class numbers, with the labels or with names of its own, and any reading will do."""
    few, answers, best = sample.few(1024 if isinstance(model, nn.Module) else 2**16), [], []
    for inputs, _ in few.batches():
        if (found := _answers(model, inputs)) is None:
            return 0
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
    return min(sum(n for (k, answer), n in pairs.items() if reading[k] != answer) for reading in readings) / len(few)


def _answers(model: Any, inputs: Inputs) -> np.ndarray | None:
    """As text. None if a module's `predict` takes other inputs, or returns something other than classes."""
    inputs = on_device(inputs, "cpu")
    if not isinstance(model, nn.Module):
        return np.asarray(model.predict(inputs)).astype(str)
    predict: Any = model.predict
    answers = np.zeros(0)
    for given in [inputs] if isinstance(inputs, dict) else [inputs, inputs.numpy()]:
        with suppress(Exception):
            found = predict(**given) if isinstance(given, dict) else predict(given)
            answers = np.asarray(found.cpu() if isinstance(found, Tensor) else found)
            break
    rows = len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)
    if answers.size != rows or (answers.dtype.kind == "f" and (answers != answers.round()).any()):
        return None
    return answers.reshape(rows).astype(int if answers.dtype.kind in "bf" else str).astype(str)
