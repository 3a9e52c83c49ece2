"""The replay. Its only data is the seen part, so what it returns is independent of the held one."""

from collections.abc import Callable
from hashlib import sha256

import torch

from adlcert.certificate.evidence import Checkpoint
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.state import State, plain
from adlcert.errors import InputError

ALONE = Processes()
MILESTONES = 8


class Diverged(InputError):
    """The weights stopped being finite."""


def replay(
    recipe: Recipe,
    job: Job,
    *,
    device: torch.device | str = "cpu",
    processes: Processes = ALONE,
    progress: Callable[[str, float, None], None] | None = None,
    checkpoint: Checkpoint | None = None,
    milestone: Callable[[list[str]], None] | None = None,
) -> State:
    """All the trained network's tensors. `milestone` gets the checksums so far at each new one, and may raise."""
    settings = job.settings(recipe)
    if not settings.steps:
        return {name: plain(tensor) for name, tensor in job.start.items()}
    run = Run(settings, job, device)
    memory, done, checksums = run.memory(), 0, []
    if checkpoint and (saved := checkpoint.load()):
        done, checksums = saved["steps"], list(saved["checksums"])
        for tensor, value in zip(memory, saved["tensors"], strict=True):
            tensor.copy_(value)
    for step in range(done, settings.steps):
        run.step(step, processes)
        if (step + 1) * MILESTONES // settings.steps > step * MILESTONES // settings.steps:
            checksums.append(_checksum(run))
            if milestone:
                milestone(list(checksums))
        if checkpoint:
            checkpoint.offer({"steps": step + 1, "checksums": list(checksums), "tensors": memory})
        if progress:
            progress("Training", (step + 1) / settings.steps, None)
    if milestone and done == settings.steps:
        milestone(checksums)
    return run.finish()


def _checksum(run: Run) -> str:
    digest = sha256()
    for name, weights in run.weights.items():
        if not weights.isfinite().all():
            raise Diverged(f"Training made {name} infinite or undefined. Scale the inputs, or lower the rate.")
        digest.update(weights.detach().cpu().numpy().astype("<f8", copy=False).data)
    return digest.hexdigest()[:8]
