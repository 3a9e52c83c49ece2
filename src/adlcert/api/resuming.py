"""The file in which a long job keeps its progress."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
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
from adlcert.errors import ClaimRejected, InputError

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
    file = ProgressFile(path, MARK + _digest(evidence, job), processes)
    try:
        yield replace(evidence, checkpoint=Section(file, ""))
    except ClaimRejected:
        path.unlink(missing_ok=True)  # or mended inputs might take up a run that has gone astray
        raise
    path.unlink(missing_ok=True)


def private_file(name: str) -> Path | None:
    """In the user's own cache, where no author of a certificate can put anything. None if there is no such place."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "adlcert")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_writable(path := folder / f"{sha256(name.encode()).hexdigest()}.resume")
    except (OSError, RuntimeError, InputError):
        return None
    return path


class ProgressFile:
    def __init__(self, path: Path, heading: bytes, processes: Processes) -> None:
        self._path, self._heading, self._processes = path, heading, processes
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES
        self._saves, self.sections = self._read()
        if len(set(processes.gather(self._saves))) > 1:  # they were stopped between each other's saves
            self._saves, self.sections = 0, {}

    def save_if_due(self) -> None:
        if self._processes.gather((started := time.monotonic()) >= self._due)[0]:
            self._saves += 1
            write_whole(self._path, self._heading, partial(torch.save, (self._saves, self.sections)))
            self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / SAVING_SHARE)

    def _read(self) -> tuple[int, dict[str, Any]]:
        if not self._path.exists():
            return 0, {}
        with self._path.open("rb") as file:
            if not (heading := file.read(len(self._heading))).startswith(MARK):
                raise InputError(
                    f"{self._path} is in the way: it is not adlcert's progress. Move it, or write elsewhere."
                )
            with suppress(Exception):  # damaged: start again
                if heading == self._heading:
                    return torch.load(io.BytesIO(file.read()), "cpu", weights_only=True)
        return 0, {}


@dataclass(frozen=True)
class Section:
    file: ProgressFile
    name: str

    def load(self) -> dict[str, Any] | None:
        return self.file.sections.get(self.name)

    def offer(self, state: dict[str, Any]) -> None:
        self.file.sections[self.name] = state
        self.file.save_if_due()

    def part(self, name: str) -> "Section":
        return Section(self.file, f"{self.name}/{name}")


def _digest(evidence: Evidence, job: object) -> bytes:
    sample = evidence.sample
    facts = (
        *(version("adlcert"), job, evidence.terms, evidence.seed, evidence.device, evidence.processes.count),
        *(str(evidence.architecture.module), of_tensors(evidence.reference), of_tensors(evidence.weights or {})),
        *(sha256(sample.identities.tobytes()).digest(), sha256(b"".join(sample.digests)).digest()),
    )
    return sha256(repr(facts).encode()).digest()
