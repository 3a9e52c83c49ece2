"""Proofs of how often a model will be wrong on new data.

Names are imported on first use, so that `adlcert.plan` and `adlcert --help` never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from adlcert.errors import ClaimRejected, InputError

if TYPE_CHECKING:
    from adlcert.api.bounds import bounds
    from adlcert.api.certify import certify
    from adlcert.api.check import check
    from adlcert.api.export import export
    from adlcert.api.extend import extend
    from adlcert.api.holdout import holdout
    from adlcert.api.paper import paper
    from adlcert.api.penalty import Erf, penalty
    from adlcert.api.plan import plan
    from adlcert.api.predict import predict
    from adlcert.api.references import initialise, snapshot
    from adlcert.api.results import Certificate
    from adlcert.api.train import train
    from adlcert.api.verify import verify

_HOMES: dict[str, str] = {
    "bounds": "api.bounds",
    "Certificate": "api.results",
    "certify": "api.certify",
    "check": "api.check",
    "export": "api.export",
    "extend": "api.extend",
    "holdout": "api.holdout",
    "initialise": "api.references",
    "snapshot": "api.references",
    "train": "api.train",
    "verify": "api.verify",
    "paper": "api.paper",
    "penalty": "api.penalty",
    "Erf": "api.penalty",
    "plan": "api.plan",
    "predict": "api.predict",
}
__all__ = [
    "Certificate",
    "ClaimRejected",
    "Erf",
    "InputError",
    "bounds",
    "certify",
    "check",
    "export",
    "extend",
    "holdout",
    "initialise",
    "paper",
    "penalty",
    "plan",
    "predict",
    "snapshot",
    "train",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("adlcert")
    if name not in _HOMES:
        raise AttributeError(f"module 'adlcert' has no attribute {name!r}")
    return getattr(import_module(f"adlcert.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
