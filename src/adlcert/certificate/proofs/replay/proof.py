"""A hold-out bound for the network that a recipe trains. docs/replay.md proves it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field

from adlcert.certificate.bits import Bits
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Count, Digest
from adlcert.certificate.fingerprints import of_state
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.proofs.base import Findings, NoProof, Proof
from adlcert.certificate.proofs.replay.constants import with_exact_constants
from adlcert.certificate.proofs.replay.limits import announce_time, require_within_limits
from adlcert.certificate.proofs.replay.recipe import Recipe, read_recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import MILESTONES, Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

NOT_REPRODUCED = "The training was not reproduced"


class ReplayProof(Proof):
    kind: Literal["replay"] = "replay"
    seen: Count = 0  # the examples that were trained on
    also_seen: Count = 0  # the held ones whose inputs are among those, and which count as mistakes for that
    weights: Digest = "0" * 64
    checksums: Annotated[list[Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")]], Field(max_length=MILESTONES)]
    covers = "trained"
    code = "0"
    trains = True
    assumptions = ("The data was not edited after a run on it, since any edit changes which examples are held out.",)

    def recount(self, message: Bits, evidence: Evidence, metrics: Sequence[Metric]) -> Findings:
        recipe, sample = read_recipe(message), evidence.sample
        if evidence.weights is not None and not self._names(evidence.weights, evidence):
            raise NoProof("The weights are not those of the certified network.")
        seen, held = split(sample.digests, held_share(recipe, len(sample)))
        state, checksums = self._train(recipe, evidence, sample.subset(seen))
        also_seen = np.isin(sample.identities[held.numpy()], sample.identities[seen.numpy()])
        void = torch.from_numpy(also_seen & (not evidence.terms.repeats))
        network = evidence.network(state)
        weights = of_state(state, evidence.terms)
        counted = ReplayProof(seen=len(seen), also_seen=int(void.sum()), weights=weights, checksums=checksums)
        return Findings(counted, evidence.tallies(network, sample.subset(held), metrics, void), {"trained": network})

    def decode(self, message: Bits, reference: State) -> State:
        raise NoProof("Its weights come from training again, so give the data too, with --data.")

    def objections(self, found: Any) -> Iterator[str]:
        if (self.weights, self.checksums) != (found.weights, found.checksums):
            yield f"{NOT_REPRODUCED}: it ended in other weights than the certificate's."
        if (self.seen, self.also_seen) != (found.seen, found.also_seen):
            yield f"It misstates the split: {found.seen:,} examples are seen, and {found.also_seen:,} held ones repeat."

    def summary(self) -> dict[str, Any]:
        return {"seen": self.seen}

    def _train(self, recipe: Recipe, evidence: Evidence, seen: Sample) -> tuple[State, list[str]]:
        """Of the evidence's data, only `seen` is used."""
        checksums: list[str] = []

        def compare(found: list[str]) -> None:
            checksums[:] = found
            if not evidence.by_author and found != self.checksums[: len(found)]:
                raise NoProof(f"{NOT_REPRODUCED}: it had parted from the author's by checksum {len(found)}.")

        start, constants = with_exact_constants(evidence)
        job, pretrained = (recipe, evidence.architecture, start, seen), evidence.terms.pretrained
        require_within_limits(*job, pretrained)
        announce_time(*job, evidence)
        try:
            state = replay(
                *job,
                pretrained=pretrained,
                device=evidence.device,
                processes=evidence.processes,
                progress=evidence.progress,
                checkpoint=evidence.checkpoint and evidence.checkpoint.part("replay"),
                milestone=compare,
            )
        except Diverged as error:
            raise NoProof(str(error)) from None
        return state | constants, checksums

    def _names(self, weights: State, evidence: Evidence) -> bool:
        constants = (name for name, is_built in evidence.terms.constants.items() if is_built)
        same = all(weights[name].double().allclose(evidence.reference[name].double(), atol=1e-6) for name in constants)
        return same and of_state(weights, evidence.terms) == self.weights
