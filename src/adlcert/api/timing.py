"""How long `verify` will take, from a few batches on this machine."""

import time
from collections.abc import Callable
from dataclasses import replace

import torch

from adlcert.certificate.claim import message_of
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.base import Findings
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.replay.limits import announce_time
from adlcert.certificate.proofs.replay.preparation import job_of, parts_of
from adlcert.certificate.proofs.replay.recipe import read_recipe

FEW = 256  # examples that are timed


def seconds_to_verify(claim: Claim, evidence: Evidence, findings: Findings) -> float:
    """In one process. Starting, reading the files and the guards are left out."""
    seconds: list[float] = []
    evidence = replace(evidence, terms=claim.terms, goal=findings.goal, processes=Processes(), announce=seconds.append)
    proof, own, few = claim.proof.base, message_of(claim)[1], evidence.sample.few(FEW)
    passed = len(evidence.sample) + len(evidence.unlabeled or ())
    if proof.trains:
        recipe = read_recipe(own)
        announce_time(recipe, job_of(recipe, evidence, parts_of(recipe, evidence)[0]), evidence)
    if isinstance(proof, EstimatorProof):
        seconds.append(_timed(proof.recount, own, replace(evidence, sample=few)) * len(evidence.sample) / len(few))
    for network in findings.networks.values():
        seconds.append(_timed(evidence.count, network, few, findings.goal) * passed / len(few))
    for given in filter(None, [evidence.given, evidence.given_on_unlabeled, evidence.other]):
        rows = torch.arange(min(len(given.sample), given.batch))
        seconds.append(_timed(given.answers, rows) * len(given.sample) / len(rows))
    return sum(seconds)


def _timed(job: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started
