"""A certificate may ask only so much of a verifier."""

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.proofs.replay.cost import cost, expected_seconds
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.errors import InputError

MOST_STEPS = 10**6
MOST_OPERATIONS = 10**15  # some seven hours of one core
MOST_NUMBERS = 2**32  # written in one pass through the network


def require_within_limits(recipe: Recipe, job: Job) -> None:
    settings = job.settings(recipe)
    if not settings.steps:
        return
    each = cost(Run(settings, job))
    for what, asked, most in [
        ("steps", settings.steps, MOST_STEPS),
        ("operations", each.of(settings), MOST_OPERATIONS),
        ("numbers in one pass", each.numbers * settings.batch / settings.parts, MOST_NUMBERS),
    ]:
        if asked > most:
            raise InputError(f"The recipe asks for {asked:.2g} {what}, and a certificate may ask for {most:.2g}.")


def announce_time(recipe: Recipe, job: Job, evidence: Evidence) -> None:
    if evidence.announce and (settings := job.settings(recipe)).steps:
        evidence.announce(expected_seconds(Run(settings, job, evidence.device)) / evidence.processes.count)
