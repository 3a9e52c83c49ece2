"""The paper's claim on real data: how distances, bounds and the actual gap change as a network grows wider.

python -m benchmarks.width MNIST_FOLDER [--epochs 2] [--out docs/img/width.png]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

import adlcert
from adlcert.report.bounds_result import Bounds
from adlcert.report.document import figure_up
from benchmarks.datasets import load
from benchmarks.nets import mlp, sigmoid_mlp
from benchmarks.training import train

WIDTHS = [64, 128, 256, 512, 1024, 2048, 4096]
Data = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Run:
    result: Bounds
    training_error: float
    test_error: float

    @property
    def gap(self) -> float:
        return self.test_error - self.training_error


def error(model: nn.Module, x: Tensor, y: Tensor) -> float:
    with torch.no_grad():
        return float((torch.cat([model(batch).argmax(1) for batch in x.split(256)]) != y).double().mean())


def run(build: Callable[[int], nn.Module], width: int, training: Data, test: Data, epochs: int) -> Run:
    torch.manual_seed(0)
    model = build(width)
    reference = adlcert.snapshot(model)
    train(model, *training, epochs=epochs)
    return Run(adlcert.bounds(model, training, reference=reference), error(model, *training), error(model, *test))


def bound_series(runs: list[Run], field: str = "value") -> dict[str, list[float]]:
    held = [bound for bound in runs[0].result.bounds if bound.value is not None]
    return {bound.title: [getattr(each.result[bound.name], field) for each in runs] for bound in held}


def distance_series(runs: list[Run]) -> dict[str, list[float]]:
    return {
        f"{title}, {place} layer": [getattr(each.result.layers[position], field) for each in runs]
        for position, place in enumerate(["hidden", "output"])
        for title, field in [("Frobenius R", "frobenius_distance"), ("Spectral r", "operator_distance")]
    }


def print_table(title: str, runs: list[Run], series: dict[str, list[float]]) -> None:
    print(f"\n| {title}, width |", " | ".join(map(str, WIDTHS)), "|\n|---" + "|---" * len(WIDTHS) + "|")
    print("| Test error |", " | ".join(f"{each.test_error:.2%}" for each in runs), "|")
    print("| Test less training error, points |", " | ".join(f"{100 * each.gap:.2f}" for each in runs), "|")
    for label, values in series.items():
        print(f"| {label} |", " | ".join(map(figure_up, values)), "|")


def draw(axes: Axes, title: str, series: dict[str, list[float]], scale: str = "log") -> None:
    for label, values in series.items():
        axes.plot(WIDTHS, values, marker="o", markersize=4, label=label)
    axes.set(title=title, xscale="log", yscale=scale, xlabel="hidden units")
    axes.set_xticks(WIDTHS, map(str, WIDTHS))
    axes.tick_params(axis="x", which="minor", bottom=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))


def plot(sigmoid: list[Run], relu: list[Run]) -> Figure:
    figure = Figure(figsize=(10.5, 7.5), layout="constrained")
    (distances, gaps), (smooth, kinked) = figure.subplots(2, 2)
    draw(distances, "Sigmoid: distance from initialisation", distance_series(sigmoid))
    points = {name: [100 * each.gap for each in runs] for name, runs in [("Sigmoid", sigmoid), ("ReLU", relu)]}
    draw(gaps, "Actual gap: test less training error, in points", points, "linear")
    draw(smooth, "Sigmoid: bounds on the error (1 is 100%)", bound_series(sigmoid))
    draw(kinked, "ReLU: bounds on the error (1 is 100%)", bound_series(relu))
    for axes in smooth, kinked:
        axes.set_ylim(bottom=1)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("docs/img/width.png"))
    options = parser.parse_args()
    training, test = load(options.folder), load(options.folder, "test")
    sigmoid, relu = (
        [run(net, width, training, test, options.epochs) for width in WIDTHS] for net in (sigmoid_mlp, mlp)
    )
    needed = {f"Examples needed: {title}": row for title, row in bound_series(sigmoid, "examples_needed").items()}
    print_table("Sigmoid", sigmoid, distance_series(sigmoid) | bound_series(sigmoid) | needed)
    print_table("ReLU", relu, bound_series(relu))
    plot(sigmoid, relu).savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
