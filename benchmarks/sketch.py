"""A k-sketch encoded to bits and decoded, against NumPy drawing k indices from the same distribution.

python -m benchmarks.sketch
"""

import time
from collections.abc import Callable

import numpy as np

from adlcert.theory.sketch import Sketch

SIDE, K, ROUNDS, LIMIT = 1000, 10**6, 7, 3


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(SIDE, SIDE)) / SIDE**0.5
    sketch = Sketch(matrix.size, float(np.linalg.norm(matrix)))
    chances = (matrix.ravel() / sketch.radius) ** 2 / 2 + 1 / (2 * matrix.size)

    def draw() -> object:
        return rng.choice(matrix.size, K, p=chances)

    def round_trip() -> object:
        return sketch.decode(sketch.encode(matrix, K, rng).bits, K)

    baseline, ours = np.median([(seconds(draw), seconds(round_trip)) for _ in range(ROUNDS)], axis=0)
    print(f"NumPy draws {K:,} indices: {baseline * 1000:.0f} ms")
    print(f"encode to {K * sketch.bits:,} bits and decode: {ours * 1000:.0f} ms")
    print(f"ratio: {ours / baseline:.2f} (target: at most {LIMIT})")


if __name__ == "__main__":
    main()
