"""The file in which a long job keeps its progress."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch

from adlcert.api.outputs import Location, require_writable, write_whole
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.fingerprints import of_tensors
from adlcert.certificate.processes import Processes
from adlcert.errors import ClaimRejected, InputError
from adlcert.report.terminal import printable

MARK = b"adlcert search in progress\n"
SECONDS_BETWEEN_SAVES = 10
SAVING_SHARE = 0.05  # of the time, at most: a large network's state is slow to write
CHECKSUM_BYTES = 32

_finished: ContextVar["list[ProgressFile] | None"] = ContextVar("finished", default=None)


@contextmanager
def progress_kept() -> Iterator[None]:
    """Around a job and the writing of its results. Only the outermost such block deletes progress, if all went well."""
    if _finished.get() is not None:
        yield
        return
    token = _finished.set(files := list[ProgressFile]())
    try:
        yield
    except BaseException as error:
        if all([file.close(done=False) for file in files]) and files:  # noqa: C419 (every one is closed)
            error.add_note("The work is saved. The same command goes on from here.")
        raise
    finally:
        _finished.reset(token)
    for file in files:
        file.close(done=True)


@contextmanager
def resumable(evidence: Evidence, job: object, resume: Location | None, inputs: list[object]) -> Iterator[Evidence]:
    """Progress is taken up only by the same job on the same evidence. No trouble with its file stops the job."""
    if resume is None:
        yield evidence
        return
    processes = evidence.processes
    path = Path(f"{resume}.{processes.rank}" if processes.count > 1 else resume).expanduser()
    file = ProgressFile(path, MARK + _digest(evidence, job), processes, inputs)
    with progress_kept():
        try:
            yield replace(evidence, checkpoint=Section(file, ""))
        except ClaimRejected:
            file.delete()  # or mended inputs might take up a run that has gone astray
            raise
        if (finished := _finished.get()) is not None:
            finished.append(file)


def private_file(name: str) -> Path | None:
    """In the user's own cache, where no author of a certificate can put anything. None if there is no such place."""
    try:
        cache = Path(os.environ.get("XDG_CACHE_HOME", ""))  # a relative one would lie among the author's files
        folder = (cache if cache.is_absolute() else Path.home() / ".cache") / "adlcert"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_writable(path := folder / f"{sha256(name.encode()).hexdigest()}.resume")
    except (OSError, RuntimeError, InputError):
        return None
    return path


class ProgressFile:
    """A heading that names the job, the sections as `torch.save` writes them, and a checksum of those."""

    def __init__(self, path: Path, heading: bytes, processes: Processes, inputs: list[object]) -> None:
        self._path, self._heading, self._processes, self._inputs = path, heading, processes, inputs
        self._due, self._warned, self._is_ours = time.monotonic() + SECONDS_BETWEEN_SAVES, False, False
        self._saves, self.sections = 0, dict[str, Any]()
        with suppress(Exception):  # unreadable or damaged: start again
            self._read()
        if len(set(processes.gather(self._saves))) > 1:  # they were stopped between each other's saves
            self._saves, self.sections = 0, {}

    def save_if_due(self) -> None:
        if self._processes.gather((started := time.monotonic()) >= self._due)[0]:
            self._save()
            self._due = time.monotonic() + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - started) / SAVING_SHARE)

    def close(self, done: bool) -> bool:
        """Whether the finished job was saved, as it is if any process failed to write its results."""
        if all(self._processes.gather(done)):
            self.delete()
            return False
        return bool(self.sections) and self._save()

    def delete(self) -> None:
        if self._is_ours:
            with suppress(OSError):
                self._path.unlink()

    def _save(self) -> bool:
        self._saves += 1
        try:
            if not self._is_ours:
                raise InputError(f"{self._path} is in the way: it is not adlcert's progress.")
            require_writable(self._path, self._inputs)
            write_whole(self._path, self._heading, self._write)
        except (InputError, OSError, RuntimeError, MemoryError) as error:  # torch.save raises any of the last three
            if not self._warned:
                print(f"Going on without saving progress. {printable(str(error))}", file=sys.stderr)
            self._warned = True
            return False
        return True

    def _write(self, file: IO[bytes]) -> None:
        checksum = sha256()

        def write(content: bytes) -> int:
            checksum.update(content)
            return file.write(content)

        summing: Any = SimpleNamespace(write=write, flush=file.flush)
        torch.save((self._saves, self.sections), summing)
        file.write(checksum.digest())

    def _read(self) -> None:
        self._is_ours = not self._path.exists()
        if self._path.is_file():
            with self._path.open("rb") as file:
                heading = file.read(len(self._heading))
                self._is_ours = MARK.startswith(heading[: len(MARK)])  # however it was cut off
                content = memoryview(file.read() if heading == self._heading else b"")
            if sha256(saved := content[:-CHECKSUM_BYTES]).digest() == content[-CHECKSUM_BYTES:]:
                self._saves, self.sections = torch.load(io.BytesIO(saved), "cpu", weights_only=True)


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
        of_tensors({} if sample.groups is None else {"groups": sample.groups}),  # they decide what is held out
        None if evidence.unlabeled is None else sha256(evidence.unlabeled.identities.tobytes()).digest(),
    )
    return sha256(repr(facts).encode()).digest()
