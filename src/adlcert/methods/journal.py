"""What a search has done so far, saved now and then so that the same command can take it up again."""

import io
import pickle
import time
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import torch

from adlcert.certificate.processes import Processes
from adlcert.methods.decoded.phase import Phase

Writer = Callable[[IO[bytes]], object]
SECONDS_BETWEEN_SAVES = 10
SAVING_SHARE = 0.05  # of the time, at most: a large network's journal is slow to write


class Journal:
    """Holds only numbers and tensors. A damaged or forged one can spoil a search, but not a claim."""

    def __init__(
        self, processes: Processes, saved: bytes | None = None, save: Callable[[Writer], None] | None = None
    ) -> None:
        self._processes, self._save = processes, save
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES
        try:
            self._entries: dict[str, Any] = torch.load(io.BytesIO(saved or b""), "cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, pickle.UnpicklingError):  # none, or damaged: start again
            self._entries = {}
        position = [(key, entry.get("progress", {}).get("step")) for key, entry in self._entries.items()]
        if any(other != position for other in processes.gather(position)):
            self._entries = {}

    def once(self, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if "result" not in self._entries.get(key, {}):
            self._entries[key] = {"result": compute()}
            self._save_if_due()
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
                self._entries[key] = {"progress": phase.progress, "memory": phase.fit.state_dict()}
                self._save_if_due()
                advanced(phase)
            return phase.result()

        with torch.no_grad():
            return self.once(key, compute)

    def _save_if_due(self) -> None:
        if self._save and self._processes.gather((started := time.monotonic()) >= self._due)[0]:
            self._save(partial(torch.save, self._entries))
            self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / SAVING_SHARE)
