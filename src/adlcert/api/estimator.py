"""What `certify` and `check` do differently for `method="estimator"`."""

from collections.abc import Iterator
from contextlib import contextmanager

from adlcert.api.preparation import Prepared
from adlcert.certificate.proofs.estimator.symbols import FormError
from adlcert.errors import InputError
from adlcert.methods.estimator.search import STEPS, draws_for, first_form, numbers_in_a_draw
from adlcert.methods.structure import flops_per_example

# Rough speeds of one core, for `check`.
SECONDS_A_STEP, NUMBERS_A_SECOND, FLOPS_A_SECOND = 0.01, 4e7, 5e10


@contextmanager
def served() -> Iterator[None]:
    """Turn the core's refusal into advice."""
    try:
        yield
    except FormError as error:
        raise InputError(
            f"The estimator does not serve this network: {error}. It serves a linear model, or two dense layers with "
            "erf between them; any layers before those must equal the reference. To cover your own weights in any "
            "architecture, use the default method with --unlabeled."
        ) from None


def obstacles_of(prepared: Prepared) -> list[str]:
    """Those of the method that was asked for, then those of every method."""
    found, weights = [], prepared.subject.weights
    if prepared.request.method == "estimator":
        if prepared.unlabeled is not None:
            found.append("--method estimator needs no unlabeled data. Leave out one of the two options.")
        if weights is None:
            found.append("--method estimator covers your own weights, but none were given. Add --weights.")
        else:
            try:
                with served():
                    first_form(prepared.task, weights)
            except InputError as error:
                found.append(str(error))
    return [*found, *prepared.obstacles()]


def estimator_seconds(prepared: Prepared) -> float:
    task, effort, weights = prepared.task, prepared.request.effort, prepared.subject.weights or {}
    form, examples = first_form(task, weights), len(task.sample)
    drawn = draws_for(form, examples, effort) * numbers_in_a_draw(form)
    flops = 3 * flops_per_example(task.architecture.with_weights(weights), task.sample)
    return STEPS[effort] * SECONDS_A_STEP + examples * (drawn / NUMBERS_A_SECOND + flops / FLOPS_A_SECOND)
