"""What a search has done so far, so that the same command can take it up again."""

from collections.abc import Callable
from typing import Any

import torch

from adlcert.certificate.evidence import Checkpoint
from adlcert.methods.decoded.phase import Phase


class Journal:
    """Holds only numbers and tensors. A damaged or forged one can spoil a search, but not a claim."""

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        self._checkpoint = checkpoint
        self._entries: dict[str, Any] = (checkpoint.load() if checkpoint else None) or {}

    def once(self, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if "result" not in self._entries.get(key, {}):
            self._record(key, {"result": compute()})
        return self._entries[key]["result"]

    def finish(self, key: str, begin: Callable[[], Phase], advanced: Callable[[Phase], None]) -> dict[str, Any]:
        """The result of a phase, which is run from wherever it stopped."""

        def compute() -> dict[str, Any]:
            phase = begin()
            if entry := self._entries.get(key):
                phase.progress = entry["progress"]
                phase.fit.load_state_dict(entry["memory"])
            while not phase.progress["done"]:
                phase.advance()
                self._record(key, {"progress": phase.progress, "memory": phase.fit.state_dict()})
                advanced(phase)
            return phase.result()

        with torch.no_grad():
            return self.once(key, compute)

    def _record(self, key: str, entry: dict[str, Any]) -> None:
        self._entries[key] = entry
        if self._checkpoint:
            self._checkpoint.offer(self._entries)
