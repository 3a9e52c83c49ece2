"""What a recipe trains: the user's network, only its last layer, or a built-in one; and on which examples."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from adlcert.certificate.builtin.networks import body_for, network_of, start_of, usual_width, with_own_classes
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.goal import Goal
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.base import NoProof, require_cap
from adlcert.certificate.proofs.replay.constants import with_exact_constants
from adlcert.certificate.proofs.replay.head import Head, last_layer, output_layer
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.loss import centre_and_scale, usual_cap
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, plain, tensors

DOUBT = 0.375  # scales a head that was fitted alone: a confident one would leave the body little to learn


def parts_of(recipe: Recipe, evidence: Evidence) -> tuple[Sample, Sample]:
    """The seen and the held examples. No group is in both."""
    sample = evidence.sample
    share = held_share(recipe, sample.group_count or len(sample))

    def positions() -> list[Tensor]:
        if sample.groups is None:
            return list(split(sample.digests, share))
        digests, members = sample.draws
        parts = ([at for group in part.tolist() for at in members[group]] for part in split(digests, share))
        return [torch.tensor(part, dtype=torch.int64) for part in parts]

    seen, held = evidence.once(("split", share), lambda: [*map(sample.subset, positions())])
    return seen, held


def with_cap(goal: Goal, seen: Sample) -> Goal:
    return require_cap(replace(goal, cap=usual_cap(seen.labels)) if goal.lacks_cap and len(seen) else goal)


def width_of(recipe: Recipe, seen: Sample) -> int:
    """Of a built-in network."""
    return recipe.width or usual_width(seen, recipe.length)


def job_of(recipe: Recipe, evidence: Evidence, seen: Sample) -> Job:
    if evidence.builtin:
        if not len(seen):
            raise NoProof("A built-in network needs examples to train on.")
        width = width_of(recipe, seen)
        return evidence.once((seen, width), partial(_builtin, seen, width, evidence.goal))
    start, constants = evidence.once("constants", partial(with_exact_constants, evidence))

    def deployed(state: State) -> Network:
        return evidence.architecture.with_weights(state | constants)

    job = Job(evidence.architecture, start, seen, evidence.terms.pretrained, evidence.goal, deployed)
    if not (len(seen) and recipe.trains):
        return job
    job = evidence.once((seen, "whole"), partial(_on_standard_labels, job))
    return _head_of(job, evidence) if recipe.moving == "head" else job


def with_fitted_head(job: Job, recipe: Recipe, evidence: Evidence) -> Job:
    """A new last layer on a pretrained body is fitted alone first, since the body's rate is far too low for it."""
    if not job.pretrained or not job.settings(recipe).steps:
        return job

    def fit() -> State:
        name = last_layer(job.architecture.with_weights(job.start), job.seen)
        if name is None or job.start[f"{name}.weight"].any():
            return {}
        alone = _head_of(replace(job, deployed=None), evidence)
        state = tensors(alone.finished(replay(Recipe(), alone, device=evidence.device)).module)
        doubt = 1 if job.seen.task == "regression" else DOUBT
        return {key: doubt * tensor.detach() for key, tensor in state.items() if key.rpartition(".")[0] == name}

    return replace(job, start=job.start | evidence.once((job.seen, "fitted head"), fit))


def _head_of(job: Job, evidence: Evidence) -> Job:
    head = evidence.once((job.seen, "head"), lambda: Head(evidence, job.start, job.seen))

    def deployed(state: State) -> Network:
        return job.finished(job.start | head.unscaled(state))

    return Job(head.layer, head.start, head.features, False, job.goal, deployed)


def _on_standard_labels(job: Job) -> Job:
    """A regression learns labels of about unit size, and its last layer is scaled back afterwards."""
    if job.seen.task != "regression" or (name := output_layer(job.architecture, job.start, job.seen)) is None:
        return job
    (centre, scale), weight, bias = centre_and_scale(job.seen.labels), f"{name}weight", f"{name}bias"
    centre *= bias in job.start

    def mapped(state: State, factor: float, offset: float) -> State:
        own = {key: state[key].double() * factor + offset * (key == bias) for key in state.keys() & {weight, bias}}
        return state | {key: plain(tensor) for key, tensor in own.items()}

    is_fitted = job.pretrained and job.start[weight].any()
    return replace(
        job,
        start=mapped(job.start, 1 / scale, -centre / scale) if is_fitted else job.start,
        seen=job.seen.with_labels((job.seen.labels - centre) / scale, job.seen.classes),
        deployed=lambda state: job.finished(mapped(state, scale, centre)),
    )


def _builtin(seen: Sample, width: int, goal: Goal) -> Job:
    seen, places = with_own_classes(seen)
    body = body_for(seen, width)

    def deployed(state: State) -> Network:
        return network_of({f"body.{name}": tensor for name, tensor in state.items()} | {"places": places}, goal.task)

    return _on_standard_labels(Job(Network(body, task=goal.task), start_of(body), seen, False, goal, deployed))
