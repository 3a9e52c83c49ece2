"""`verify`: recompute a claim from the certificate, the architecture and the data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adlcert.api.outputs import Location
from adlcert.api.reading import read_for_verifier
from adlcert.api.results import Certificate, claim_of
from adlcert.api.resuming import private_file, resumable
from adlcert.api.sources import Sources, model_and_data
from adlcert.api.versions import version_hints
from adlcert.certificate.assumptions import assumptions, unconfirmed
from adlcert.certificate.claim import audit
from adlcert.certificate.formats.v2 import Claim, ReadingOptions
from adlcert.errors import ClaimRejected, InputError, listed
from adlcert.inputs.code import isolated
from adlcert.report.progress import with_progress

MISSING = {
    "weights": "This certificate is about the original weights. Give them with --weights.",
    "unlabeled": "This certificate rests on unlabeled inputs. Give them with --unlabeled.",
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
    device: str = "auto",
    progress: bool = True,
    distributed: bool = False,
    resume: Location | bool | None = None,
    model_arguments: dict[str, Any] | str | None = None,
    label: str | None = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Certificate:
    """Re-check a certificate, and raise `ClaimRejected`, with the reasons, if it does not hold.

    `model` is the class or function that builds the architecture, unless that is built in. A claim about the original
    network also needs its `weights`, and the `unlabeled` inputs if it used any. `label`, `classes` and
    `model_arguments` default to those that the certificate records. For a certificate from `train`, any `weights` are
    confirmed to be the certified network, and `resume=True` keeps the replay's progress in your cache folder. `resume`
    may also name a file, which is believed: never take one from the author. The rest is as for `certify`.
    """
    claim = claim_of(certificate)
    sources = Sources(
        *model_and_data(model, data),
        weights=weights,
        reference=reference,
        unlabeled=unlabeled,
        device=device,
        distributed=distributed,
        model_arguments=model_arguments,
        label=label,
        classes=classes,
        preprocess=preprocess,
    )
    if claim.reading.preprocess and preprocess is None:
        raise InputError("This certificate was made with --preprocess. Name the same function.")
    evidence, _, options, _ = read = read_for_verifier(sources, claim)
    for name in claim.proof.needs:
        if getattr(evidence, name) is None:
            raise InputError(MISSING[name])
    if isinstance(resume, bool):
        resume = private_file(repr(claim)) if resume and claim.proof.trains else None
    with (
        with_progress(evidence, progress) as shown,
        resumable(shown, claim.message, resume, sources.files()) as working,
    ):
        try:
            recount, findings = audit(claim, working, options)
        except ClaimRejected as rejection:
            hints = [*_reading_hints(claim, options, len(evidence.sample)), *version_hints(claim)]
            raise ClaimRejected(rejection.objections + hints) from None
    assumed = list(dict.fromkeys(assumptions(evidence, claim.proof, options) + claim.assumptions))
    assumed += unconfirmed(claim.reading, options) if claim.format > 1 else []
    arguments = vars(sources) | {"certificate": certificate}
    return Certificate.of(claim, read, findings, arguments, recount=recount, assumed=assumed)


def _reading_hints(claim: Claim, found: ReadingOptions, examples: int) -> Iterator[str]:
    def shown(value: Any) -> str:
        return listed(value) if isinstance(value, list) else str(value)[:200]

    if (rows := claim.examples + claim.proof.summary().get("seen", 0)) != examples:
        yield f"The certificate is about {rows:,} examples, and the data holds {examples:,}."
    if claim.terms.instance_bits:
        yield "The author certified an instance with Python values of its own. Your code may build other ones."
    for (name, theirs), (_, ours) in zip(claim.reading, found, strict=True):
        if theirs is not None and theirs != ours:
            yield f"The author's {name.replace('_', ' ')}: {shown(theirs)}. Yours: {shown(ours)}."
