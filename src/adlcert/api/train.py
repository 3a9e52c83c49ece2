"""`train`: a network at full accuracy, with a hold-out bound that anyone can replay."""

from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from adlcert.api.authoring import as_author, certificate_by, obstacles
from adlcert.api.outputs import Location, require_writable
from adlcert.api.reading import read_for_author
from adlcert.api.recording import Read
from adlcert.api.request import Request, taking
from adlcert.api.results import Certificate
from adlcert.api.resuming import progress_kept
from adlcert.api.sources import model_and_data
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.errors import InputError, listed, refuse
from adlcert.inputs.models.architecture import read_keywords
from adlcert.methods.replay.method import ReplayMethod


@dataclass(frozen=True, kw_only=True)
class TrainRequest(Request):
    """Arguments:

    model: leave it out for a built-in network. Otherwise the architecture: a function or class that builds it,
        "file.py:name", "hf:NAME", or a module, whose weights are ignored.
    data: the examples, in any form of docs/inputs.md. Some are trained on, and the rest are held out and counted.
    save: a safetensors file for the trained weights.
    effort: how long to train: "quick", "normal" or "thorough".
    held, epochs, rate, batch: the share held out, and the usual dials. Each is chosen for you if left out.
    dials: any others of docs/replay.md, such as {"move": "shift", "mirror": True}.
    reference, pretrained: weights to start from, and your word that they were trained on other data.
    test: fresh examples, for a test error beside the bound. They do not affect the certificate.
    metrics, group, positive, cap, min_sensitivity: as for `certify`. Training aims at the metrics.
    delta, tried, extra_bits, repeats, device, resume, progress, distributed: as for `certify`.
    model_arguments, label, drop, classes, preprocess: see docs/inputs.md.
    """

    model: Any = field(default=None, kw_only=False)
    data: Any = field(default=None, kw_only=False)
    save: Location | None = None
    held: float | None = None
    epochs: float | None = None
    rate: float | None = None
    batch: int | None = None
    dials: dict[str, Any] | str | None = None

    def fixed_dials(self) -> dict[str, Any]:
        named: dict[str, Any] = {"held": self.held, "epochs": self.epochs, "rate": self.rate, "batch": self.batch}
        dials = read_keywords(self.dials, "The dials") | {name: v for name, v in named.items() if v is not None}
        if unknown := dials.keys() - (known := [field.name for field in fields(Recipe)]):
            raise InputError(f"There is no dial {listed(sorted(unknown))}. There are {listed(known, len(known))}.")
        dials = {name: _plain(value) for name, value in dials.items()}
        Recipe(**dials)  # refuses a bad value before any data is read
        return dials


@taking(TrainRequest)
def train(request: TrainRequest) -> Certificate:
    """Train a network on part of the data, and bound its true error by its mistakes on the rest.

    Every machine repeats the training bit for bit, so `verify` confirms that the rest was really held out. The
    result's `model` is the trained network.
    """
    model, data = model_and_data(request.model, request.data)
    method, read, found = prepare_to_train(request := replace(request, model=model, data=data))
    refuse(found)
    with progress_kept():
        certificate = certificate_by(method, read, request)
        if request.save is not None and read.evidence.processes.rank == 0:
            certificate.save_weights(request.save)
    return certificate


def prepare_to_train(request: TrainRequest) -> tuple[ReplayMethod, Read, list[str]]:
    if request.weights is not None or request.unlabeled is not None:
        raise InputError("`train` takes neither weights nor unlabeled data. To start from weights, give `reference`.")
    if request.reference not in (None, "builtin") and not request.pretrained:
        raise InputError(
            "`train` starts from the built-in reference, so leave out --reference. Only if yours was trained on "
            "other data, say so with --pretrained."
        )
    if request.save is not None:
        require_writable(request.save, request.files())
    method = ReplayMethod(request.effort, request.fixed_dials())
    read = as_author(read_for_author(request, request.word(), method.proof, request.goal().task), request)
    if request.pretrained and not read.evidence.terms.pretrained:
        raise InputError("--pretrained needs weights to start from. Give them with --reference, or name an hf: model.")
    read = _without_own_weights(read)
    return method, read, obstacles(method, read, request)


def _without_own_weights(read: Read) -> Read:
    """Training starts from the reference, so whatever else the model holds is lost."""
    evidence = read.evidence
    module, decisions = evidence.architecture.module, evidence.sample.decisions
    frozen = [name for name, tensor in module.named_parameters() if not tensor.requires_grad]
    if frozen and not evidence.terms.pretrained:
        decisions += (f"These frozen parameters hold the built-in reference's values, not your own: {listed(frozen)}.",)
    if evidence.weights is not None:
        decisions += ("The model that you passed is left as it was, and not covered. Deploy the result's `model`.",)
    return read._replace(evidence=replace(evidence, weights=None, sample=replace(evidence.sample, decisions=decisions)))


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(value)
