"""From a call's arguments to the evidence, read once and in the same way for every command."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from adlcert.api.sources import Sources, device_named, require_no_architecture
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.v2 import MOST_ARGUMENTS, Claim, ReadingOptions
from adlcert.certificate.guards.independence import unstable
from adlcert.certificate.origin import Origin
from adlcert.certificate.processes import joined
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.replay.batches import take_precisely
from adlcert.certificate.reference import builtin_reference, reference_for
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, buffers
from adlcert.errors import InputError, listed
from adlcert.inputs.builtin import MOST_COLUMNS, read_builtin_weights, read_for_builtin, read_like
from adlcert.inputs.data.cache import SlowSample, cached
from adlcert.inputs.data.examples import Examples
from adlcert.inputs.data.labels import class_numbers, numbered, unknown_labels
from adlcert.inputs.data.samples import layout_of, require_layout
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.model import read_model, read_saved_tensors, read_weights
from adlcert.inputs.models.architecture import Model, own_state, read_architecture, read_keywords
from adlcert.inputs.task import read_more, read_task

MOST_CACHED_FOR_A_FEW_PASSES = 2**31  # bytes
UNUSED_REFERENCE = "The given reference is not used: without --pretrained, this claim does not rest on one."


class Read(NamedTuple):
    evidence: Evidence
    test: Sample | None
    options: ReadingOptions
    texts: Mapping[str, int] = {}  # the cells of a table that a built-in network reads, each with its kind


def read_for_author(sources: Sources, word: Terms, proof: type[Proof]) -> Read:
    if sources.model is None and proof.trains:
        return _read_builtin(
            sources, word.model_copy(update={"reference": "builtin", "pretrained": False}), by_author=True
        )
    model = read_model(sources.model, sources.model_arguments, has_reference=sources.reference is not None)
    return _read(sources, model, proof, lambda given: authors_terms(model, sources.reference, given, word, proof))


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


def read_for_verifier(sources: Sources, claim: Claim) -> Read:
    recorded = claim.reading
    label = recorded.label if sources.label is None else sources.label
    sources = replace(sources, label=label, drop=recorded.drop if sources.drop is None else sources.drop)
    if claim.proof.builds:
        return _read_builtin(sources, claim.terms, by_author=False)
    classes = recorded.classes if sources.classes is None else sources.classes
    unlabeled = sources.unlabeled if "unlabeled" in claim.proof.needs else None
    model, arguments = model_for(claim, sources)
    sources = replace(sources, classes=classes, model_arguments=arguments, unlabeled=unlabeled)
    read = _read(sources, model, type(claim.proof), lambda _: claim.terms, claim.format)
    if sources.weights is None and "weights" not in claim.proof.needs:  # an instance only stands for its architecture
        return read._replace(evidence=replace(read.evidence, weights=None))
    return read


def model_for(claim: Claim, sources: Sources) -> tuple[Model, dict[str, Any] | str | None]:
    """The model and its arguments: the user's, over the recorded ones if it takes those."""
    if sources.model is None:
        raise InputError("This certificate is about the author's own architecture. Name it with --model.")
    has_reference = sources.reference is not None or claim.terms.reference != "given"
    if claim.reading.model_arguments:
        with suppress(InputError):  # an instance, or a builder that has its arguments already
            recorded = read_keywords(claim.reading.model_arguments)
            if str(sources.model).startswith(PREFIX):  # anyone can put a commit into a published repository
                recorded.pop("revision", None)
            arguments = recorded | read_keywords(sources.model_arguments)
            return read_model(sources.model, arguments, has_reference=has_reference), arguments
    return read_model(sources.model, sources.model_arguments, has_reference=has_reference), sources.model_arguments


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


def _read(
    sources: Sources, model: Model, proof: type[Proof], terms_for: Callable[[State | None], Terms], format: int = 2
) -> Read:
    device, options = device_named(sources.device), sources.data_options()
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
    evidence = Evidence(
        architecture=architecture,
        reference=reference_of(model, terms, sources.reference, given, format),
        sample=sample,
        terms=terms,
        origin=origin,
        weights=weights,
        unlabeled=unlabeled,
        device=device,
        processes=joined(sources.distributed, len(sample)),
    )
    return Read(evidence, test, _recorded(sources, evidence, examples, model))


def _read_builtin(sources: Sources, terms: Terms, *, by_author: bool) -> Read:
    require_no_architecture(sources)
    device, options = device_named(sources.device), sources.data_options()
    empty, sample, examples = read_for_builtin(sources.data, options, finds_counters=by_author)
    evidence = Evidence(
        architecture=empty,
        reference=reference_for(terms, empty.module, Origin(), None),
        sample=_ready(sample, trains=True),
        builtin=True,
        terms=terms,
        weights=None if sources.weights is None else read_builtin_weights(sources.weights),
        device=device,
        processes=joined(sources.distributed, len(sample)),
    )
    recorded, test = _recorded(sources, evidence, examples), None
    if sources.test is not None:
        found, test = read_like(sources.test, replace(options, drop=recorded.drop), recorded, labelled=True)
        require_layout(test, recorded, "test data")
        assert found.labels is not None
        if unknown := unknown_labels(found.labels, sample.classes):
            raise InputError(f"The test data has labels that the data lacks, so cannot be scored: {listed(unknown)}.")
        test = replace(test, classes=sample.classes, labels=class_numbers(found.labels, sample.classes, several=False))
    return Read(evidence, test, recorded, examples.texts)


def _ready(sample: Sample, trains: bool) -> Sample:
    """Slow examples are made once."""
    if not isinstance(sample, SlowSample) or any(unstable(sample, "data")):  # a cache would hide augmentation
        return sample
    if trains and sample.stored:
        sample = replace(sample, precise=cached(replace(sample, take=partial(take_precisely, sample))).take)
    return cached(sample, math.inf if trains and not sample.stored else MOST_CACHED_FOR_A_FEW_PASSES)


def _recorded(sources: Sources, evidence: Evidence, examples: Examples, model: Model | None = None) -> ReadingOptions:
    sample, arguments = evidence.sample, ""
    with suppress(TypeError):  # what is not JSON must be given again
        keywords = model.published.arguments if model and model.published else read_keywords(sources.model_arguments)
        arguments = json.dumps(keywords, sort_keys=True) if keywords else ""
    layout, types = layout_of(sample)
    return ReadingOptions(
        label=None if sources.label is None else str(sources.label),
        classes=None if sample.classes == numbered(len(sample.classes)) else list(sample.classes),
        drop=list(examples.dropped or ()) or None,
        model_arguments=arguments if 0 < len(arguments) <= MOST_ARGUMENTS else None,
        columns=list(sample.features or ()) if 0 < len(sample.features or ()) <= MOST_COLUMNS else None,
        layout=layout,
        types=types,
        day_first=examples.day_first,
        outputs="probabilities" if evidence.architecture.probabilities else "scores",
        preprocess=sources.preprocess is not None,
    )


def _is_builtin(reference: Any) -> bool:
    return isinstance(reference, str) and reference == "builtin"
