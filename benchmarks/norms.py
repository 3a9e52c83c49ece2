"""How long certified norms and the whole of `bounds` take, on one thread.

python -m benchmarks.norms MNIST_FOLDER
"""

import argparse
import copy
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import adlcert
from adlcert.certificate.network import Network
from adlcert.certificate.sample import BATCH
from adlcert.norms.measured import measure
from adlcert.norms.tracing import trace
from benchmarks.datasets import load
from benchmarks.training import train


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *normalised(inputs, outputs, 3, stride), nn.ReLU(), *normalised(outputs, outputs, 3)
        )
        self.shortcut = nn.Sequential(*normalised(inputs, outputs, 1, stride) if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


def normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


def resnet18(channels: int = 3) -> nn.Module:
    layers = [*normalised(channels, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), Block(64, 64, 1), Block(64, 64, 1)]
    for width in 128, 256, 512:
        layers += [Block(width // 2, width, 2), Block(width, width, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def deep_mlp(width: int, activation: type[nn.Module]) -> nn.Module:
    hidden = [nn.Linear(784, width), activation(), nn.Linear(width, width), activation()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, 10))


def seconds(job: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def compare(name: str, model: nn.Module, x: Tensor, y: Tensor, *, steps: int, repeats: int) -> None:
    reference = copy.deepcopy(model).eval()
    train(model, x[: 32 * steps], y[: 32 * steps], epochs=1, batch=32)
    traces = [trace(Network(module), x[:4]) for module in (model, reference)]
    # Theorem 5.1 needs the norms of W − W⁰ and W⁰ as well. Both sides get the same matrices.
    smooth = not any(layer.kind == "relu" for layer in traces[0].layers)
    wanted = ["operator", "operator_distance", "reference_operator"] if smooth else ["operator"]

    def certified() -> list[float]:
        return [getattr(norms, which) for norms in measure(*traces).norms.values() for which in wanted]

    def by_svd() -> list[float]:
        pairs = [(norms.layer.weight, norms.reference.weight) for norms in measure(*traces).norms.values()]
        matrices = [matrix for w, start in pairs for matrix in ([w, w - start, start] if smooth else [w])]
        return [float(torch.linalg.svdvals(matrix)[0]) for matrix in matrices]

    def whole() -> object:
        return adlcert.bounds(model, (x, y), reference=reference.state_dict())

    with torch.no_grad():
        norms = seconds(certified, repeats)
        forward = seconds(lambda: [model(batch) for batch in x.split(BATCH)], repeats)
        dense = all(layer.kind != "convolution" for layer in traces[0].layers)
        svd = seconds(by_svd, repeats) if dense else None
    total = seconds(whole, repeats)
    against_svd = f"{svd:.2f} | {norms / svd:.2f}" if svd else "– | –"
    print(f"| {name} | {len(x):,} | {norms:.2f} | {against_svd} | {forward:.2f} | {total:.2f} | ", end="")
    print(f"{total / (norms + forward):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    x, y = load(parser.parse_args().folder)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Network | Examples | Norms, s | svdvals, s | Ratio | Forward, s | bounds, s | Over norms + forward |")
    print("|---|---|---|---|---|---|---|---|")
    compare("784-1024-1024-10, ReLU", deep_mlp(1024, nn.ReLU), x, y, steps=100, repeats=2)
    compare("784-1024-1024-10, sigmoid", deep_mlp(1024, nn.Sigmoid), x, y, steps=100, repeats=2)
    compare("784-4096-4096-10, ReLU", deep_mlp(4096, nn.ReLU), x[:20_000], y[:20_000], steps=10, repeats=1)
    large = nn.functional.interpolate(x[:128], size=224).expand(-1, 3, -1, -1).contiguous()
    compare("ResNet-18, 3×224×224", resnet18(), large, y[:128], steps=1, repeats=1)


if __name__ == "__main__":
    main()
