"""The versions of the libraries, which a certificate records to explain a rejection."""

import sys
from functools import cache
from importlib import metadata
from typing import get_args

from torch import nn

from adlcert.certificate.formats.v2 import Claim, Library

version = cache(metadata.version)


def versions(module: nn.Module) -> dict[str, str]:
    used = {"adlcert", "torch", "numpy", "pillow"} | {type(m).__module__.partition(".")[0] for m in module.modules()}
    return {name: version(name) for name in get_args(Library) if name in used}


def version_hints(claim: Claim) -> list[str]:
    """A library may rename a model's tensors, or change its results."""
    hints = []
    for name, stated in claim.versions.items():
        if name != "adlcert" and {"pillow": "PIL"}.get(name, name) in sys.modules and version(name) != stated:
            hints.append(f"{name}=={stated.partition('+')[0]}")
    return [f"It was made with other libraries. To rule that out: pip install {' '.join(hints)}"] if hints else []
