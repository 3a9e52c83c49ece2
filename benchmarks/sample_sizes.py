"""How many counted examples, positives or groups a wanted bound needs.

python -m benchmarks.sample_sizes
"""

from bisect import bisect_left
from fractions import Fraction

import torch

from adlcert.certificate.budget import Budget
from adlcert.certificate.tallies import Tally, of_mistakes

DELTA = Fraction(1, 20)
CLAIMS = {  # the budget of one statement, and whether groups are counted
    "holdout": (Budget(DELTA), False),
    "train": (Budget(DELTA, 3), False),
    "train, sensitivity": (Budget(DELTA / 2, 7), False),
    "train, with a threshold": (Budget(DELTA / 2, 14), False),
    "train, groups": (Budget(DELTA, 3), True),
}


def needed(observed: float, wanted: float, budget: Budget, grouped: bool) -> int:
    """Groups are taken at their worst: each is all right or all wrong."""

    def enough(count: int) -> bool:
        wrong = round(observed * count)
        tally = of_mistakes(torch.arange(count) < wrong, torch.arange(count)) if grouped else Tally(count, wrong)
        return tally.upper(budget) <= wanted

    return (counts := range(10, 20_000, 10))[bisect_left(counts, True, key=enough)]


if __name__ == "__main__":
    for observed, wanted in (0, 0.1), (0.05, 0.1), (0, 0.01), (0.01, 0.02):
        print(f"{observed:.0%} to {wanted:.0%}:", {name: needed(observed, wanted, *c) for name, c in CLAIMS.items()})
