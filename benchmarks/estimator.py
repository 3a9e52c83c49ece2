"""The estimator's bound on untouched weights, with and without the penalty, verified in a fresh process.

python -m benchmarks.estimator MNIST_FOLDER [--steps 4000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

import adlcert
from adlcert.report.document import percent_up
from benchmarks.datasets import load, save_arrays
from benchmarks.measure import run_adlcert
from benchmarks.training import train

TRIED = 8  # three widths (none, 32 and 100) and two references were compared, rounded up


def erf_network() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 100), adlcert.Erf(), nn.Linear(100, 10))


def linear() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


def train_with_penalty(model: nn.Module, x: Tensor, y: Tensor, steps: int) -> nn.Module:
    bound, generator = adlcert.penalty(model, len(x), reference="builtin"), torch.Generator().manual_seed(0)
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for rows in torch.randint(len(x), (steps, 256), generator=generator):
        optimiser.zero_grad()
        bound(x[rows], y[rows]).backward()
        optimiser.step()
        schedule.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=4000)
    given = parser.parse_args()
    x, y = load(given.folder)

    print("| Network | Training | Test error | K, nats | Loss | Bound | CPU seconds: train, certify, verify |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        data, test = (save_arrays(given.folder, split, Path(scratch)) for split in ("train", "test"))
        weights, out = Path(scratch, "weights.safetensors"), Path(scratch, "certificate.json")
        for build, penalised in [(erf_network, True), (linear, True), (erf_network, False), (linear, False)]:
            started, model = time.process_time(), adlcert.initialise(build())
            train_with_penalty(model, x, y, given.steps) if penalised else train(model, x, y)
            training = time.process_time() - started
            save_file(model.state_dict(), weights)
            shared = ["--model", f"benchmarks.estimator:{build.__name__}", "--weights", weights]
            shared += ["--reference", "builtin", "--data", data]
            made = run_adlcert(
                "certify", *shared, "--method", "estimator", "--tried", TRIED, "--test", test, "--out", out
            )
            checked = run_adlcert("verify", out, *shared)
            found = checked.result
            print(
                f"| `{build.__name__}` | {'penalty' if penalised else 'ordinary'} "
                f"| {made.result['hold_out'][0]['error']:.2%} | {found['estimator']['nats']:,.0f} "
                f"| {percent_up(found['estimator']['loss'])} | {percent_up(found['bound'])} "
                f"| {training:.0f}, {made.cpu_seconds:.0f}, {checked.cpu_seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
