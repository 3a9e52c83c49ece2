"""How often the guard on references refuses honest initial weights, and what it costs.

python -m benchmarks.reference_alarms [--runs 100]

The cost is stated in passes: its time over that of one forward pass through the sample, in the same run.
"""

import argparse
import time
from functools import cache
from itertools import product

import torch
from sklearn import datasets
from torch import nn

from adlcert.certificate.guards.reference import fits_beyond_luck
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.origin import Origin
from adlcert.certificate.sample import Sample
from benchmarks.false_alarms import as_sample

SCHEMES = {"pytorch": None, "xavier": nn.init.xavier_uniform_, "orthogonal": nn.init.orthogonal_}
CASES = [*product(("iris", "wine", "blobs", "digits"), ("linear", "mlp")), ("digits", "conv")]


@cache
def sample_of(name: str) -> Sample:
    if name == "blobs":
        return as_sample(*datasets.make_blobs(600, 6, centers=3, random_state=0))
    return as_sample(*getattr(datasets, f"load_{name}")(return_X_y=True))


def initialised(kind: str, scheme: str, width: int, classes: int) -> nn.Module:
    if kind == "conv":
        body = [nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
        model = nn.Sequential(*body, nn.Linear(36, classes))
    elif kind == "mlp":
        model = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, classes))
    else:
        model = nn.Linear(width, classes)
    for tensor in model.parameters() if SCHEMES[scheme] else ():
        (SCHEMES[scheme] if tensor.ndim > 1 else nn.init.zeros_)(tensor)
    return model.eval()


def refusals(data: str, kind: str, scheme: str, runs: int) -> tuple[int, float, float]:
    """Their number, and the mean seconds of the guard and of a pass."""
    sample, refused, guarding, passing = sample_of(data), 0, 0.0, 0.0
    for seed in range(runs):
        torch.manual_seed(1 + seed + 10**6 * CASES.index((data, kind)))
        network = Network(initialised(kind, scheme, sample.take(torch.tensor([0])).shape[1], len(sample.classes)))
        start = time.process_time()
        plain_error(network, sample)
        passed = time.process_time()
        refused += fits_beyond_luck(network, sample, Origin())
        guarding, passing = guarding + time.process_time() - passed, passing + passed - start
    return refused, guarding / runs, passing / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for each table, network and way to initialise")
    runs, total = parser.parse_args().runs, 0
    for (data, kind), scheme in product(CASES, SCHEMES):
        refused, guarding, passing = refusals(data, kind, scheme, runs)
        total += refused
        cost = f"{guarding:.3f} CPU s, or {guarding / passing:.0f} passes"
        print(f"{data}, {kind}, {scheme}: {refused} of {runs} refused; {cost}", flush=True)
    print(f"In all, {total} of {len(CASES) * len(SCHEMES) * runs:,} refused.")


if __name__ == "__main__":
    main()
