"""All that happens before a search: read the inputs and run every guard."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from adlcert.api.request import Request
from adlcert.api.subject import Subject, choose_device, read_subject
from adlcert.certificate.file import Terms, exact
from adlcert.certificate.guards.data import overlap_obstacles, sample_obstacles
from adlcert.certificate.guards.model import impure, lost_tensors, no_better_than_chance, unowned_state
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.processes import joined
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import Sample
from adlcert.inputs.task import DataOptions, read_more
from adlcert.methods.decoded.plans import Moving
from adlcert.methods.problem import Problem
from adlcert.methods.structure import flops_per_example
from adlcert.report.claims import Measured

MOST_FLOPS_FOR_DISPLAY = 1e12  # past this, the original's training error is measured on part of the sample


@dataclass(frozen=True)
class Prepared:
    request: Request
    subject: Subject
    task: Problem
    terms: Terms
    original: Network | None
    original_error: Measured | None
    unlabeled: Sample | None
    test: Sample | None
    identities: NDArray[np.uint64]

    @property
    def moving(self) -> Moving:
        return self.request.moving or ("head" if self.terms.pretrained else "all")

    def obstacles(self) -> list[str]:
        return [*self._about_the_model(), *self.subject.reference_obstacles(self.terms.pretrained), *self._about_data()]

    def _about_the_model(self) -> Iterator[str]:
        subject = self.subject
        # Untrained code is tried with random weights, since a network of zeros passes every test.
        tried = self.original or subject.architecture.with_weights(
            builtin_reference(subject.architecture.module)
            | {n: t for n, t in subject.reference.state.items() if t.any()}
        )
        yield from unowned_state(tried, subject.sample, trusted_code=subject.built)
        yield from impure(tried, subject.sample)
        if subject.weights is not None:
            yield from lost_tensors(subject.architecture.module, subject.weights, subject.reference.state)
        if self.original_error and not self.request.allow_chance:
            yield from no_better_than_chance(
                self.original_error.error, subject.sample.few(self.original_error.examples)
            )
        if self.unlabeled is not None and self.original is None:
            yield "--unlabeled makes the claim cover your own weights, but none were given. Add --weights."

    def _about_data(self) -> Iterator[str]:
        for what, sample in [
            ("data", self.subject.sample),
            ("unlabeled data", self.unlabeled),
            ("test data", self.test),
        ]:
            if sample is None:
                continue
            repeats = self.terms.repeats
            yield from sample_obstacles(sample, what, repeats=repeats, labelled=sample is not self.unlabeled)
            if what != "data":
                yield from overlap_obstacles(self.subject.sample, sample, what, repeats=repeats)


def prepare(request: Request) -> Prepared:
    device, options = choose_device(request.device), DataOptions(request.label, request.classes, request.preprocess)
    subject = read_subject(
        request.model,
        request.data,
        weights=request.weights,
        reference=request.reference,
        model_arguments=request.model_arguments,
        options=options,
    )
    architecture, sample, reference = subject.architecture, subject.sample, subject.reference
    unlabeled, test = (
        None if data is None else read_more(subject.model, sample, data, options, labelled=labelled)
        for data, labelled in [(request.unlabeled, False), (request.test, True)]
    )
    terms = Terms(
        tried=int(request.tried),
        extra_bits=int(request.extra_bits),
        reference=reference.kind,
        unsaved=reference.unsaved,
        pretrained=bool(request.pretrained) and reference.kind == "given",
        repeats=bool(request.repeats),
    )
    task = Problem(
        architecture=architecture,
        reference=reference.state,
        sample=sample,
        delta=exact(float(request.delta)) / terms.tried / (1 if unlabeled is None else 2),
        extra_bits=terms.extra_bits,
        seed=int(request.seed),
        device=torch.device(device),
        processes=joined(request.distributed, len(sample)),
    )
    original = None if subject.weights is None else architecture.with_weights(subject.weights, device)
    untrained = subject.weights is None or all(t.equal(reference.state[name]) for name, t in subject.weights.items())
    error = None if original is None or (untrained and not terms.pretrained) else _training_error(original, sample)
    return Prepared(request, subject, task, terms, original, error, unlabeled, test, sample.identities)


def _training_error(network: Network, sample: Sample) -> Measured:
    flops = flops_per_example(network, sample)
    few = sample.few(max(512, int(MOST_FLOPS_FOR_DISPLAY / flops)))
    return Measured(plain_error(network, few), len(few))
