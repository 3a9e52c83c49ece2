"""The default method: describe a sibling of the user's network in few bits."""

from dataclasses import dataclass, replace

import torch

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.network import full_precision
from adlcert.certificate.predictor import answers_of
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.disagreement import DisagreementProof, carrying_obstacles
from adlcert.certificate.state import owner
from adlcert.methods.decoded.forecast import forecast
from adlcert.methods.decoded.journal import Journal
from adlcert.methods.decoded.plans import Moving
from adlcert.methods.decoded.search import find_message
from adlcert.methods.problem import Effort, Problem


@dataclass(frozen=True)
class DecodedMethod:
    effort: Effort
    moving: Moving
    imitates: bool  # the sibling is to agree with the user's network, so that its bound carries over
    proof = DecodedProof

    def obstacles(self, evidence: Evidence) -> list[str]:
        if self.imitates and evidence.weights is None:
            return ["--unlabeled makes the claim cover your own weights, but none were given. Add --weights."]
        if self.imitates and evidence.goal.shift is not None:
            return ["--unlabeled covers your weights as they are, with no threshold. `holdout` can apply one."]
        if self.imitates and (found := carrying_obstacles(evidence.goal, evidence.sample)):
            return found
        return [
            f"The tensor {name} holds integers or infinities, which a message cannot describe, and it is not a "
            "constant of the code. If it is one, compute it in the constructor, and pass the class or function that "
            "builds the model, with the trained one as `weights`. If it was fitted, fit it on a separate part of the "
            "data, and certify on the rest with --reference and --pretrained."
            for name, tensor in (evidence.weights or {}).items()
            if not (tensor.is_floating_point() and tensor.isfinite().all())
            and owner(evidence.architecture.module, name)[1] != "num_batches_tracked"
            and not (evidence.terms.constants.get(name) or tensor.equal(evidence.reference[name]))
        ]

    def forecast(self, evidence: Evidence, budget: Budget, timed: bool) -> tuple[set[str], float | None]:
        return forecast(Problem.of(evidence, budget), evidence.weights, self.moving, self.effort, timed=timed)

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        problem = Problem.of(evidence, budget.split(2) if self.imitates else budget)
        if self.imitates:
            original = evidence.architecture.with_weights(evidence.weights or {}, evidence.device)
            with full_precision():
                answers = [
                    answers_of(original.scores(inputs), original.task) for inputs, _ in evidence.sample.batches()
                ]
            problem = replace(problem, imitated=torch.cat(answers))
        journal = Journal(evidence.checkpoint and evidence.checkpoint.part("search"))
        message = find_message(problem, evidence.weights, self.moving, self.effort, journal, evidence.progress)
        return DisagreementProof(inner=DecodedProof()) if self.imitates else DecodedProof(), message
