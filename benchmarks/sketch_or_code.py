"""Error against bits for `sigmoid_mlp`: the paper's k-sketch beside the certificate's code.

python -m benchmarks.sketch_or_code MNIST_FOLDER [--effort quick] [--out docs/img/sketch_or_code.png]
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import adlcert
from adlcert.report.document import percent_up
from adlcert.theory.sketch import Sketch
from benchmarks.datasets import load
from benchmarks.nets import sigmoid_mlp
from benchmarks.training import train
from benchmarks.width import Data, error

RECORDS = [round(10 ** (power / 2)) for power in range(3, 13)]  # k, over both layers
HIDDEN_SHARES = [0.7, 0.85, 0.95]  # of the records; the sketch gets the best of these
DRAWS = 5
SCALE_BITS = 32  # each layer's distance from the reference, which the sketch is divided by


def sketched(model: nn.Module, reference: nn.Module, records: list[int], seed: int) -> tuple[nn.Module, int]:
    """The network decoded from a k-sketch of each layer's displacement, and the bits that were written."""
    decoded, bits, rng = copy.deepcopy(reference), 0, np.random.default_rng(seed)
    layers = [[layer for layer in net if isinstance(layer, nn.Linear)] for net in (model, decoded)]
    for trained, layer, k in zip(*layers, records, strict=True):
        end, start = (parameters_to_vector(part.parameters()).detach().double() for part in (trained, layer))
        distance, sketch = (end - start).norm(), Sketch(len(start), radius=1)
        message = sketch.encode((end - start) / distance, k, rng)
        moved = distance.float() * torch.from_numpy(sketch.decode(message.bits, k))
        vector_to_parameters((start + moved).float(), layer.parameters())
        bits += len(message.bits) + SCALE_BITS
    return decoded, bits


def sketch_point(model: nn.Module, reference: nn.Module, records: int, test: Data) -> tuple[float, int]:
    """The median test error over a few draws, and the bits."""
    points = []
    for share in HIDDEN_SHARES:
        hidden = int(share * records)
        draws = [sketched(model, reference, [hidden, records - hidden], seed) for seed in range(DRAWS)]
        points.append((float(np.median([error(decoded, *test) for decoded, _ in draws])), draws[0][1]))
    return min(points)


def plot(sketches: list[tuple[float, int]], code: tuple[float, int], original: tuple[float, int]) -> Figure:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.add_subplot()
    for label, points, marker in [
        ("the paper's k-sketch", sketches, "o-"),
        ("the certificate's code", [code], "*"),
        ("float32 weights", [original], "s"),
    ]:
        errors, bits = np.transpose(points)
        axes.plot(bits, 100 * errors, marker, label=label, markersize=14 if marker == "*" else 6)
    axes.set(xscale="log", xlabel="bits", ylabel="test error of the decoded network, %", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--out", type=Path, default=Path("docs/img/sketch_or_code.png"))
    options = parser.parse_args()
    training, test = load(options.folder), load(options.folder, "test")
    model = sigmoid_mlp()
    adlcert.initialise(model)
    reference = copy.deepcopy(model)
    train(model, *training)

    sketches = [sketch_point(model, reference, records, test) for records in RECORDS]
    certificate = adlcert.certify(model, training, reference="builtin", effort=options.effort)
    code = error(adlcert.export(certificate, sigmoid_mlp(), reference="builtin"), *test), certificate.bits
    original = error(model, *test), 32 * sum(parameter.numel() for parameter in model.parameters())

    rows = {f"k-sketch, k = {records:,}": point for records, point in zip(RECORDS, sketches, strict=True)}
    rows |= {f"The certificate's code, bound {percent_up(certificate.bound)}": code, "Float32 weights": original}
    print("| Description | Bits | Test error |\n|---|---|---|")
    for name, (test_error, bits) in rows.items():
        print(f"| {name} | {bits:,} | {test_error:.2%} |")
    plot(sketches, code, original).savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
