"""A replayed step against a float32 Adam step on the same batch, and the time to five Adam epochs' test error.

python -m benchmarks.replay_speed steps [NETWORK ...]
python -m benchmarks.replay_speed error MNIST_FOLDER
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe
from adlcert.certificate.proofs.replay.run import Run
from adlcert.certificate.proofs.replay.settings import held_share, settle
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.reference import builtin_reference
from benchmarks.datasets import load
from benchmarks.nets import lenet
from benchmarks.replay_nets import NETWORKS, as_sample
from benchmarks.training import train


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def step_seconds(build: Callable[[], nn.Module]) -> list[float]:
    """Float32 with Adam, and replays with Adam and Muon. They take turns, and the least time of each counts."""
    model = build()
    x, y = torch.rand(1024, 1, 28, 28), torch.arange(1024) % 10
    settings = [settle(Recipe(optimiser=name), model, 45_000, False) for name in ("adam", "muon")]
    runs = [Run(each, Job(Network(model), builtin_reference(model), as_sample(x, y))) for each in settings]
    adam = torch.optim.Adam(model.parameters())

    def ordinary() -> None:
        rows = torch.arange(settings[0].batch)
        adam.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        adam.step()

    jobs, rounds = [ordinary, *(lambda run=run: run.step(1, Processes()) for run in runs)], []
    while len(rounds) < 3 or sum(map(sum, rounds)) < 1.5:
        rounds.append([seconds(job) for job in jobs])
    return [min(times) for times in zip(*rounds, strict=True)]


def steps(*names: str) -> None:
    for name in names or NETWORKS:
        ordinary, adam, muon = step_seconds(NETWORKS[name])
        print(f"{name}: float32 {ordinary * 1000:.1f} ms; replay {adam / ordinary:.2f}×, Muon {muon / ordinary:.2f}×")


def error(folder: str) -> None:
    torch.manual_seed(0)
    (x, y), test, model = load(Path(folder)), as_sample(*load(Path(folder), "test")), lenet()
    taken = seconds(lambda: train(model, x, y))
    print(f"Five epochs of Adam on all examples: {plain_error(Network(model), test):.2%} in {taken:.0f} seconds")
    recipe, sample, architecture, state = Recipe(epochs=2), as_sample(x, y), Network(lenet()), {}
    seen = sample.subset(split(sample.digests, held_share(recipe, len(sample)))[0])
    taken = seconds(
        lambda: state.update(replay(recipe, Job(architecture, builtin_reference(architecture.module), seen)))
    )
    print(f"A replay on the seen part: {plain_error(architecture.with_weights(state), test):.2%} in {taken:.0f}")


if __name__ == "__main__":
    {"steps": steps, "error": error}[sys.argv[1]](*sys.argv[2:])
