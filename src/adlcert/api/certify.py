"""`certify`: search for a short message, then let the trusted core say what it proves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from adlcert.api.assumptions import assumptions
from adlcert.api.estimator import obstacles_of, served
from adlcert.api.evidence import evidence_for, impurities
from adlcert.api.preparation import Prepared, prepare
from adlcert.api.reports import origin_of
from adlcert.api.request import Request, taking
from adlcert.api.results import Certificate, setting
from adlcert.api.resuming import journal_for
from adlcert.api.subject import refuse
from adlcert.certificate.bits import Bits
from adlcert.certificate.claim import issue
from adlcert.certificate.file import exact
from adlcert.certificate.guards.independence import changes_between_passes
from adlcert.certificate.mistakes import TOLERANCE, count_mistakes
from adlcert.certificate.network import full_precision
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import ESTIMATOR
from adlcert.certificate.sample import Progress
from adlcert.certificate.tails import binomial_bound
from adlcert.methods.decoded.search import find_message
from adlcert.methods.estimator.search import find_estimator
from adlcert.methods.journal import Journal
from adlcert.report.claims import HoldOut
from adlcert.report.progress import progress_bar


@taking(Request)
def certify(request: Request) -> Certificate:
    """Prove an upper bound on the true error of a network of this architecture, from its training data alone.

    By default the claim is about the network that the certificate's message decodes to, which `export` returns.
    """
    prepared = prepare(request)
    refuse(obstacles_of(prepared))
    subject, task = prepared.subject, prepared.task
    estimating, shown = request.method == "estimator", request.progress and task.processes.rank == 0
    with journal_for(prepared) as journal, progress_bar(shown) as progress, served():
        if estimating:
            message, sampling = find_estimator(task, subject.weights or {}, request.effort, progress)
        else:
            message, sampling = _best_message(prepared, journal, progress), None
        evidence = evidence_for(subject, prepared.unlabeled, str(task.device), task.processes, progress, estimating)
        assumed = assumptions(prepared.terms, task.sample, unlabeled=prepared.unlabeled is not None)
        claim = issue(message, evidence, float(request.delta), prepared.terms, assumed, sampling)
    refuse(impurities(claim, evidence, task.sample))
    if not np.array_equal(
        replace(task.sample).identities, prepared.identities
    ):  # augmenting that is too rare for a probe
        refuse([changes_between_passes("data")])
    origin = origin_of(vars(request), subject)
    return Certificate(
        claim, setting(subject), prepared.original_error, [*_hold_outs(prepared, message)], origin=origin
    )


def _best_message(prepared: Prepared, journal: Journal, progress: Progress) -> Bits:
    task = prepared.task
    if prepared.unlabeled is not None and prepared.original is not None:
        with full_precision():
            answers = [prepared.original.scores(inputs).argmax(1).cpu() for inputs, _ in task.sample.batches()]
        task = replace(task, imitated=torch.cat(answers))
    return find_message(task, prepared.subject.weights, prepared.moving, prepared.request.effort, journal, progress)


def _hold_outs(prepared: Prepared, message: Bits) -> Iterator[HoldOut]:
    task, test = prepared.task, prepared.test
    if test is None:
        return
    decoded = None
    if not message.startswith(ESTIMATOR):
        decoded = task.architecture.with_weights(decode(message, task.reference), task.device)
    for name, network in [("decoded", decoded), ("original", prepared.original)]:
        if network is not None:
            tally = count_mistakes(network, test.batches(), TOLERANCE)
            bound = binomial_bound(
                tally.failures, tally.examples, exact(float(prepared.request.delta)) / prepared.terms.tried
            )
            yield HoldOut(name, tally.failures, tally.examples, float(bound))
