"""The chosen recipes on several kinds of data and network, against float32 Adam on the same seen part.

python -m benchmarks.replay_defaults MNIST_FOLDER FASHION_FOLDER EFFORT [CASE ...]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch
from sklearn import datasets
from torch import Tensor, nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.recipe import Recipe, write_recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.proofs.replay.training import replay
from adlcert.certificate.reference import builtin_reference
from adlcert.methods.replay.choice import choose_recipe, error_bound
from benchmarks.datasets import load
from benchmarks.nets import lenet
from benchmarks.replay_nets import Recurrent, Transformer, as_sample
from benchmarks.training import train

PREFIX = 2  # bits that the format puts before a recipe
Case = tuple[Tensor, Tensor, nn.Module]


def table(x: object, y: object) -> Case:
    inputs, labels = torch.tensor(x).float(), torch.tensor(y).long().unique(return_inverse=True)[1]
    inputs = (inputs - inputs.mean(0)) / inputs.std(0).clamp_min(1)
    return inputs, labels, nn.Sequential(nn.Linear(inputs.shape[1], 128), nn.ReLU(), nn.Linear(128, labels.max() + 1))


def cases(mnist: Path, fashion: Path) -> dict[str, Callable[[], Case]]:
    def first(count: int, folder: Path, build: Callable[[], nn.Module]) -> Callable[[], Case]:
        return lambda: (*(part[:count] for part in load(folder)), build())

    return {
        "digits": lambda: table(*datasets.load_digits(return_X_y=True)),
        "cancer": lambda: table(*datasets.load_breast_cancer(return_X_y=True)),
        "wine": lambda: table(*datasets.load_wine(return_X_y=True)),
        "noisy": lambda: table(*datasets.make_classification(5000, 40, n_informative=8, flip_y=0.2, random_state=0)),
        "hastie": lambda: table(*datasets.make_hastie_10_2(12_000, random_state=0)),
        "mnist-1000": first(1000, mnist, lenet),
        "fashion-lstm": first(6000, fashion, Recurrent),
        "fashion-transformer": first(6000, fashion, Transformer),
        "fashion": first(60_000, fashion, lenet),
        "mnist": first(60_000, mnist, lenet),
    }


def measure(x: Tensor, y: Tensor, module: nn.Module, effort: str) -> str:
    sample, architecture, reference = as_sample(x, y), Network(module), builtin_reference(module)
    started = time.process_time()
    recipe = choose_recipe(Evidence(architecture=architecture, reference=reference, sample=sample), effort, {})
    seen, held = split(sample.digests, held_share(recipe, len(sample)))
    network = architecture.with_weights(replay(recipe, Job(architecture, reference, sample.subset(seen))))
    seconds, bits, counted = time.process_time() - started, PREFIX + len(write_recipe(recipe)), sample.subset(held)
    changes = {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe(), name)}
    epochs = 5 if len(seen) > 10_000 else 20
    ordinary = Network(train(module, x[seen], y[seen], epochs, 128 if len(seen) > 10_000 else 32))
    return (
        f"{changes}, {bits} bits, {seconds:.0f} CPU seconds; of {len(held)} held, {plain_error(network, counted):.2%} "
        f"wrong, bound {error_bound(network, counted, bits):.2%}; Adam ×{epochs}, {plain_error(ordinary, counted):.2%}"
    )


if __name__ == "__main__":
    known = cases(Path(sys.argv[1]), Path(sys.argv[2]))
    for name in sys.argv[4:] or known:
        torch.manual_seed(0)
        print(f"{name}: {measure(*known[name](), sys.argv[3])}", flush=True)
