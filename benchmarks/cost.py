"""What the search and the verifier cost, each as a ratio to a plain baseline in the same run.

python -m benchmarks.cost MNIST_FOLDER
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

import adlcert
from adlcert.certificate.network import Network
from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.sample import BATCH, Sample
from adlcert.methods.decoded.fit import Fit, StepSettings
from adlcert.methods.decoded.hyperparameters import attempts_for
from adlcert.methods.decoded.plans import plan_groups
from adlcert.methods.decoded.trellis import Trellis
from adlcert.methods.problem import Problem
from benchmarks import nets
from benchmarks.datasets import load
from benchmarks.measure import run_adlcert

STEPS = 48


def quickest(jobs: list[Callable[[], object]], repeats: int = 5) -> list[float]:
    """The jobs take turns, so that a busy moment does not fall on one of them."""
    times = np.zeros((repeats, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        started = time.perf_counter()
        jobs[index]()
        times[repeat, index] = time.perf_counter() - started
    return times.min(0).tolist()


def steps(make: Callable[[], nn.Module], x: Tensor, y: Tensor) -> None:
    model, sample = make(), Sample(lambda rows: x.index_select(0, rows), y, tuple("0123456789"))
    problem = Problem(architecture=Network(make()), reference=builtin_reference(model), sample=sample)
    optimiser, hyper = torch.optim.Adam(model.parameters()), attempts_for(problem, "normal", len(x))[0]

    def plain() -> None:
        for rows in torch.randint(len(x), (STEPS, hyper.batch)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()

    for plan in plan_groups(problem, None, "all", "normal")[0]:
        fit = Fit(problem, plan, hyper, window=100)
        adam, ours = quickest([plain, torch.no_grad()(lambda fit=fit: fit.run(STEPS, StepSettings(1, 0.01, 0.01)))])
        taken = f"{1e3 * ours / STEPS:.2f} ms, {ours / adam:.2f} of Adam's"
        print(f"{make.__name__}, {plan.name}: a step of {hyper.batch} examples takes {taken}")


def choosing_and_verifying(x: Tensor, y: Tensor) -> None:
    spent, extend = [], Trellis.extend

    def timed(*arguments: object) -> list[int]:
        started = time.perf_counter()
        path = extend(*arguments)
        spent.append(time.perf_counter() - started)
        return path

    started = time.perf_counter()
    with patch.object(Trellis, "extend", timed):
        certificate = adlcert.certify(nets.lenet, (x, y), effort="quick", device="cpu", progress=False)
    print(f"lenet, quick: choosing codewords takes {sum(spent) / (time.perf_counter() - started):.1%} of the run")

    model = adlcert.export(certificate, nets.lenet)
    forward, verifying = quickest(
        [
            torch.no_grad()(lambda: [model(batch).argmax(1) for batch in x.split(BATCH)]),
            lambda: adlcert.verify(certificate, nets.lenet, (x, y), device="cpu", progress=False),
        ]
    )
    print(f"lenet: verify takes {verifying:.2f} s, {verifying / forward:.2f} of a plain forward pass")


def growth(x: Tensor, y: Tensor) -> None:
    """Noise makes ten different copies of MNIST; that they are not independent does not matter for timing."""
    images, generator = x[:, 0].mul(200).byte().numpy(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        base = None
        for copies, width in [(1, 20), (10, 20), (1, 200)]:
            noisy = np.concatenate(
                [images + generator.integers(56, size=images.shape, dtype=np.uint8) for _ in range(copies)]
            )
            np.savez(data := Path(folder, "data.npz"), x=noisy, y=y.repeat(copies))
            model = ["--model", "benchmarks.nets:mlp", "--model-arguments", f'{{"width": {width}}}']
            run = run_adlcert(
                "certify", *model, "--data", data, "--repeats", "--effort", "quick", "--out", Path(folder, "c")
            )
            base = base or run
            print(
                f"mlp {width} wide, {len(noisy):,} examples: {run.seconds:.0f} s ({run.seconds / base.seconds:.1f}×), "
                f"{run.peak_bytes / 1e9:.2f} GB ({run.peak_bytes / base.peak_bytes:.2f}×)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    x, y = load(parser.parse_args().folder)
    for make in (nets.lenet, nets.wide_lenet, nets.mlp):
        steps(make, x[:10_000], y[:10_000])
    choosing_and_verifying(x, y)
    growth(x, y)


if __name__ == "__main__":
    main()
