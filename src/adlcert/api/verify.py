"""`verify`: recompute a claim from the certificate, the architecture, the reference and the data."""

from collections.abc import Callable, Sequence
from typing import Any

from adlcert.api.assumptions import assumptions
from adlcert.api.evidence import evidence_for, impurities
from adlcert.api.outputs import Location
from adlcert.api.reports import Verified, origin_of
from adlcert.api.results import Certificate, claim_of, setting
from adlcert.api.subject import choose_device, read_subject
from adlcert.certificate.claim import audit
from adlcert.certificate.guards.independence import identities, overlapping
from adlcert.certificate.processes import joined
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.task import DataOptions, read_more
from adlcert.report.progress import progress_bar


@isolated()
def verify(
    certificate: Certificate | Location,
    model: Any,
    data: Any,
    *,
    reference: Any = None,
    weights: Any = None,
    unlabeled: Any = None,
    device: str = "auto",
    progress: bool = True,
    distributed: bool = False,
    model_arguments: dict[str, Any] | str | None = None,
    label: str | None = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Verified:
    """Re-check a certificate, and raise `ClaimRejected`, with the reasons, if it does not hold.

    `model` is the architecture; build it afresh, so that nothing learned can hide in it. A claim about the original
    network also needs its `weights`, and the `unlabeled` inputs if it used any. The rest is as for `certify`.
    """
    claim, options = claim_of(certificate), DataOptions(label, classes, preprocess)
    subject = read_subject(
        model,
        data,
        weights=weights,
        reference=reference,
        model_arguments=model_arguments,
        options=options,
        unsaved_from=claim.terms.unsaved,
    )
    if claim.covers == "original" and subject.weights is None:
        raise InputError("This certificate is about the original weights. Give them with --weights.")
    if claim.unlabeled and unlabeled is None:
        raise InputError("This certificate rests on unlabeled inputs. Give them with --unlabeled.")
    if subject.reference.unsaved and not claim.terms.unsaved:
        raise ClaimRejected(["The reference is not the certificate's: it lacks tensors that no state dict saves."])
    fresh = None
    if claim.unlabeled:
        fresh = read_more(subject.model, subject.sample, unlabeled, options, labelled=False)
        if stale := list(overlapping(identities(subject.sample), identities(fresh), "unlabeled data")):
            raise ClaimRejected(stale)
    processes = joined(distributed, len(subject.sample))
    with progress_bar(progress and processes.rank == 0) as advanced:
        evidence = evidence_for(subject, fresh, choose_device(device), processes, advanced, claim.estimator is not None)
        verdict = audit(claim, evidence)
    if (objections := verdict.objections or impurities(claim, evidence, subject.sample)) or not verdict.recomputed:
        raise ClaimRejected(objections)
    # The auditor's own reference decides whether one is assumed, whatever the file says.
    terms = claim.terms.model_copy(update={"reference": subject.reference.kind})
    assumed = assumptions(terms, subject.sample, unlabeled=claim.unlabeled is not None)
    given = {"certificate": certificate, "model": model, "data": data, "reference": reference, "weights": weights}
    origin = origin_of(given | {"unlabeled": unlabeled, "model_arguments": model_arguments} | vars(options), subject)
    assumed = list(dict.fromkeys(assumed + claim.assumptions))
    return Verified(claim, setting(subject), verdict.recomputed, assumed, origin=origin)
