"""`predict`: the certified network's answers on new data."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import prod
from typing import Any

import torch
from torch import Tensor

from adlcert.api.networks import checked_state, decoded_state
from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.api.reading import goal_of, model_for, recorded_arguments, task_of
from adlcert.api.results import Certificate, claim_of
from adlcert.api.sources import Sources, on_best_device, require_no_architecture
from adlcert.certificate.builtin.networks import network_of
from adlcert.certificate.fingerprints import of_whole
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.given import Pin
from adlcert.certificate.network import TaskType
from adlcert.certificate.proofs.opaque import shifted
from adlcert.certificate.state import State, tensors
from adlcert.errors import InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.data.examples import Array
from adlcert.inputs.data.labels import numbered
from adlcert.inputs.data.samples import require_layout
from adlcert.inputs.given.reading import Named
from adlcert.inputs.given.rows import Like
from adlcert.inputs.models.architecture import read_keywords
from adlcert.inputs.prepared import in_own_labels, read_new, recorded_options, scores_on
from adlcert.inputs.task import Task, read_inputs


@isolated()
def predict(
    certificate: Certificate | Location,
    data: Any,
    *,
    weights: Any = None,
    model: Any = None,
    reference: Any = None,
    out: Location | None = None,
    device: str = "auto",
    model_arguments: dict[str, Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Array:
    """Your own labels for `data`, in its order, prepared as the claim assumes. With `out`, also a CSV file of them.

    The result of `train`, `certify` or `verify` needs nothing more. A certificate's file needs the `model`, unless that
    is built in, and the `weights`, unless its message decodes to them. This does not verify.
    """
    claim = claim_of(certificate)
    task, pin, state, files = task_of(claim), claim.proof.pin, None, tuple[str, ...]()
    sources = Sources(
        model, data, weights=weights, reference=reference, model_arguments=model_arguments, preprocess=preprocess
    )
    if out is not None:
        require_writable(out, [certificate, *sources.files()])
    if isinstance(certificate, Certificate) and certificate.call.findings and weights is None:
        sources = _with_earlier(sources, certificate)
        state = None if pin else tensors(certificate.network().module)
    if pin:
        scores = on_best_device(device, partial(_given, claim, pin, sources))
    else:
        network, sample, examples = (_builtin if claim.proof.builds else _own)(claim, sources, state)
        weights, files = tensors(network.module), examples.files
        scores = on_best_device(device, lambda on: scores_on(network.with_weights(weights, on), sample))
    answers = in_own_labels(scores, task, claim.reading.classes)
    if out is not None:
        columns = ({"file": files} if files else {}) | _columns(answers, task, claim.reading.classes)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )
        write_whole(out, text.getvalue().encode(errors="surrogateescape"))
    return answers


def _with_earlier(sources: Sources, result: Certificate) -> Sources:
    earlier, names = result.call.arguments, {name: name for name in ("model", "model_arguments", "preprocess")}
    if result.claim.proof.pin:
        names["weights"] = "weights"
    if "other" in result.claim.proof.needed():
        names |= {"model": "other", "model_arguments": "other_arguments", "weights": "other_weights"}
        names |= {"preprocess": "other_preprocess"} if earlier["other_preprocess"] else {}
    return replace(sources, **{name: earlier[key] for name, key in names.items() if getattr(sources, name) is None})


def _columns(answers: Array, task: TaskType, classes: Sequence[str] | None) -> dict[str, Any]:
    if task != "multilabel":
        return {"prediction": answers.tolist()}
    names = classes or numbered(answers.shape[1])
    together = [";".join(compress(names, row)) for row in answers.tolist()]
    return {"prediction": together} | dict(zip(names, answers.T.tolist(), strict=True))


def _given(claim: Claim, pin: Pin, sources: Sources, device: str) -> Tensor:
    if sources.model is None:
        raise InputError("This certificate covers a model of your own. Name it with --model.")
    reading, goal, is_held_out = claim.reading, goal_of(claim), claim.proof.opaque
    classes = reading.classes if is_held_out and goal.task == "classification" else None
    options = replace(recorded_options(reading, goal.task), classes=classes, preprocess=sources.preprocess)
    arguments = (recorded_arguments(claim, sources) if is_held_out else {}) | read_keywords(sources.model_arguments)
    outputs = pin.outputs if pin.form != "predictions" else None
    like = Like(tuple(reading.classes or ()), reading.columns, outputs, reading.layout or ())
    _require_preprocess(pin.outputs.preprocess, sources)
    if pin.outputs.arguments and not arguments:
        raise InputError("This certificate was made with --other-arguments. Give the same as --model-arguments.")
    given = Named(sources.model, sources.weights, arguments).read(sources.data, options, device, like)
    digest = of_whole(tensors(given.network.module)) if given.network else given.digest
    if pin.form != "predictions" and (given.form != pin.form or digest not in (None, pin.digest)):
        raise InputError("The model is not the certified one: the fingerprints differ.")
    answers = shifted(given, goal.shift if is_held_out else None).answers
    scores = torch.cat([answers(rows) for rows in torch.arange(len(given.sample)).split(given.batch)])
    if goal.task == "classification" and (scores.argmax(1) >= len(like.classes)).any():
        raise InputError("The model answers with a class that the certificate does not know. Use its own `predict`.")
    return scores


def _require_preprocess(was_given: bool | None, sources: Sources) -> None:
    if was_given is not None and was_given != (sources.preprocess is not None):
        how = "with" if was_given else "without"
        raise InputError(f"This certificate was made {how} --preprocess, and so must predictions be.")


def _builtin(claim: Claim, sources: Sources, state: State | None) -> Task:
    require_no_architecture(sources)
    network = network_of(state or checked_state(claim, None, sources), task_of(claim))
    examples, sample = read_new(sources.data, claim.reading, network.module, network.task)
    return Task(network, sample, examples)


def _own(claim: Claim, sources: Sources, state: State | None) -> Task:
    reading = claim.reading
    _require_preprocess(reading.preprocess, sources)
    code, _ = model_for(claim, sources)
    code = replace(code, features=tuple(reading.columns or ()) or code.features)
    shape = None if reading.preprocess else (reading.layout or {}).get("input")
    options = replace(recorded_options(reading, task_of(claim)), preprocess=sources.preprocess, format=claim.format)
    network, sample, examples = read_inputs(code, sources.data, options, prod(shape) if shape else None)
    require_layout(sample, reading, "data")
    state = state or (decoded_state if claim.covers == "decoded" else checked_state)(claim, code, sources)
    return Task(network.with_weights(state), sample, examples)
