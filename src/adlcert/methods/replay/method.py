"""`train`'s method: choose a recipe for the core to follow."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.replay.constants import with_exact_constants
from adlcert.certificate.proofs.replay.limits import require_within_limits
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.proofs.replay.recipe import Recipe, write_recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.errors import InputError
from adlcert.methods.problem import Effort
from adlcert.methods.replay.choice import choose_recipe


@dataclass(frozen=True)
class ReplayMethod:
    effort: Effort
    dials: dict[str, Any]  # the fields of a recipe that the user has fixed
    proof = ReplayProof

    def obstacles(self, evidence: Evidence) -> list[str]:
        recipe, sample = Recipe(**self.dials), evidence.sample
        try:
            start, _ = with_exact_constants(evidence)
            if self.dials.keys() & {"epochs", "length"}:  # otherwise the length is chosen to fit
                seen = sample.subset(split(sample.digests, held_share(recipe, len(sample)))[0])
                require_within_limits(recipe, evidence.architecture, start, seen, evidence.terms.pretrained)
        except InputError as error:
            return [str(error)]
        return []

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        recipe = choose_recipe(
            evidence.architecture,
            evidence.reference,
            evidence.sample,
            partial(split, evidence.sample.digests),
            self.effort,
            self.dials,
            pretrained=evidence.terms.pretrained,
            device=evidence.device,
            processes=evidence.processes,
            progress=evidence.progress,
            checkpoint=evidence.checkpoint,
        )
        return ReplayProof(checksums=[]), write_recipe(recipe)
