"""The arguments of the commands that issue a certificate, stated once."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from numbers import Integral, Real
from typing import Any, Literal, ParamSpec, TypeVar, get_args

from adlcert.api.goals import goal_named
from adlcert.api.outputs import Location
from adlcert.api.sources import Sources
from adlcert.certificate.fields import MOST_BITS, Terms
from adlcert.certificate.goal import Goal
from adlcert.errors import InputError
from adlcert.inputs.code import isolated
from adlcert.methods.decoded.plans import Moving
from adlcert.methods.problem import Effort

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Request(Sources):
    metrics: Sequence[str] | str | None = None
    positive: Any = None
    cap: float | None = None
    min_sensitivity: float | None = None
    pretrained: bool = False
    effort: Effort = "normal"
    delta: float = 0.05
    tried: int = 1
    extra_bits: int = 0
    repeats: bool = False
    resume: Location | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        self._require_choice("effort", *get_args(Effort))
        self._require_whole("tried", 1, 10**10)
        self._require_whole("extra_bits", 0, MOST_BITS)
        if not isinstance(self.delta, Real) or not 0 < float(self.delta) < 1:
            raise InputError(f"delta must lie strictly between 0 and 1, not {self.delta!r}.")
        self.goal()

    def goal(self) -> Goal:
        """Its positive class is settled once the classes are known."""
        return goal_named(self.metrics, self.cap, self.min_sensitivity)

    def word(self) -> Terms:
        """The terms that the user states."""
        flags = {"pretrained": bool(self.pretrained), "repeats": bool(self.repeats)}
        return Terms.model_validate({"tried": int(self.tried), "extra_bits": int(self.extra_bits), **flags})

    def _require_choice(self, name: str, *allowed: str | None) -> None:
        if (value := getattr(self, name)) not in allowed:
            raise InputError(f"{name} must be one of {', '.join(filter(None, allowed))}, not {value!r}.")

    def _require_whole(self, name: str, least: int, most: int) -> None:
        if not isinstance(value := getattr(self, name), Integral) or not least <= int(value) <= most:
            raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class CertifyRequest(Request):
    """Arguments:

    model: the trained module, or code that builds the architecture (a function, a class or "file.py:name").
    data: the training examples, in any form of docs/inputs.md.
    weights: trained weights for `model`. Code without them is fitted from the reference.
    reference: weights that never saw `data`: a `snapshot`, a file or "builtin". The default is zeros. Only the
        estimator uses a given one without `pretrained`.
    pretrained: your word that the reference was trained on other data.
    unlabeled: fresh inputs. The claim then covers your own weights instead of the decoded ones.
    test: fresh examples, for the test error and the hold-out bound. They do not affect the certificate.
    metrics: what to bound, such as ["sensitivity", "specificity"] or "mae". The default is the error.
    group: a column's name, or an array, that puts examples into groups such as patients. Bounds average over them.
    positive: the class whose recall is the sensitivity. The default is the last.
    cap: the most that one example adds to mae, rmse or log-loss.
    min_sensitivity: move the threshold until the sensitivity is certified to be at least this.
    method: "estimator" covers your own weights with no further data, for the few architectures that allow it.
    effort: how long to search.
    moving: which tensors the message may change. The default is "head" with `pretrained`, and otherwise "all".
    delta: the probability, over the sample, that the claim is false.
    tried: the length of a list, fixed beforehand, from which you chose this run after seeing results.
    extra_bits: the length of a description of whatever else you chose after seeing the data.
    repeats: your word that the data repeats by nature.
    allow_chance: go on although the trained model is no better than guessing.
    seed: steers only the search.
    resume: a file in which the search keeps its progress until it ends.
    progress: show a bar on standard error, if that is a terminal or a notebook.
    distributed: share the work among the processes of `torchrun`, all of which must make this call.
    model_arguments, label, drop, classes, preprocess: see docs/inputs.md.
    """

    method: Literal["code", "estimator"] = "code"
    moving: Moving | None = None
    allow_chance: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("method", "code", "estimator")
        self._require_choice("moving", *get_args(Moving), None)
        self._require_whole("seed", 0, 2**62)


def taking(arguments: Callable[P, R]) -> Callable[[Callable[[R], T]], Callable[P, T]]:
    """Give a function of one record the signature and the documentation of that record's fields."""

    def decorate(function: Callable[[R], T]) -> Callable[P, T]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                inspect.signature(call).bind(*args, **kwargs)
            except TypeError as error:  # the record's own error would name a class of ours
                raise TypeError(f"{function.__name__}() {error}") from None
            with isolated():
                return function(arguments(*args, **kwargs))

        returned = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(arguments).replace(return_annotation=returned)
        call.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.getdoc(arguments)}"
        return call

    return decorate
