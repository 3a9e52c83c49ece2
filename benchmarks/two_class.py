"""The least class bound on two-class MNIST, for a ReLU network of depth 2 that is trained to make it small.

python -m benchmarks.two_class MNIST_FOLDER [--epochs 30]
"""

import argparse
import math
from pathlib import Path

import torch
from torch import Tensor, nn

import adlcert
from adlcert.norms.survey import BOUNDS
from adlcert.report.document import figure_up, percent_up
from benchmarks.datasets import load

TASKS = {
    "0 to 4 against 5 to 9": ([0, 1, 2, 3, 4], [5, 6, 7, 8, 9]),
    "even against odd": ([0, 2, 4, 6, 8], [1, 3, 5, 7, 9]),
    "0 against 1": ([0], [1]),
}
SHOWN = ["daniely_granot_direct", "daniely_granot_tuned"]
WIDTH, BATCH = 32, 250
DELTA = 0.05 / len(BOUNDS)  # so that the least of them holds at 0.05


def two_classes(x: Tensor, digits: Tensor, first: list[int], second: list[int]) -> tuple[Tensor, Tensor]:
    kept = torch.isin(digits, torch.tensor(first + second))
    return x[kept], torch.isin(digits[kept], torch.tensor(second)).long()


def trained(x: Tensor, y: Tensor, epochs: int) -> nn.Module:
    """Minimises the `direct_from_zero` bound at margin 1. The bound holds for all weights at once, so this is free."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), hidden := nn.Linear(784, WIDTH), nn.ReLU(), last := nn.Linear(WIDTH, 1))
    size, signs = math.sqrt(float(x.square().sum()) / len(x) + 1), 2 * y - 1
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(BATCH)]
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for step, rows in enumerate(batches):
        # The ramp is flat at a mistake, so training starts from the hinge and bends it into the ramp.
        slope = max(0.0, 1 - 2 * step / len(batches))
        margins = signs[rows] * model(x[rows])[:, 0]
        loss = (1 - margins).clamp(0, 1) + slope * (-margins).relu()
        paths = last.weight[0].abs() @ torch.column_stack([hidden.weight, hidden.bias]).norm(dim=1)
        gap = 2 * (3 / 2 * size * paths + last.bias.abs().sum()) / math.sqrt(len(x))
        optimiser.zero_grad()
        (loss.mean() + gap).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    training, test = load(options.folder), load(options.folder, "test")
    columns = ["Task", "Examples", "Guessing", "Test error", "Least bound", "Its ramp loss", "Best classical"]
    columns += [BOUNDS[name][0] for name in SHOWN]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for task, digits in TASKS.items():
        (x, y), (test_x, test_y) = (two_classes(*data, *digits) for data in (training, test))
        model = trained(x, y, options.epochs)
        result = adlcert.bounds(model, (x, y), delta=DELTA)
        held = sorted((bound for bound in result.bounds if bound.value is not None), key=lambda bound: bound.value)
        classical = next(bound for bound in held if "direct" not in bound.name and bound.name not in SHOWN)
        error = float(((model(test_x)[:, 0] > 0) != test_y).double().mean())
        cells = [task, f"{len(x):,}", f"{result.guessing_error:.2%}", f"{error:.2%}"]
        cells += [f"{percent_up(held[0].value)} (`{held[0].name}`)", percent_up(held[0].training_loss)]
        cells += [f"{figure_up(classical.value)} (`{classical.name}`)"]
        print("|", " | ".join([*cells, *(figure_up(result[name].value) for name in SHOWN)]), "|", flush=True)


if __name__ == "__main__":
    main()
