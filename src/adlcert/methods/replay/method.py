"""`train`'s method: choose a recipe for the core to follow."""

from dataclasses import dataclass, replace
from typing import Any

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.base import NoProof, Proof
from adlcert.certificate.proofs.replay.limits import require_within_limits
from adlcert.certificate.proofs.replay.preparation import job_of, parts_of
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.proofs.replay.recipe import Recipe, write_recipe
from adlcert.errors import InputError
from adlcert.methods.problem import Effort
from adlcert.methods.replay.choice import choose_recipe


@dataclass(frozen=True)
class ReplayMethod:
    effort: Effort
    dials: dict[str, Any]  # the fields of a recipe that the user has fixed
    proof = ReplayProof

    def obstacles(self, evidence: Evidence) -> list[str]:
        if "width" in self.dials and not evidence.builtin:
            return ["`width` sizes a built-in network. Size your own with --model-arguments."]
        if "moving" in self.dials and evidence.builtin:
            return ["A built-in network has no pretrained body, so it takes no `moving`."]
        recipe = replace(Recipe(**self.dials), moving=None)  # a head's features would take long
        try:
            job = job_of(recipe, evidence, parts_of(recipe, evidence)[0])
            if self.dials.keys() & {"epochs", "length"} and "moving" not in self.dials:  # else it is chosen to fit
                require_within_limits(recipe, job)
        except (InputError, NoProof) as error:
            return [str(error)]
        return []

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        recipe = choose_recipe(evidence, self.effort, self.dials)
        return ReplayProof(builtin=evidence.builtin, checksums=[]), write_recipe(recipe)
