"""`method="estimator"`: cover the user's own weights, by choosing a noise for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from adlcert.certificate.bits import Bits
from adlcert.certificate.budget import Budget
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.goal import PLAIN
from adlcert.certificate.proofs.base import Proof
from adlcert.certificate.proofs.estimator.proof import ERROR_ALONE, EstimatorProof
from adlcert.certificate.proofs.estimator.symbols import FormError
from adlcert.errors import InputError
from adlcert.methods.estimator.search import STEPS, draws_for, find_header, first_form, moved, numbers_in_a_draw
from adlcert.methods.problem import Effort, Problem
from adlcert.methods.structure import flops_per_example

# Rough speeds of one core, for `check`.
SECONDS_A_STEP, NUMBERS_A_SECOND, FLOPS_A_SECOND = 0.01, 4e7, 5e10


@dataclass(frozen=True)
class EstimatorMethod:
    effort: Effort
    proof = EstimatorProof

    def obstacles(self, evidence: Evidence) -> list[str]:
        found = [] if evidence.goal == PLAIN and evidence.sample.groups is None else [ERROR_ALONE]
        if evidence.unlabeled is not None:
            found.append("--method estimator needs no unlabeled data. Leave out one of the two options.")
        if evidence.weights is None:
            return [*found, "--method estimator covers your own weights, but none were given. Add --weights."]
        try:
            with form_errors_explained():
                first_form(evidence)
        except InputError as error:
            found.append(str(error))
        return found

    def forecast(self, evidence: Evidence, budget: Budget, timed: bool) -> tuple[set[str], float | None]:
        weights, examples = evidence.weights or evidence.reference, len(evidence.sample)
        names = set(moved(weights, evidence.reference))
        if not timed:
            return names, None
        form = first_form(evidence)
        drawn = draws_for(form, examples, self.effort) * numbers_in_a_draw(form)
        flops = 3 * flops_per_example(evidence.architecture.with_weights(weights), evidence.sample)
        each_example = drawn / NUMBERS_A_SECOND + flops / FLOPS_A_SECOND
        return names, STEPS[self.effort] * SECONDS_A_STEP + examples * each_example

    def propose(self, evidence: Evidence, budget: Budget) -> tuple[Proof, Bits]:
        with form_errors_explained():
            message, form = find_header(evidence, Problem.of(evidence, budget), self.effort)
        return EstimatorProof(nats=0, loss=0, draws=draws_for(form, len(evidence.sample), self.effort)), message


@contextmanager
def form_errors_explained() -> Iterator[None]:
    try:
        yield
    except FormError as error:
        raise InputError(
            f"The estimator does not serve this network: {error}. It serves a linear model, or two dense layers with "
            "erf between them; any layers before those must equal the reference. To cover your own weights in any "
            "architecture, use `holdout` with a test set, or the default method with --unlabeled."
        ) from None
