"""`check`: what `certify` would read and do, and all that stands in its way."""

from adlcert.api.assumptions import assumptions
from adlcert.api.estimator import estimator_seconds, obstacles_of
from adlcert.api.preparation import prepare
from adlcert.api.request import Request, taking
from adlcert.api.results import setting
from adlcert.methods.decoded.forecast import forecast
from adlcert.methods.estimator.search import moved
from adlcert.report.checkup import Checkup


@taking(Request)
def check(request: Request) -> Checkup:
    """Read everything as `certify` would, without searching. The result lists every obstacle, and is false if any."""
    prepared = prepare(request)
    subject, task, obstacles = prepared.subject, prepared.task, obstacles_of(prepared)
    if request.method == "estimator":
        described = set(moved(subject.weights or task.reference, task.reference))
        seconds = None if obstacles else estimator_seconds(prepared)
    else:
        described, seconds = forecast(task, subject.weights, prepared.moving, request.effort, timed=not obstacles)
    inputs = next(task.sample.batches(1))[0]
    named = inputs if isinstance(inputs, dict) else {"input": inputs}
    return Checkup(
        setting=setting(subject),
        shapes={name: tuple(value.shape[1:]) for name, value in named.items()},
        described={name: tuple(t.shape) for name, t in task.reference.items() if name in described},
        kept={name: tuple(t.shape) for name, t in task.reference.items() if name not in described},
        reference=subject.reference.kind,
        error=prepared.original_error,
        seconds=seconds,
        assumptions=assumptions(prepared.terms, task.sample, unlabeled=prepared.unlabeled is not None),
        obstacles=obstacles,
    )
