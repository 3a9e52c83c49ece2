"""The file in which a long job keeps its progress."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.processes import Processes
from adlcert.errors import InputError

MARK = b"adlcert search in progress\n"
SECONDS_BETWEEN_SAVES = 10
SAVING_SHARE = 0.05  # of the time, at most: a large network's state is slow to write


@contextmanager
def resumable(evidence: Evidence, job: object, resume: Location | None, inputs: list[object]) -> Iterator[Evidence]:
    """Progress is taken up only by the same job on the same evidence, and is deleted once that job is done."""
    if resume is None:
        yield evidence
        return
    processes = evidence.processes
    path = Path(f"{resume}.{processes.rank}" if processes.count > 1 else resume).expanduser()
    require_writable(path, inputs)
    yield replace(evidence, checkpoint=ProgressFile(path, MARK + _digest(evidence, job), processes))
    path.unlink(missing_ok=True)


class ProgressFile:
    def __init__(self, path: Path, heading: bytes, processes: Processes) -> None:
        self._path, self._heading, self._processes = path, heading, processes
        self._saves, self._due = 0, time.monotonic() + SECONDS_BETWEEN_SAVES
        if path.exists():
            with path.open("rb") as file:
                if file.read(len(MARK)) != MARK:
                    raise InputError(
                        f"{path} is in the way: it is not adlcert's progress. Move it, or write elsewhere."
                    )

    def load(self) -> dict[str, Any] | None:
        saves, state = 0, None
        with suppress(Exception), self._path.open("rb") as file:  # none, or damaged: start again
            if file.read(len(self._heading)) == self._heading:
                saves, state = torch.load(io.BytesIO(file.read()), "cpu", weights_only=True)
        if len(set(self._processes.gather(saves))) > 1:  # they were stopped between each other's saves
            return None
        self._saves = saves
        return state

    def offer(self, state: dict[str, Any]) -> None:
        if self._processes.gather((started := time.monotonic()) >= self._due)[0]:
            self._saves += 1
            write_whole(self._path, self._heading, partial(torch.save, (self._saves, state)))
            self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / SAVING_SHARE)


def _digest(evidence: Evidence, job: object) -> bytes:
    sample = evidence.sample
    facts = (
        *(version("adlcert"), job, evidence.terms, evidence.seed, evidence.device, evidence.processes.count),
        *(str(evidence.architecture.module), of_tensors(evidence.reference), of_tensors(evidence.weights or {})),
        *(sha256(sample.identities.tobytes()).digest(), of_tensors({"labels": sample.labels})),
    )
    return sha256(repr(facts).encode()).digest()
