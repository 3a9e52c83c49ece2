"""`holdout`: a bound for any model, from a test set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adlcert.api.authoring import as_author, certificate_by
from adlcert.api.reading import read_held_out
from adlcert.api.request import Request
from adlcert.api.results import Certificate
from adlcert.api.sources import model_and_data
from adlcert.certificate.guards.all import input_obstacles
from adlcert.certificate.proofs.holdout import HoldOutProof
from adlcert.errors import refuse
from adlcert.inputs.code import isolated
from adlcert.methods.fixed import FixedMethod


@dataclass(frozen=True, kw_only=True)
class HoldOutRequest(Request):
    predictions: Any = None


@isolated()
def holdout(
    model: Any = None,
    data: Any = None,
    *,
    weights: Any = None,
    predictions: Any = None,
    metrics: Sequence[str] | str | None = None,
    group: Any = None,
    positive: Any = None,
    cap: float | None = None,
    min_sensitivity: float | None = None,
    delta: float = 0.05,
    tried: int = 1,
    extra_bits: int = 0,
    repeats: bool = False,
    device: str = "auto",
    progress: bool = True,
    model_arguments: dict[str, Any] | str | None = None,
    label: Sequence[str] | str | None = None,
    drop: Sequence[Any] | str | None = None,
    classes: Sequence[Any] | str | None = None,
    preprocess: str | Callable[[Any], Any] | None = None,
) -> Certificate:
    """Certify any model on a test set, which you vouch influenced nothing.

    `model` is anything with `predict`, a torch module, "hf:NAME", an ONNX file, or a "file.py:name" that returns one of
    the first two. Or give its `predictions` instead, in the order of `data`: answers, or a score for each class.
    `tried` is how many models were scored on this test set. The rest is as for `certify`.
    """
    options = {name: value for name, value in locals().items() if name not in ("model", "data")}
    request = HoldOutRequest(*model_and_data(model, data), **options)
    read = as_author(read_held_out(request, request.word(), request.goal().task, predictions, positive), request)
    refuse(input_obstacles(read.evidence, HoldOutProof))
    return certificate_by(FixedMethod(HoldOutProof(), ""), read, request)
