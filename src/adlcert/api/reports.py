"""`.report(path)` and `.model_card()` for the results of `certify` and `verify`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from adlcert.api.bounds import bounds_of
from adlcert.api.origin import DATA_OPTIONS, NAMING_FILES, READING, plain_arguments, repeating_call, write_report
from adlcert.api.outputs import Location
from adlcert.api.subject import Subject, read_subject
from adlcert.certificate import fingerprints
from adlcert.certificate.claim import foreign_reference
from adlcert.certificate.file import Claim
from adlcert.certificate.mistakes import tally
from adlcert.certificate.state import State
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.task import DataOptions
from adlcert.norms.tracing import CHECKED, trace
from adlcert.report.bounds_result import Bounds
from adlcert.report.claims import Claimed, Verification
from adlcert.report.document import Paragraph
from adlcert.report.model_card import model_card

UNSAVED = "certificate.json"  # stands for the file's name until there is one
OTHER_BOUNDS = "The paper's bound and the classical ones"


@dataclass
class Origin:
    """What a report needs beyond the result. It points to the caller's objects, and keeps no copy of them."""

    arguments: dict[str, Any]
    shapes: State  # tensors with no values
    weights_fingerprint: str | None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A pickled result leaves the model and the data behind."""
        return Origin, (plain_arguments(self.arguments), self.shapes, None)


def origin_of(arguments: Mapping[str, Any], subject: Subject) -> Origin:
    shapes = {name: tensor.to("meta") for name, tensor in subject.reference.state.items()}
    return Origin(_inputs(arguments), shapes, fingerprints.of_tensors(subject.weights) if subject.weights else None)


@dataclass(frozen=True, repr=False)
class Reported(Claimed):
    origin: Origin = field(kw_only=True, compare=False)

    def report(self, path: Location) -> None:
        """Write one self-contained HTML page for an auditor."""
        from adlcert.report.page_contents import claim_page  # matplotlib is slow to import

        page = claim_page(self, self.origin.shapes, self._norm_bounds(), self._recheck(), self.model_card())
        write_report(path, page, self.origin.arguments)

    def model_card(self) -> str:
        """The claim in a few lines of Markdown."""
        headline = self._statement()[0]
        assert isinstance(headline, Paragraph)
        return model_card(self, headline.text, self._recheck())

    def _recheck(self) -> str:
        given = self.origin.arguments
        needed = ["model", "reference", "data", *READING]
        needed += ["weights"] * (self.covers == "original") + ["unlabeled"] * (self.claim.unlabeled is not None)
        named = plain_arguments(given).get("certificate", ...)
        arguments = {"certificate": UNSAVED if named is ... else named} | {name: given.get(name) for name in needed}
        if self.covers == "original" and arguments["weights"] is None:
            arguments["weights"] = ...  # they were inside the model, which an auditor builds afresh
        return repeating_call("verify", arguments)

    def _norm_bounds(self) -> Bounds | str:
        if self.origin.weights_fingerprint is None:
            return f"{OTHER_BOUNDS} need the original weights, which were not at hand."
        try:
            return _bounds_on_the_original(self.claim, self.origin)
        except Exception as error:  # they are only a comparison, and the user's own code runs in them
            return f"{OTHER_BOUNDS} were not computed. {error}"


@dataclass(frozen=True, repr=False)
class Verified(Verification, Reported):
    pass


def report_rejection(rejection: ClaimRejected, arguments: Mapping[str, Any], path: Location) -> None:
    from adlcert.report.page_contents import rejection_page

    write_report(path, rejection_page(rejection.objections, repeating_call("verify", _inputs(arguments))), arguments)


def _inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments.get(name) for name in (*NAMING_FILES, *READING)}


@isolated()
def _bounds_on_the_original(claim: Claim, origin: Origin) -> Bounds:
    given, terms = origin.arguments, claim.terms
    subject = read_subject(
        **{name: given[name] for name in ("model", "data", "weights", "reference", "model_arguments")},
        options=DataOptions(**{name: given[name] for name in DATA_OPTIONS}),
        unsaved_from=terms.unsaved,
    )
    # A network that no bound covers, such as a language model, may take hours to run over its data on a CPU.
    first, _ = next(subject.sample.batches(CHECKED))
    if obstacle := trace(subject.architecture.with_weights(subject.weights or {}), first).obstacle:
        raise InputError(f"None applies: {obstacle}.")
    examples = tally(lambda _, labels: torch.zeros_like(labels), subject.sample.batches())
    if (
        fingerprints.of_tensors(subject.weights or {}) != origin.weights_fingerprint
        or fingerprints.of_examples(examples.digest_sum) != claim.fingerprints.examples
        or foreign_reference(claim, subject.reference.state)
    ):
        raise InputError("The weights, the reference or the data have changed since the claim was counted.")
    # The author's choices cost these bounds what they cost the certificate.
    delta = claim.delta / terms.tried * 0.5 ** (terms.extra_bits + (terms.unsaved is not None))
    if delta < 1e-300:
        raise InputError("The author's extra bits leave them too small a δ for floating point.")
    return bounds_of(subject, delta, None, terms.model_copy(update={"reference": subject.reference.kind}))
