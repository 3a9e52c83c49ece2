"""Proofs of how often a trained neural network will be wrong on new data.

Names are imported on first use, so that `adlcert.plan` and `adlcert --help` never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from adlcert.errors import InputError

if TYPE_CHECKING:
    from adlcert.api.bounds import bounds
    from adlcert.api.paper import paper
    from adlcert.api.plan import plan

_HOMES: dict[str, str] = {
    "bounds": "api.bounds",
    "paper": "api.paper",
    "plan": "api.plan",
}
__all__ = ["InputError", "bounds", "paper", "plan"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'adlcert' has no attribute {name!r}")
    return getattr(import_module(f"adlcert.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
