"""The random sketch."""

import math

from adlcert.theory.state import count


def record_bits(size: int, radius: float) -> int:
    return (int(size) - 1).bit_length() + (2 * count(radius * math.sqrt(size))).bit_length()


def sketch_variance(radius: float) -> float:
    return 2 * radius * radius + 1 / 4
