"""A built-in network in words."""

from collections.abc import Sequence

from torch import nn

from adlcert.certificate.builtin.networks import BuiltIn
from adlcert.certificate.builtin.table import TableNetwork
from adlcert.errors import listed


def builtin_in_words(module: nn.Module, columns: Sequence[str] | None) -> list[str]:
    """Nothing for any other module."""
    if not isinstance(module, BuiltIn):
        return []
    body, weights = module.body, sum(tensor.numel() for tensor in module.parameters())
    kind = "tables" if isinstance(body, TableNetwork) else "images"
    said = [f"The trained network is the built-in one for {kind}, with {weights:,} weights."]
    if isinstance(body, TableNetwork) and columns:
        numbers, dates, categories = body.encoding.columns_read()
        kinds = {
            "Read as numbers": numbers - dates,
            "Read as dates": dates,
            "Read as categories": categories,
            "Not used, as constant or as texts that hardly repeat": set(range(len(columns))) - numbers - categories,
        }
        said += [f"{how}: {listed((columns[at] for at in sorted(some)), 20)}." for how, some in kinds.items() if some]
    return said
