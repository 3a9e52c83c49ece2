"""The file in which a search keeps its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from adlcert.api.outputs import require_writable, write_whole
from adlcert.api.preparation import Prepared
from adlcert.certificate.fingerprints import of_tensors
from adlcert.errors import InputError
from adlcert.methods.journal import Journal

MARK = b"adlcert search in progress\n"


@contextmanager
def journal_for(prepared: Prepared) -> Iterator[Journal]:
    """Progress is taken up only by the very same job, and is deleted once that job is done."""
    processes, resume = prepared.task.processes, prepared.request.resume
    if resume is None:
        yield Journal(processes)
        return
    path = Path(f"{resume}.{processes.rank}" if processes.count > 1 else resume).expanduser()
    require_writable(path, prepared.request.sources())
    found = path.read_bytes() if path.exists() else MARK
    if not found.startswith(MARK):
        raise InputError(f"{path} is in the way: it is not a search's progress. Move it, or write elsewhere.")
    heading = MARK + _job_digest(prepared)
    journal = Journal(
        processes, found[len(heading) :] if found.startswith(heading) else None, partial(write_whole, path, heading)
    )
    del found  # as large as the journal itself
    yield journal
    path.unlink(missing_ok=True)


def _job_digest(prepared: Prepared) -> bytes:
    subject, task, request = prepared.subject, prepared.task, prepared.request
    facts = (
        *(version("adlcert"), request.method, request.effort, prepared.moving, prepared.unlabeled is None),
        *(task.seed, task.delta, task.extra_bits, task.device.type, task.processes.count),
        *(str(subject.architecture.module), of_tensors(task.reference), of_tensors(subject.weights or {})),
        *(sha256(prepared.identities.data).digest(), of_tensors({"labels": task.sample.labels})),
    )
    return sha256(repr(facts).encode()).digest()
