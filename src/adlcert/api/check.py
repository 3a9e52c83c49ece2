"""`check`: what `train` or `certify` would read and do, without doing it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from adlcert.api.certify import prepare_to_certify
from adlcert.api.outputs import Location
from adlcert.api.recording import Read
from adlcert.api.request import CertifyRequest, Request, taking
from adlcert.api.results import setting_of
from adlcert.api.sources import model_and_data
from adlcert.api.train import TrainRequest, prepare_to_train
from adlcert.certificate.assumptions import assumptions
from adlcert.certificate.budget import budget_of
from adlcert.certificate.proofs.base import NoProof, Proof
from adlcert.errors import InputError
from adlcert.methods.decoded.plans import Moving
from adlcert.methods.replay.forecast import Plan, plan
from adlcert.report.checkup import Checkup, Shapes

R = TypeVar("R", bound=Request)
ONLY = {
    "train": ("save", "held", "epochs", "rate", "batch", "dials"),
    "certify": ("weights", "unlabeled", "method", "moving", "allow_chance", "seed"),
}


@dataclass(frozen=True, kw_only=True)
class CheckRequest(Request):
    """The arguments are those of `train` or of `certify`, and `command` says which of the two to check.

    By default that is the one whose own arguments you give. If you give none, it is `certify` with a `model`, and
    `train` without.
    """

    model: Any = field(default=None, kw_only=False)
    data: Any = field(default=None, kw_only=False)
    command: Literal["train", "certify"] | None = None
    save: Location | None = None
    held: float | None = None
    epochs: float | None = None
    rate: float | None = None
    batch: int | None = None
    dials: dict[str, Any] | str | None = None
    method: Literal["code", "estimator"] | None = None
    moving: Moving | None = None
    allow_chance: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("command", *ONLY, None)

    def named_command(self) -> str | None:
        given = {name for name, value in vars(self).items() if value is not None and value is not False}
        signs: dict[str, str] = {self.command: f"--command {self.command}"} if self.command else {}
        for command, names in ONLY.items():
            for name in filter(given.__contains__, names):
                signs.setdefault(command, f"--{name.replace('_', '-')}")
        if len(signs) > 1:
            raise InputError(f"{signs['train']} is for `train`, and {signs['certify']} for `certify`. Leave out one.")
        return next(iter(signs), None)

    def as_request(self, kind: type[R]) -> R:
        values = {each.name: getattr(self, each.name) for each in fields(kind)}
        values["model"], values["data"] = model_and_data(self.model, self.data)
        return kind(**{name: value for name, value in values.items() if value is not None})


@taking(CheckRequest)
def check(request: CheckRequest) -> Checkup:
    """Read everything as `train` or `certify` would, and forecast its time. For `train`, forecast the bounds too.

    The result lists every obstacle, and is false if there is one.
    """
    named, (model, _) = request.named_command(), model_and_data(request.model, request.data)
    if named == "train" or (named is None and model is None):
        return _of_train(request.as_request(TrainRequest))
    return _of_certify(request.as_request(CertifyRequest), named is not None)


def _of_train(request: TrainRequest) -> Checkup:
    method, read, found = prepare_to_train(request)
    evidence, wanted = read.evidence, request.min_sensitivity
    planned = Plan(_shapes(read), set(), found)
    try:
        if not found:
            planned = plan(evidence, budget_of(request.delta, evidence.terms), method.effort, method.dials, wanted)
    except (InputError, NoProof) as error:
        planned = planned._replace(obstacles=[str(error)])
    return Checkup(
        command="train",
        **_common(read, method.proof, planned.shapes, planned.trained),
        seconds=planned.seconds,
        obstacles=planned.obstacles,
        forecast=planned.forecast,
        min_sensitivity=wanted,
    )


def _of_certify(request: CertifyRequest, is_named: bool) -> Checkup:
    method, read, error, found = prepare_to_certify(request)
    described, seconds = method.forecast(read.evidence, budget_of(request.delta, read.evidence.terms), timed=not found)
    return Checkup(
        command="certify",
        **_common(read, method.proof, _shapes(read), described),
        error=error,
        seconds=seconds,
        obstacles=found,
        could_train=not is_named,
    )


def _shapes(read: Read) -> Shapes:
    return {name: tuple(tensor.shape) for name, tensor in read.evidence.reference.items()}


def _common(read: Read, proof: type[Proof], shapes: Shapes, moved: set[str]) -> dict[str, Any]:
    return {
        "setting": setting_of(read.evidence.sample),
        "shapes": {name: tuple(shape) for name, shape in (read.options.layout or {}).items()},
        "described": {name: shape for name, shape in shapes.items() if name in moved},
        "kept": {name: shape for name, shape in shapes.items() if name not in moved},
        "reference": read.evidence.terms.reference,
        "assumptions": assumptions(read.evidence, proof, read.options),
    }
