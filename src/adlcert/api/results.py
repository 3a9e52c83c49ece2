"""What the commands that issue or verify a certificate return."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Self

from safetensors.torch import save
from torch import nn

from adlcert.api.calls import plain_arguments, repeating_call, require_no_input, write_report
from adlcert.api.outputs import Location, write_whole
from adlcert.api.recording import Read
from adlcert.api.sources import NAMING_FILES, OTHER, READING
from adlcert.api.timing import seconds_to_verify
from adlcert.certificate.counting import NO_ANSWER, Counts
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.formats.files import MOST_BYTES, read_claim, write_claim
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.base import Findings
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State, tensors, unsaved
from adlcert.errors import ClaimRejected, InputError
from adlcert.inputs.code import isolated
from adlcert.inputs.prepared import Prepared, categories_in
from adlcert.report.builtin import builtin_in_words
from adlcert.report.claims import ClaimInWords, Measured, Setting
from adlcert.report.document import Block, Code
from adlcert.report.model_card import CARD, model_card

UNSAVED = "certificate.json"  # stands for the file's name until there is one
AS_IT_IS = "This certificate covers your own model as it is, so there is no network to hand over. Deploy that model."
OTHER_BOUNDS = "The paper's bound and the classical ones"


@dataclass
class Call:
    """What a result keeps of the call that made it. A pickled result leaves the model and the data behind."""

    arguments: dict[str, Any]
    shapes: State  # tensors with no values
    evidence: Evidence | None = None
    findings: Findings | None = None
    categories: Sequence[str] = ()  # the texts that a built-in network knows by their hashes

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Call, (plain_arguments(self.arguments), self.shapes)


@dataclass(frozen=True, repr=False)
class Certificate(ClaimInWords):
    call: Call = field(kw_only=True, compare=False)
    day: date = field(default_factory=date.today, kw_only=True, compare=False)

    @classmethod
    def of(cls, claim: Claim, read: Read, findings: Findings, arguments: Mapping[str, Any], **shown: Any) -> Self:
        evidence, counted = read.evidence, next(iter(findings.networks.values()), read.evidence.architecture)
        module = counted.module
        shapes = {name: tensor.to("meta") for name, tensor in evidence.reference.items()}
        call = Call(_inputs(arguments), shapes, evidence, findings, categories_in(module, read.texts))
        shown.setdefault("assumed", claim.assumptions)
        of_other = (
            [f"For the other model: {said}" for said in evidence.other.sample.decisions] if evidence.other else []
        )
        setting = setting_of(evidence.sample, [*builtin_in_words(module, evidence.sample.features), *of_other])
        return cls(claim, setting, _measured(findings.counts), **shown, call=call)

    @property
    def model(self) -> nn.Module:
        """A copy of the network that the claim covers, on the CPU and in eval mode."""
        return usable(self.network(), self.claim, self.setting.classes)

    def network(self) -> Network:
        if self.claim.proof.pin is not None:
            raise InputError(AS_IT_IS)
        if self.call.findings is None:
            raise InputError("A pickled result holds no network. `adlcert.export` rebuilds it.")
        covered = self.call.findings.networks[self.claim.covers]
        # A run may have left tensors on `covered`, such as an attention map, which the architecture does not have.
        code = self.call.evidence.architecture if self.call.evidence and not self.claim.proof.builds else covered
        return code.with_weights(tensors(covered.module))

    def save(self, path: Location) -> None:
        write_whole(path, write_claim(self.claim))
        self.call.arguments["certificate"] = path  # the report and the model card name the file

    def save_weights(self, path: Location) -> None:
        """Write `model`'s tensors as safetensors."""
        module = self.network().module
        assert self.call.evidence is not None
        require_no_input(path, self.call.arguments)
        write_weights(path, module, self.call.evidence.architecture.module, self.call.categories)

    def document(self) -> list[Block]:
        return super().document() if self.recount else [*super().document(), CARD, Code(self.model_card())]

    def report(self, path: Location) -> None:
        """Write one self-contained HTML page for an auditor."""
        from adlcert.report.page_contents import Occasion, claim_page  # matplotlib is slow to import

        occasion = Occasion(inputs=self._named(), day=self.day, command=self._recheck(), seconds=self._seconds())
        page = claim_page(self, occasion, self.call.shapes, self._norm_bounds(), self.model_card())
        write_report(path, page, self.call.arguments)

    def model_card(self) -> str:
        """The claim in a few lines of Markdown."""
        return model_card(self, self._recheck())

    def _recheck(self) -> str:
        given, claim = self.call.arguments, self.claim
        needed = ["model", "data", "predictions", *claim.proof.needed(), *OTHER]
        needed += ["weights"] if claim.proof.base.opaque and given.get("weights") is not None else []
        needed += ["group"] if claim.reading.group is None else []
        needed += ["preprocess", *(["model_arguments"] if claim.reading.model_arguments is None else [])]
        needed += ["label", "classes"] if claim.format == 1 else []
        if claim.terms.reference == "given":
            needed.append("reference")
        named = plain_arguments(given).get("certificate", ...)
        arguments = {"certificate": UNSAVED if named is ... else named} | {name: given.get(name) for name in needed}
        if arguments.get("weights", ...) is None:
            arguments["weights"] = ...  # they were inside the model, which an auditor builds afresh
        return repeating_call("verify", arguments)

    def _named(self) -> list[tuple[str, str]]:
        given, proof, networks = (
            self.call.arguments,
            self.claim.proof,
            self.call.findings and self.call.findings.networks,
        )
        model = "the predictions in " * (given.get("model") is None) + _name(given, "model", "predictions")
        if not proof.base.opaque:
            is_built_in = proof.base.builds or self.claim.terms.network
            model = "adlcert's built-in network" if is_built_in else f"the architecture in {model}"
            for network in [*(networks or {}).values()][:1]:
                model += f", with {sum(tensor.numel() for tensor in network.module.parameters()):,} weights"
        if self.claim.terms.pretrained:
            model += f"; it starts from the pretrained weights in {_name(given, 'reference', 'model')}"
        if "weights" in proof.needed() or (proof.base.opaque and given.get("weights") is not None):
            model += f"; the original weights are in {_name(given, 'weights', 'model')}"
        rows = [("Model", model)]
        if "other" in proof.needed():
            weights = f", with the weights in {_name(given, 'other_weights')}" * (
                given.get("other_weights") is not None
            )
            rows = [("The other model", _name(given, "other") + weights), ("The first model", model)]
        rows += [("Unlabeled inputs", _name(given, "unlabeled"))] * self.is_carried
        return [*rows, ("Data", _name(given, "data"))]

    @isolated()
    def _seconds(self) -> float | None:
        if self.call.evidence and self.call.findings:
            with suppress(Exception):  # it is only a forecast, and the user's own code runs in it
                return seconds_to_verify(self.claim, self.call.evidence, self.call.findings)
        return None

    @isolated()
    def _norm_bounds(self) -> Any:
        """The bounds on the original weights, or a sentence on why there are none."""
        from adlcert.api.bounds import bounds_beside  # verifying needs no norms

        evidence = self.call.evidence
        proof = self.claim.proof
        if evidence is None or evidence.weights is None or self.claim.metrics or proof.pin or proof.builds:
            return f"{OTHER_BOUNDS} are for the plain error of the original weights, where those are at hand."
        try:
            return bounds_beside(self.claim, evidence)
        except Exception as error:  # they are only a comparison, and the user's own code runs in them
            return f"{OTHER_BOUNDS} were not computed. {error}"


def claim_of(certificate: Certificate | Location) -> Claim:
    if isinstance(certificate, Certificate):
        return certificate.claim
    try:
        with Path(certificate).expanduser().open("rb") as file:
            return read_claim(file.read(MOST_BYTES + 1))
    except OSError as error:
        raise InputError(f"Cannot read {certificate}: {error.strerror}.") from None


def usable(network: Network, claim: Claim, classes: Sequence[str]) -> nn.Module:
    """With a `predict` that takes the user's own data, where adlcert wrote the architecture."""
    module: Any = network.module
    if claim.proof.builds:
        return Prepared(module, claim.reading, network.task)
    if getattr(module, "takes_raw_bytes", False) and type(module) is nn.Sequential:
        from adlcert.inputs.models.scikit_learn import Converted

        return Converted(module, classes, claim.reading.columns)
    return module


def write_weights(path: Location, module: nn.Module, as_built: nn.Module, categories: Sequence[str] = ()) -> None:
    """A tensor that state dicts leave out is written only if it matters; strict loading then fails, as it should."""
    held, built = tensors(module), tensors(as_built)
    changed = {name: held[name] for name in unsaved(module) if not held[name].equal(built[name])}
    state = {name: tensor.clone() for name, tensor in (module.state_dict() | changed).items()}
    write_whole(path, save(state, {"categories": json.dumps(categories)} if categories else None))


def setting_of(sample: Sample, more: Sequence[str] = ()) -> Setting:
    counts = sample.labels.bincount(minlength=len(sample.classes)).tolist() if sample.task == "classification" else []
    each, decisions = dict(zip(sample.classes, counts, strict=False)), (*sample.decisions, *more)
    return Setting(len(sample), sample.task, sample.classes, each, sample.group_count, sample.guessing_error, decisions)


def report_rejection(rejection: ClaimRejected, arguments: Mapping[str, Any], path: Location) -> None:
    from adlcert.report.page_contents import Occasion, rejection_page

    names = "certificate", "model", "weights", "predictions", "other", "data", "unlabeled"
    inputs = [(name.capitalize(), _name(arguments, name)) for name in names if arguments.get(name) is not None]
    occasion = Occasion(inputs=inputs, day=date.today(), command=repeating_call("verify", _inputs(arguments)))
    write_report(path, rejection_page(rejection.objections, occasion), arguments)


def _measured(counts: Counts) -> Measured:
    answers, labels, examples = counts.rows.answers, counts.sample.labels, len(counts.sample)
    if counts.sample.task == "classification":
        return Measured((counts.mistakes or 0) / examples, examples, counts.confusion())
    confusion: dict[tuple[int, int], int] = {}
    if counts.sample.task == "multilabel":  # how often each label was found, and missed
        for label, (found, total) in enumerate(zip((answers * labels).sum(0), labels.sum(0), strict=True)):
            confusion |= {(label, label): int(found), (label, NO_ANSWER): int(total - found)} if total else {}
    return Measured(float((answers - labels).double().abs().mean()), examples, confusion)


def _name(arguments: Mapping[str, Any], *names: str) -> str:
    """Of the first of these inputs that was given."""
    value = next((arguments[name] for name in names if arguments.get(name) is not None), ...)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    kind = "" if value is ... else f" ({getattr(value, '__name__', type(value).__name__)})"
    return f"a Python object{kind}"


def _inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments.get(name) for name in (*NAMING_FILES, *READING)}
