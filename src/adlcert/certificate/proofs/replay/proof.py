"""A hold-out bound for the network that a recipe trains. docs/replay.md proves it."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field

from adlcert.certificate.bits import Bits
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fields import Count, Digest, Terms
from adlcert.certificate.fingerprints import of_architecture, of_state
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.base import Findings, NoProof, Proof, with_threshold
from adlcert.certificate.proofs.replay.limits import announce_time, require_within_limits
from adlcert.certificate.proofs.replay.preparation import job_of, parts_of, with_cap, with_fitted_head
from adlcert.certificate.proofs.replay.recipe import Recipe, read_recipe
from adlcert.certificate.proofs.replay.training import MILESTONES, Diverged, replay
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, tensors

NOT_REPRODUCED = "The training was not reproduced"


class ReplayProof(Proof):
    kind: Literal["replay"] = "replay"
    builtin: bool = False
    seen: Count = 0  # the examples that were trained on
    also_seen: Count = 0  # the held ones whose inputs are among those, and which count as mistakes for that
    weights: Digest = "0" * 64
    checksums: Annotated[list[Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")]], Field(max_length=MILESTONES)]
    covers = "trained"
    code = "0"
    trains = True
    assumptions = ("The data was not edited after a run on it, since any edit changes which examples are held out.",)

    @property
    def builds(self) -> bool:
        return self.builtin

    def recount(self, message: Bits, evidence: Evidence) -> Findings:
        if evidence.weights is not None and not self.names(evidence.weights, evidence.terms, evidence.reference):
            raise NoProof("The weights are not those of the certified network.")
        seen, held = parts_of(recipe := read_recipe(message), evidence)
        goal = with_cap(evidence.goal, seen)
        trained, checksums = evidence.once(("trained", recipe), lambda: self._train(recipe, evidence, seen))
        void = torch.from_numpy(np.isin(held.identities, seen.identities) & (not evidence.terms.repeats))
        state = with_threshold(tensors(trained.module), goal.shift)
        network = replace(evidence, architecture=trained).network(state)
        found = {"seen": len(seen), "also_seen": int(void.sum()), "checksums": checksums}
        counted = self.model_copy(update=found | {"weights": self._fingerprint(state, evidence.terms)})
        return Findings(counted, evidence.count(network, held, goal, void), {"trained": network}, goal)

    def names(self, weights: State, terms: Terms, reference: State) -> bool:
        """The code's constants may differ in their last bits."""
        constants = (name for name, is_built in terms.constants.items() if is_built)
        same = all(weights[name].double().allclose(reference[name].double(), atol=1e-6) for name in constants)
        return same and self._fingerprint(weights, terms) == self.weights

    def decode(self, message: Bits, reference: State) -> State:
        raise NoProof(
            "Its weights come from training again, so give the data with --data, or the saved ones with --weights."
        )

    def objections(self, found: Any) -> Iterator[str]:
        if (self.weights, self.checksums) != (found.weights, found.checksums):
            yield f"{NOT_REPRODUCED}: it ended in other weights than the certificate's."
        if (self.seen, self.also_seen) != (found.seen, found.also_seen):
            yield f"It misstates the split: {found.seen:,} examples are seen, and {found.also_seen:,} held ones repeat."

    def summary(self) -> dict[str, Any]:
        return {"seen": self.seen}

    def _fingerprint(self, state: State, terms: Terms) -> str:
        """No other fingerprint pins the names and shapes of a built-in network's tensors."""
        values = of_state(state, terms)
        return sha256((of_architecture(state) + values).encode()).hexdigest() if self.builtin else values

    def _train(self, recipe: Recipe, evidence: Evidence, seen: Sample) -> tuple[Network, list[str]]:
        """Of the evidence's data, only `seen` is used."""
        checksums: list[str] = []

        def compare(found: list[str]) -> None:
            checksums[:] = found
            if not evidence.by_author and found != self.checksums[: len(found)]:
                raise NoProof(f"{NOT_REPRODUCED}: it had parted from the author's by checksum {len(found)}.")

        job = job_of(recipe, evidence, seen)
        require_within_limits(recipe, job)
        announce_time(recipe, job, evidence)
        try:
            state = replay(
                recipe,
                with_fitted_head(job, recipe, evidence),
                device=evidence.device,
                processes=evidence.processes,
                progress=evidence.progress,
                checkpoint=evidence.checkpoint and evidence.checkpoint.part("replay"),
                milestone=compare,
            )
        except Diverged as error:
            raise NoProof(str(error)) from None
        return job.finished(state), checksums
