"""Two ways to fail, which the command line turns into exit statuses 2 and 1. Any other exception gives 3."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad or ambiguous input. The message names the culprit, the cause and the fix."""


class ClaimRejected(Exception):
    """`verify` found a certificate false. It is raised, not returned, so that it cannot be overlooked."""

    def __init__(self, objections: list[str]) -> None:
        super().__init__(objections)
        self.objections = objections

    def __str__(self) -> str:
        return " ".join(self.objections)


def refuse(obstacles: Iterable[str]) -> None:
    found = list(obstacles)
    if len(found) == 1:
        raise InputError(found[0])
    if found:
        raise InputError(f"{len(found)} things stand in the way." + "".join(f"\n- {text}" for text in found))


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of many names, for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
