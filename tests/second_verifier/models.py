"""What a claim is about: docs/format.md, "Scores" and "Given models". Classes are numbered from 0."""

import math
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from scipy.special import expit, softmax

from tests.second_verifier import tensors
from tests.second_verifier.examples import mixed, of_hashes
from tests.second_verifier.messages import require
from tests.second_verifier.metrics import answer, as_scores


@dataclass
class Outputs:
    """Of one model on some examples."""

    form: str
    answers: list  # scores whose highest is the answer
    scores: list | None  # None if it gives only answers
    digest: str | None = None
    identities: list | None = None
    reading: dict = field(default_factory=dict)  # the pin's `outputs`, where they are not the defaults

    def needed_by(self, kind):
        if kind not in ("auc", "log-loss", "top-K-error", "threshold"):
            return self.answers
        require(self.scores is not None, "it gives only answers")
        return self.scores

    def shifted(self, threshold):
        if threshold is None:
            return self
        scores = [s and [s[0], s[1] + threshold, *s[2:]] for s in self.needed_by("threshold")]
        return Outputs(self.form, scores, scores)


def whole_fingerprint(weights):
    shapes = tensors.Architecture({name: tensors.Tensor(values.shape) for name, values in weights.items()}, None)
    return sha256(
        (tensors.architecture_fingerprint(shapes) + tensors.weights_fingerprint(weights)).encode()
    ).hexdigest()


def of_network(architecture, weights, inputs, task):
    with np.errstate(all="ignore"):
        outputs = architecture.forward(weights, inputs).reshape(len(inputs), -1)
    assert outputs.dtype == np.float32
    scores = [as_scores(row, task, architecture.squashed) for row in outputs.tolist()]
    return Outputs("network", scores, scores)


def of_given(model, examples, task, classes):
    """An array of predictions, an object with `predict`, or an architecture with its weights."""
    if isinstance(model, tuple):
        found = of_network(*model, examples.inputs, task)
        digests = (sha256(tensors.bytes_of(x)).digest() for x in examples.inputs)
        found.digest, found.identities = whole_fingerprint(model[1]), [int.from_bytes(d[:8], "little") for d in digests]
        return found
    is_array = isinstance(model, np.ndarray)
    kind, answers = read(model if is_array else model.predict(examples.inputs), task, classes)
    reading, scores = {"answers": kind, "classes": list(map(str, range(classes or 0)))}, answers
    if kind == "labels":
        has_scores = hasattr(model, "predict_proba")
        reading["scores"], scores = (
            read(model.predict_proba(examples.inputs), task, classes) if has_scores else (None, None)
        )
    found = Outputs("predictions" if is_array else "object", answers, scores, None, examples.identities(), reading)
    if is_array:
        words = np.hstack([examples.label_words(), (np.array(answers, np.float32) + 0).view(np.int32)])
        found.digest = of_hashes(mixed(found.identities, words.tolist()))
    return found


def read(outputs, task, classes):
    outputs = outputs.reshape(len(outputs), -1)
    if task == "class" and outputs.shape[1] == 1 and (outputs == outputs.round()).all():
        return "labels", [[float(c == min(y, classes)) for c in range(classes + 1)] for y in outputs[:, 0]]
    add_up = task != "class" or outputs.shape[1] == 1 or (abs(outputs.sum(1) - 1) <= 0.02).all()
    probabilities = task != "number" and add_up and ((outputs >= 0) & (outputs <= 1)).all()
    kind = "probabilities" if probabilities else "numbers" if task == "number" else "logits"
    return kind, [as_scores(row, task, probabilities) for row in outputs.astype(float).tolist()]


def require_pinned(pin, model, counted, goal):
    """`counted` is `model` after any threshold."""
    digest, sums = model.digest, []
    usual = {"answers": "logits", "scores": None, "classes": [], "renamed": {}, "preprocess": False}
    usual |= {"arguments": False}
    require(usual | pin.get("outputs", {}) == usual | model.reading, "another reading of the outputs")
    if model.form == "object":
        words = [[] if goal.task == "number" else np.ravel(answer(s, goal.task)).tolist() for s in counted.answers]
        digest = of_hashes(mixed(model.identities, words))
    if model.form != "predictions":
        lowest = sorted(zip(model.identities, model.scores or model.answers, strict=True))[:256]
        signed = [(identity, level(scores, goal)) for identity, scores in lowest]
        sums = [sum(v if h >> bit & 1 else -v for h, v in signed) / math.sqrt(len(signed)) for bit in range(7, -1, -1)]
    require((pin["form"], pin["digest"], len(pin["sums"])) == (model.form, digest, len(sums)), "another model")
    require(all(abs(a - b) <= 1e-4 + 1e-5 * abs(b) for a, b in zip(pin["sums"], sums, strict=True)), "other sums")


def level(scores, goal):
    if goal.task == "number":
        return scores[1] / float(min(number or goal.cap for _, number in goal.metrics))
    return (softmax if goal.task == "class" else expit)(scores) @ np.linspace(0, 1, len(scores))
