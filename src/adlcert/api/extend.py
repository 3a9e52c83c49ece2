"""`extend`: carry a certificate over to another model, through their disagreement on unlabeled inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adlcert.api.authoring import as_author, certificate_by
from adlcert.api.given import with_other
from adlcert.api.outputs import Location
from adlcert.api.reading import goal_of, read_for_author, read_for_verifier
from adlcert.api.request import Request
from adlcert.api.results import Certificate, claim_of
from adlcert.api.sources import Checked, model_and_data
from adlcert.api.verify import audited
from adlcert.certificate.claim import foreign_data, message_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.given import Pin
from adlcert.certificate.guards.all import input_obstacles
from adlcert.certificate.proofs.disagreement import DisagreementProof, carrying_obstacles
from adlcert.errors import InputError, refuse
from adlcert.inputs.code import isolated
from adlcert.methods.fixed import FixedMethod

UNPINNED = Pin(form="object", digest="0" * 64, sums=[])  # until the other model has been run


@isolated()
def extend(
    certificate: Certificate | Location,
    model: Any = None,
    data: Any = None,
    *,
    unlabeled: Any,
    other: Any,
    other_weights: Any = None,
    other_arguments: dict[str, Any] | str | None = None,
    other_classes: Sequence[Any] | str | None = None,
    other_preprocess: str | Callable[[Any], Any] | None = None,
    reference: Any = None,
    weights: Any = None,
    device: str = "auto",
    progress: bool = True,
    model_arguments: dict[str, Any] | str | None = None,
    label: str | None = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Certificate:
    """Bound the error of `other` by that of the certified model, plus how often the two disagree on `unlabeled`.

    `other` is any model that `holdout` takes, and may have been trained on all of `data`. Only the `unlabeled` inputs
    must be new to both. The `other_` keywords read it, and the rest are those with which `certificate` is verified.
    """
    options = {
        name: value for name, value in locals().items() if name not in ("certificate", "model", "data", "progress")
    }
    if isinstance(certificate, Certificate) and model is None:  # a result knows its own
        model = certificate.call.arguments.get("model")
    elif isinstance(certificate, Certificate) and data is None and certificate.call.arguments.get("model") is not None:
        model, data = certificate.call.arguments["model"], model
    claim, sources = claim_of(certificate), Checked(*model_and_data(model, data), **options)
    base, goal, order = claim.proof.base, goal_of(claim), [each.name for each in claim.statements]
    goal = replace(goal, asked=tuple(sorted(goal.asked, key=lambda metric: [*order, metric.name].index(metric.name))))
    if claim.groups is not None or (base.pin and base.pin.form == "predictions"):
        what = "an average over groups" if claim.groups else "a list of predictions"
        raise InputError(f"Disagreement on new inputs says nothing about {what}. Certify the model with `holdout`.")
    if other is None or unlabeled is None:
        raise InputError("Give the other model with --other, and fresh inputs with --unlabeled.")
    draft = DisagreementProof.model_validate({"inner": base, "other": UNPINNED})
    read = with_other(read_for_verifier(sources, claim, draft), sources)
    refuse(carrying_obstacles(goal, read.evidence.sample) or foreign_data(claim, read.evidence))
    evidence = replace(read.evidence, goal=goal)
    refuse(input_obstacles(evidence, base))
    if claim.proof is base:  # the new claim is counted afresh in any case
        audited(claim, read._replace(evidence=replace(evidence, unlabeled=None, other=None)), progress, None, sources)
    request = Request(sources.model, sources.data, delta=claim.delta, progress=progress)
    if claim.format == 1:  # format 2 pays otherwise for a model's buffers and Python values
        word = Terms(**claim.terms.model_dump(include={"tried", "extra_bits", "pretrained", "repeats"}))
        named = replace(sources, reference="builtin") if claim.terms.reference == "builtin" else sources
        evidence = (read := as_author(with_other(read_for_author(named, word, type(base)), sources), request)).evidence
    reading = read.options.model_copy(update={"classes": list(evidence.sample.classes)})
    read = read._replace(evidence=replace(evidence, seed=0), options=reading)
    return certificate_by(FixedMethod(draft, message_of(claim)[1]), read, request, arguments=vars(sources))
