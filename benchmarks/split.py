"""MNIST with a reference trained on two thirds of the training set, certified on the other third.

python -m benchmarks.split MNIST_FOLDER WORK_FOLDER
"""

import math
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from adlcert.certificate.tails import binomial_bound
from benchmarks.datasets import load
from benchmarks.norms import normalised
from benchmarks.pretrained import certify_and_verify

FOR_THE_REFERENCE, EPOCHS, BATCH = 40_000, 16, 128


def network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [*normalised(inputs, outputs, 3), nn.ReLU(), *normalised(outputs, outputs, 3), nn.ReLU()]

    stem = [*normalised(1, 32, 5, stride=2), nn.ReLU()]
    body = [*block(32, 32), nn.MaxPool2d(2), *block(32, 64), nn.MaxPool2d(3, 2)]
    return nn.Sequential(*stem, *body, nn.Flatten(), nn.Dropout(0.2), nn.Linear(576, 10))


def distorted(images: Tensor) -> Tensor:
    """Each image is turned, stretched and shifted a little."""
    affine = torch.eye(2, 3) + torch.empty(len(images), 2, 3).uniform_(-0.15, 0.15)
    grid = nn.functional.affine_grid(affine, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, align_corners=False)


def trained(x: Tensor, y: Tensor) -> nn.Module:
    model = network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, EPOCHS * math.ceil(len(x) / BATCH), pct_start=0.15)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(distorted(x[rows])), y[rows], label_smoothing=0.05).backward()
            optimiser.step()
            schedule.step()
    return model.eval().to(memory_format=torch.contiguous_format)


def mistakes(model: nn.Module, x: Tensor, y: Tensor) -> int:
    with torch.no_grad():
        return int((torch.cat([model(batch).argmax(1) for batch in x.split(256)]) != y).sum())


def make_reference(folder: Path, reference: Path, rest: Path) -> None:
    torch.manual_seed(0)
    x, y = load(folder)
    first, second = torch.randperm(len(x)).tensor_split([FOR_THE_REFERENCE])
    started = time.process_time()
    save_file(trained(x[first], y[first]).state_dict(), reference)
    print(f"Training the reference took {time.process_time() - started:.0f} CPU seconds.")
    np.savez_compressed(rest, x=(x[second] * 255).round().byte().numpy(), y=y[second].numpy())


def main(folder: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    reference, rest, out = work / "mnist-reference.safetensors", work / "mnist-rest.npz", work / "mnist-split.json"
    if not rest.exists():
        make_reference(folder, reference, rest)
    shared = ["--model", "benchmarks.split:network", "--reference", reference, "--data", rest]
    claim = certify_and_verify(out, shared, "--pretrained").result
    model = network().eval()
    model.load_state_dict(load_file(reference))
    with np.load(rest) as held:
        wrong = mistakes(model, torch.tensor(held["x"]) / 255, torch.tensor(held["y"]))
    print(f"The reference's hold-out bound: {float(binomial_bound(wrong, claim['examples'], Fraction(1, 20))):.4%}.")
    print(f"The reference's mistakes on the test set: {mistakes(model, *load(folder, 'test'))} of 10,000.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
