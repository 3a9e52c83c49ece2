"""What a recipe trains: the user's network, only its last layer, or a built-in one. No held example gets in here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from adlcert.certificate.builtin.networks import body_for, network_of, start_of, usual_width, with_own_classes
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.base import NoProof
from adlcert.certificate.proofs.replay.constants import with_exact_constants
from adlcert.certificate.proofs.replay.head import Head, last_layer
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.settings import Settings, held_share, settle
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, tensors

DOUBT = 0.375  # scales a head that was fitted alone: a confident one would leave the body little to learn


class Job(NamedTuple):
    architecture: Network
    start: State
    seen: Sample
    pretrained: bool
    finished: Callable[[State], Network]  # from the trained tensors to the network that is deployed

    def settings(self, recipe: Recipe) -> Settings:
        return settle(recipe, self.architecture.module, len(self.seen), self.pretrained)


def parts_of(recipe: Recipe, evidence: Evidence) -> tuple[Sample, Sample]:
    """The seen and the held examples."""
    sample, share = evidence.sample, held_share(recipe, len(evidence.sample))
    seen, held = evidence.once(("split", share), lambda: [*map(sample.subset, split(sample.digests, share))])
    return seen, held


def width_of(recipe: Recipe, seen: Sample) -> int:
    """Of a built-in network."""
    return recipe.width or usual_width(seen, recipe.length)


def job_of(recipe: Recipe, evidence: Evidence, seen: Sample) -> Job:
    if evidence.builtin:
        if not len(seen):
            raise NoProof("A built-in network needs examples to train on.")
        width = width_of(recipe, seen)
        return evidence.once((seen, width), partial(_builtin, seen, width))
    start, constants = evidence.once("constants", partial(with_exact_constants, evidence))

    def finished(state: State) -> Network:
        return evidence.architecture.with_weights(state | constants)

    if recipe.moving != "head" or not len(seen):
        return Job(evidence.architecture, start, seen, evidence.terms.pretrained, finished)
    head = evidence.once((seen, "head"), lambda: Head(evidence, start, seen))
    return Job(head.layer, head.start, head.features, False, lambda state: finished(start | head.unscaled(state)))


def with_fitted_head(job: Job, recipe: Recipe, evidence: Evidence) -> Job:
    """A new last layer on a pretrained body is fitted alone first, since the body's rate is far too low for it."""
    if not job.pretrained or not job.settings(recipe).steps:
        return job
    name = last_layer(job.architecture.with_weights(job.start), job.seen)
    if name is None or job.start[f"{name}.weight"].any():
        return job

    def fit() -> State:
        alone = job_of(Recipe(moving="head"), evidence, job.seen)
        state = tensors(alone.finished(replay(Recipe(), *alone[:3], device=evidence.device)).module)
        return {key: DOUBT * tensor.detach() for key, tensor in state.items() if key.rpartition(".")[0] == name}

    return job._replace(start=job.start | evidence.once((job.seen, "fitted head"), fit))


def _builtin(seen: Sample, width: int) -> Job:
    seen, places = with_own_classes(seen)
    body = body_for(seen, width)

    def finished(state: State) -> Network:
        return network_of({f"body.{name}": tensor for name, tensor in state.items()} | {"places": places})

    return Job(Network(body), start_of(body), seen, False, finished)
