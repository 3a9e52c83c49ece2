"""From a call's arguments to the evidence, read once and in the same way for every command."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from adlcert.api.given import read_held_out
from adlcert.api.recording import Read, recorded_reading
from adlcert.api.sources import Checked, Sources, device_named, on_best_device, require_no_architecture
from adlcert.certificate.bits import MessageError
from adlcert.certificate.claim import message_of
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Compact, Terms
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.goal import Goal
from adlcert.certificate.guards.independence import unstable
from adlcert.certificate.network import Network, TaskType, full_precision
from adlcert.certificate.origin import Origin
from adlcert.certificate.processes import joined
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.replay.batches import take_precisely
from adlcert.certificate.reference import builtin_reference, reference_for
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, buffers
from adlcert.errors import ClaimRejected, InputError, listed
from adlcert.inputs.builtin import read_builtin_weights, read_for_builtin, read_like
from adlcert.inputs.compact import compact_model, kind_for
from adlcert.inputs.data.cache import SlowSample, cached
from adlcert.inputs.data.labels import unknown_labels
from adlcert.inputs.data.samples import require_layout
from adlcert.inputs.given.reading import PICKLES
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.model import read_model, read_saved_tensors, read_weights
from adlcert.inputs.models.architecture import Model, own_state, read_architecture, read_keywords
from adlcert.inputs.task import labelled_like, read_more, read_task

MOST_CACHED_FOR_A_FEW_PASSES = 2**31  # bytes
UNUSED_REFERENCE = "The given reference is not used: without --pretrained, this claim does not rest on one."


def read_for_author(sources: Sources, word: Terms, proof: type[Proof], task: TaskType = "classification") -> Read:
    if sources.model is None and proof.trains:
        terms = word.model_copy(update={"reference": "builtin", "pretrained": False})
        return _read_builtin(sources, terms, task, by_author=True)
    if sources.model is None:
        kind, shape = _compact_for(sources, task)
        terms = word.model_copy(update={"reference": "builtin", "pretrained": False, "network": kind})
        return _read(sources, compact_model(kind, shape), proof, lambda _: terms, task)
    if str(sources.model).lower().endswith((".onnx", *PICKLES)):
        raise InputError(f"{sources.model} has no architecture to train or describe. `holdout` certifies any model.")
    arguments = sources.model_arguments
    if task == "regression" and str(sources.model).startswith(PREFIX):
        arguments = {"num_labels": 1} | read_keywords(arguments)
    model = read_model(sources.model, arguments, has_reference=sources.reference is not None)
    return _read(sources, model, proof, lambda given: authors_terms(model, sources.reference, given, word, proof), task)


def _best_device(name: str, architecture: Network, state: State, sample: Sample) -> str:
    def attempt(device: str) -> str:
        if device != "cpu":
            with full_precision():
                architecture.with_weights(state, device).scores(next(sample.batches(2))[0])
        return device

    return on_best_device(name, attempt)


def task_of(claim: Claim) -> TaskType:
    """For the commands that do not verify."""
    try:
        return goal_of(claim).task
    except ClaimRejected as error:
        raise InputError(f"There is no network. {error}") from None


def goal_of(claim: Claim) -> Goal:
    try:
        return message_of(claim)[0]
    except MessageError as error:
        raise ClaimRejected([f"The message does not decode: {error}."]) from None


def authors_terms(model: Model, source: Any, given: State | None, word: Terms, proof: type[Proof]) -> Terms:
    """`word` holds what the user states. A given reference counts if it is pretrained, or if the proof needs it."""
    kind = "builtin" if _is_builtin(source) or proof.trains else "zeros"
    if given is not None and (word.pretrained or model.published):
        kind = "given"
    elif given is not None:
        usual = builtin_reference(model.module)
        if all(tensor.equal(usual[name]) for name, tensor in given.items()):
            kind = "builtin"
        elif proof.uses_initial_weights:
            kind = "given"
    # Training cannot pay for a buffer, so it takes even one that the code fills from outside data.
    is_constant = model.origin.built if proof.trains else model.origin.constant
    lacking = {name: t for name, t in buffers(model.module).items() if kind != "given" or name not in (given or {})}
    constants = {name: bool(tensor.any()) and is_constant(tensor) for name, tensor in lacking.items()}
    pretrained = word.pretrained and kind == "given"
    return word.model_copy(update={"reference": kind, "constants": constants, "pretrained": pretrained})


def read_for_verifier(sources: Checked, claim: Claim, proof: Proof) -> Read:
    """What `proof` needs, but for another model. That is the claim's own proof, or one that is to wrap it."""
    recorded, base, task, needed = claim.reading, proof.base, goal_of(claim).task, proof.needed()
    usual = {"label": recorded.label, "drop": recorded.drop, "group": recorded.group}
    usual |= (
        {"classes": recorded.classes} if task == "classification" and not (base.builds or claim.terms.network) else {}
    )
    sources = replace(sources, **{name: value for name, value in usual.items() if getattr(sources, name) is None})  # type: ignore[arg-type]
    sources = replace(sources, unlabeled=sources.unlabeled if "unlabeled" in needed else None)
    if claim.groups is not None and sources.group is None:
        raise InputError("This certificate averages over groups that were given as an array. Give them with --group.")
    if claim.reading.preprocess and sources.preprocess is None:
        raise InputError("This certificate was made with --preprocess. Name the same function.")
    if base.pin and sources.model is None and sources.predictions is None:
        option = "--predictions" if base.pin.form == "predictions" else "--model"
        raise InputError(f"This certificate is from `holdout`. Give the same {option} as its author did.")
    if base.opaque:
        arguments = recorded_arguments(claim, sources) | read_keywords(sources.model_arguments)
        arguments = {} if isinstance(sources.model, nn.Module) else arguments
        return read_held_out(replace(sources, model_arguments=arguments), claim.terms, task, sources.predictions)
    if base.builds:
        return _read_builtin(sources, claim.terms, task, by_author=False)
    if claim.terms.network is not None:
        model = compact_model(claim.terms.network, _compact_for(sources, task)[1])
        return _read(sources, model, type(base), lambda _: claim.terms, task)
    model, keywords = model_for(claim, sources)
    read = _read(
        replace(sources, model_arguments=keywords), model, type(base), lambda _: claim.terms, task, claim.format
    )
    if sources.weights is None and "weights" not in needed:  # an instance only stands for its architecture
        return read._replace(evidence=replace(read.evidence, weights=None))
    if "weights" in needed and read.evidence.weights is None:
        raise InputError("This certificate is about the original weights. Give them with --weights.")
    return read


def model_for(claim: Claim, sources: Sources) -> tuple[Model, dict[str, Any] | str | None]:
    """The model and its arguments: the user's, over the recorded ones if it takes those."""
    if claim.terms.network is not None:
        require_no_architecture(sources)
        return compact_model(claim.terms.network, tuple((claim.reading.layout or {}).get("input", ()))), None
    if sources.model is None:
        raise InputError("This certificate is about the author's own architecture. Name it with --model.")
    has_reference = sources.reference is not None or claim.terms.reference != "given"
    read = partial(read_model, sources.model, has_reference=has_reference, format=claim.format)
    if claim.reading.model_arguments:
        with suppress(InputError):  # an instance, or a builder that has its arguments already
            arguments = recorded_arguments(claim, sources) | read_keywords(sources.model_arguments)
            return read(arguments), arguments
    return read(sources.model_arguments), sources.model_arguments


def recorded_arguments(claim: Claim, sources: Sources) -> dict[str, Any]:
    recorded = read_keywords(claim.reading.model_arguments)
    if str(sources.model).startswith(PREFIX):  # anyone can put a commit into a published repository
        recorded.pop("revision", None)
    return recorded


def given_tensors(model: Model, reference: Any) -> State | None:
    """Those of a file or of a published model. None if the user named neither."""
    if _is_builtin(reference) or (reference is None and not model.published):
        return None
    given = {} if reference is None else read_saved_tensors(model, reference)
    return own_state(model.module) | given if model.published else given


def reference_of(model: Model, terms: Terms, source: Any, given: State | None, format: int = 2) -> State:
    if terms.reference == "given" and given is None:
        if not _is_builtin(source):
            raise InputError("This certificate rests on a reference. Give it with --reference.")
        terms = terms.model_copy(update={"reference": "builtin"})  # a snapshot may have been those very weights
    return reference_for(terms, model.module, model.origin, given if terms.reference == "given" else None, format)


def _compact_for(sources: Sources, task: TaskType) -> tuple[Compact, tuple[int, ...]]:
    require_no_architecture(sources)
    if sources.weights is not None:
        raise InputError("--weights needs the architecture that they are for. Name it with --model.")
    return kind_for(sources.data, sources.data_options(task))


def _read(
    sources: Sources,
    model: Model,
    proof: type[Proof],
    terms_for: Callable[[State | None], Terms],
    task: TaskType,
    format: int = 2,
) -> Read:
    device_named(sources.device)  # refused before any data is read
    options = replace(sources.data_options(task), format=format)
    architecture, sample, examples = read_task(model, sources.data, options)
    weights, given = read_weights(model, sources.weights), given_tensors(model, sources.reference)
    terms = terms_for(given)
    if given is not None and sources.reference is not None and terms.reference != "given":
        sample = replace(sample, decisions=(*sample.decisions, UNUSED_REFERENCE))
    sample = _ready(sample, proof.trains)
    unlabeled, test = (
        None if data is None else read_more(model, sample, data, options, labelled=labelled)
        for data, labelled in [(sources.unlabeled, False), (sources.test, True)]
    )
    origin, theirs = model.origin, model.fine_tuned if sources.weights is None else sources.weights
    if theirs is not None:
        is_model = isinstance(theirs, nn.Module) or hasattr(theirs, "predict")
        origin = replace(
            origin, users_model=lambda: read_architecture(theirs).origin.users_model() if is_model else None
        )
    reference = reference_of(model, terms, sources.reference, given, format)
    processes = joined(sources.distributed, len(sample))  # first, since it gives each process its GPU
    device = _best_device(sources.device, architecture, weights or reference, sample)
    evidence = Evidence(
        architecture=architecture,
        reference=reference,
        sample=sample,
        terms=terms,
        origin=origin,
        weights=weights,
        unlabeled=unlabeled,
        device=device,
        processes=processes.on(device),
    )
    return Read(evidence, test, recorded_reading(sources, evidence, examples.dropped, examples.day_first, model))


def _read_builtin(sources: Sources, terms: Terms, task: TaskType, *, by_author: bool) -> Read:
    require_no_architecture(sources)
    device, options = device_named(sources.device), sources.data_options(task)
    empty, sample, examples = read_for_builtin(sources.data, options, finds_counters=by_author)
    evidence = Evidence(
        architecture=empty,
        reference=reference_for(terms, empty.module, Origin(), None),
        sample=_ready(sample, trains=True),
        builtin=True,
        terms=terms,
        weights=None if sources.weights is None else read_builtin_weights(sources.weights),
        device=device,
        processes=joined(sources.distributed, len(sample)).on(device),
    )
    recorded = recorded_reading(sources, evidence, examples.dropped, examples.day_first)

    def more(data: Any, what: str, labelled: bool) -> Sample | None:
        if data is None:
            return None
        found, other = read_like(data, replace(options, drop=recorded.drop), recorded, labelled=labelled)
        require_layout(other, recorded, what)
        if (
            task == "classification"
            and found.labels is not None
            and (new := unknown_labels(found.labels, sample.classes))
        ):
            raise InputError(f"The test data has labels that the data lacks, so cannot be scored: {listed(new)}.")
        return labelled_like(other, found, sample, options)

    evidence = replace(evidence, unlabeled=more(sources.unlabeled, "unlabeled data", False))
    return Read(evidence, more(sources.test, "test data", True), recorded, examples.texts)


def _ready(sample: Sample, trains: bool) -> Sample:
    """Slow examples are made once."""
    if not isinstance(sample, SlowSample) or any(unstable(sample, "data")):  # a cache would hide augmentation
        return sample
    if trains and sample.stored:
        sample = replace(sample, precise=cached(replace(sample, take=partial(take_precisely, sample))).take)
    return cached(sample, math.inf if trains and not sample.stored else MOST_CACHED_FOR_A_FEW_PASSES)


def _is_builtin(reference: Any) -> bool:
    return isinstance(reference, str) and reference == "builtin"
