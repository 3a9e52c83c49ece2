"""What a compressor really does, measured on functions decoded from its bits."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from adlcert.theory.compressors import Compressor
from adlcert.theory.members import Member
from adlcert.theory.state import State, require_count

BATCHES = 20


@dataclass(frozen=True)
class Performance:
    """What `measure` found, beside what the compressor declared."""

    declared: State
    draws: int
    bias: float  # the largest error of the mean, over inputs and coordinates, in standard errors
    variance: float  # about the truth, in the worst direction at the worst input
    seed: int
    code: float  # the mean length
    code_error: float  # its standard error


def measure(compressor: Compressor, member: Member, draws: int, rng: Generator) -> Performance:
    """Encodes the member `draws` times, and measures bias, variance and length on what the bits decode to.

    `draws` is rounded down to a multiple of the number of batches, whose spread gives the length's error.
    """
    require_count("The number of draws", draws, least=BATCHES)
    seed, copies = compressor.seed(member, rng), draws // BATCHES
    lengths, decoded = [], []
    for _ in range(BATCHES):
        code = compressor.encode(member, rng, copies)
        lengths.append(code.length / copies)
        decoded.append(compressor.decode(seed.bits, code.bits, copies))
    errors = np.concatenate(decoded) - compressor.evaluate(member)
    mean, spread = float(np.mean(lengths)), float(np.std(lengths, ddof=1) / np.sqrt(BATCHES))
    return Performance(compressor.state, len(errors), bias(errors), worst_variance(errors), seed.length, mean, spread)


def bias(errors: NDArray) -> float:
    """The largest mean over the first axis, in standard errors. Rounding error does not count."""
    return float(np.max(np.abs(errors.mean(axis=0)) / (errors.std(axis=0) / np.sqrt(len(errors)) + 1e-12)))


def worst_variance(errors: NDArray) -> float:
    """The largest second moment over the first axis, along any unit direction of the last."""
    by_input = np.moveaxis(errors, 0, -2)
    return float(np.linalg.eigvalsh(by_input.mT @ by_input).max() / len(errors))
