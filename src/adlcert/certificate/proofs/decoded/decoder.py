"""From a message and a reference to weights. Nothing else is read."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adlcert.certificate.bits import Bits
from adlcert.certificate.generator import Stream, uniform
from adlcert.certificate.proofs.decoded.codebook import codeword
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, Spread, as_matrix, read
from adlcert.certificate.proofs.decoded.widths import blank, describable, narrowed, widened
from adlcert.certificate.state import State

Array = NDArray[np.float64]


def decode(message: Bits, reference: Mapping[str, Tensor]) -> State:
    description = read(message, reference)
    widths = description.widths
    return widened(blank(reference, widths) | described(description, narrowed(reference, widths)), reference, widths)


def described(description: Description, reference: Mapping[str, Tensor]) -> State:
    """The tensors that have parts."""
    shapes = {
        name: coordinate_shape(tuple(reference[name].shape), part.spread)
        for name, part in description.parts.items()
        if part.spread
    }
    coordinates = codeword(description.path, sum(map(math.prod, shapes.values())))
    state, start = {}, 0
    for name, part in description.parts.items():
        matrix = 2 ** (part.gain / 4) * anchor_matrix(part, name, reference)
        if part.spread:
            values = coordinates[start : (start := start + math.prod(shapes[name]))]
            matrix[: part.spread.rows] += _spread_out(values.reshape(shapes[name]), part.spread)
        state[name] = torch.from_numpy(matrix).float().reshape(reference[name].shape)
    return state


def anchor_matrix(part: Part, name: str, reference: Mapping[str, Tensor]) -> Array:
    shape = as_matrix(tuple(reference[name].shape))
    match part.anchor:
        case Anchor.ZERO:
            return np.zeros(shape)
        case Anchor.REFERENCE:
            return reference[name].double().numpy().reshape(shape)
        case Anchor.IDENTITY:
            return np.eye(*shape) if reference[name].ndim > 1 else np.ones(shape)
        case Anchor.RANDOM:
            drawn = uniform(Stream.ANCHOR, describable(reference).index(name), math.prod(shape))
            return drawn.reshape(shape) * math.sqrt(3 / shape[1])
        case Anchor.LISTED:
            entries = np.reshape(part.entries, shape)
            return np.sign(entries) * 2 ** (np.abs(entries) / 2)
        case Anchor.CENTRE:
            area, (row, column) = math.prod(reference[name].shape[2:]), np.indices(shape)
            return 1.0 * (column == (row * area + area // 2) % shape[1])


def coordinate_shape(shape: tuple[int, ...], spread: Spread) -> tuple[int, int, int, int]:
    """Vertical frequency, horizontal frequency, row, column."""
    return *spread.grid, spread.rows, as_matrix(shape)[1] // math.prod(spread.grid)


def tilt_features(shape: tuple[int, ...]) -> list[Array]:
    """What each tilt multiplies, in quarter octaves. The arrays broadcast to a coordinate shape."""
    down, across, row, column = np.indices(shape, dtype=np.float64, sparse=True)
    frequency = np.hypot(down / shape[0], across / shape[1])
    ramps = [(4 * row + 2) / shape[2] - 2, (4 * column + 2) / shape[3] - 2]
    return [*ramps, 4 * frequency, 4 * frequency**2, 2.0 * (frequency == 0)]


def cosines(side: int) -> Array:
    """The orthonormal DCT-II: row k is the wave of frequency k."""
    k, position = np.indices((side, side))
    return np.cos(np.pi * k * (position + 0.5) / side) * np.sqrt(np.where(k == 0, 1, 2) / side)


def _spread_out(values: Array, spread: Spread) -> Array:
    tilts = zip(spread.tilts, tilt_features(values.shape), strict=True)
    scaled = values * 2 ** ((spread.scale + sum(tilt * feature for tilt, feature in tilts)) / 4)
    pictures = np.einsum("uvrc,uy,vx->rcyx", scaled, *map(cosines, spread.grid), optimize=True)
    return pictures.reshape(spread.rows, -1)
