"""`verify`: recompute a claim from the certificate, the architecture and the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from adlcert.api.given import with_other
from adlcert.api.outputs import Location
from adlcert.api.reading import read_for_verifier
from adlcert.api.recording import Read
from adlcert.api.results import Certificate, claim_of
from adlcert.api.resuming import private_file, resumable
from adlcert.api.sources import Checked, model_and_data
from adlcert.api.versions import version_hints
from adlcert.certificate.assumptions import assumptions, unconfirmed
from adlcert.certificate.claim import audit
from adlcert.certificate.formats.v2 import Claim, ReadingOptions
from adlcert.certificate.proofs.base import Findings
from adlcert.errors import ClaimRejected, InputError, listed
from adlcert.inputs.code import isolated
from adlcert.report.progress import with_progress

MISSING = {
    "unlabeled": "This certificate rests on unlabeled inputs. Give them with --unlabeled.",
    "other": "This certificate was carried over to another model. Name it with --other.",
}


@isolated()
def verify(
    certificate: Certificate | Location,
    model: Any = None,
    data: Any = None,
    *,
    reference: Any = None,
    weights: Any = None,
    unlabeled: Any = None,
    predictions: Any = None,
    other: Any = None,
    other_weights: Any = None,
    other_arguments: dict[str, Any] | str | None = None,
    other_classes: Sequence[Any] | str | None = None,
    other_preprocess: str | Callable[[Any], Any] | None = None,
    device: str = "auto",
    progress: bool = True,
    distributed: bool = False,
    resume: Location | bool | None = None,
    model_arguments: dict[str, Any] | str | None = None,
    label: Sequence[str] | str | None = None,
    group: Any = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Certificate:
    """Re-check a certificate, and raise `ClaimRejected`, with the reasons, if it does not hold.

    `model` is the class or function that builds the architecture, unless that is built in; for `holdout` it is the
    model itself, or give its `predictions`. A claim about the original network also needs its `weights`, and one from
    `extend` the `other` model and the `unlabeled` inputs. `label`, `group`, `classes` and `model_arguments` default to
    those that the certificate records. For a certificate from `train`, any `weights` are confirmed to be the certified
    network, and `resume=True` keeps the replay's progress in your cache folder. `resume` may also name a file, which is
    believed: never take one from the author. The rest is as for `certify`.
    """
    options = {
        name: v for name, v in locals().items() if name not in ("certificate", "model", "data", "progress", "resume")
    }
    claim, sources = claim_of(certificate), Checked(*model_and_data(model, data), **options)
    proof, pin = claim.proof, claim.proof.pin
    for name in MISSING.keys() & proof.needed():
        if getattr(sources, name) is None:
            raise InputError(MISSING[name])
    is_extended = "other" in proof.needed()
    if (other is not None and not is_extended) or (predictions is not None and not proof.opaque):
        raise InputError("This certificate says nothing about --other or --predictions. `extend` and `holdout` do.")
    if is_extended and pin and other_classes is None:
        sources = replace(sources, other_classes=pin.outputs.classes or None)
    if (
        is_extended
        and pin
        and pin.loaded
        and other_weights is None
        and not proof.base.needed()
        and not proof.base.opaque
    ):
        sources = replace(sources, weights=None, other_weights=weights)  # they can only be the other model's
    read = read_for_verifier(sources, claim, proof)
    read = with_other(read, sources) if is_extended else read
    if isinstance(resume, bool):
        resume = private_file(repr(claim)) if resume and proof.base.trains else None
    recount, findings = audited(claim, read, progress, resume, sources)
    evidence = replace(read.evidence, goal=findings.goal)
    assumed = list(dict.fromkeys(assumptions(evidence, proof.base, read.options) + claim.assumptions))
    assumed += unconfirmed(claim.reading, read.options) if claim.format > 1 else []
    arguments = vars(sources) | {"certificate": certificate}
    return Certificate.of(claim, read, findings, arguments, recount=recount, assumed=assumed)


def audited(
    claim: Claim, read: Read, progress: bool, resume: Location | None, sources: Checked
) -> tuple[Claim, Findings]:
    with (
        with_progress(read.evidence, progress) as shown,
        resumable(shown, claim.message, resume, sources.files()) as working,
    ):
        try:
            return audit(claim, working, read.options)
        except ClaimRejected as rejection:
            hints = [*_reading_hints(claim, read.options, len(read.evidence.sample)), *version_hints(claim)]
            raise ClaimRejected(rejection.objections + hints) from None


def _reading_hints(claim: Claim, found: ReadingOptions, examples: int) -> Iterator[str]:
    def shown(value: Any) -> str:
        return listed(value) if isinstance(value, list) else str(value)[:200]

    if (rows := claim.examples + claim.proof.summary().get("seen", 0)) != examples:
        yield f"The certificate is about {rows:,} examples, and the data holds {examples:,}."
    if claim.terms.instance_bits:
        yield "The author certified an instance with Python values of its own. Your code may build other ones."
    for (name, theirs), (_, ours) in zip(claim.reading, found, strict=True):
        if theirs is not None and theirs != ours and (ours is not None or name != "classes"):
            yield f"The author's {name.replace('_', ' ')}: {shown(theirs)}. Yours: {shown(ours)}."
