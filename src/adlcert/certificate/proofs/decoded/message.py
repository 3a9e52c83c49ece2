"""The prefix-free code. docs/format.md gives it bit by bit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

from adlcert.certificate.bits import Bits, MessageError, Reader, fixed, integer, natural
from adlcert.certificate.proofs.decoded.widths import Width, describable, narrowed, read_widths, write_widths

UNCHANGED, DESCRIBED, ESTIMATOR = "0", "10", "11"
NARROW = "110"  # format 1 must refuse it, since there an estimator's message may start so
STAGE_BITS = 4
MOST_STAGES = 2**19
LONGEST_SIDE = 512
MOST_EXPONENT = 160  # of a scale or a gain, in quarter octaves
MOST_TILT = 64
USUAL_SCALE = -12
TILT_ORDERS = (0, 0, 1, 2, 1)  # of the Golomb codes for rows, columns, frequency, its square and the constant term


class Anchor(IntEnum):
    """What a tensor is before its coded values are added."""

    ZERO = 0
    REFERENCE = 1
    IDENTITY = 2
    RANDOM = 3
    LISTED = 4
    CENTRE = 5  # a kernel that passes each channel on; only in a narrow network


@dataclass(frozen=True)
class Spread:
    """Where a tensor's coded values go, and how large they are."""

    rows: int  # only the first rows get any
    grid: tuple[int, int]  # the sides of the cosine basis; (1, 1) for none
    scale: int = 0
    tilts: tuple[int, ...] = (0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Part:
    """How one tensor differs from the reference."""

    anchor: Anchor
    gain: int = 0
    spread: Spread | None = None
    entries: tuple[int, ...] = ()  # of a listed anchor


@dataclass(frozen=True)
class Description:
    parts: dict[str, Part]
    path: tuple[int, ...] = ()  # one number of STAGE_BITS bits for each stage
    widths: tuple[Width, ...] = ()  # if there are any, the parts are those of the narrow network


def write(description: Description, reference: Mapping[str, Tensor]) -> Bits:
    if not description.parts:
        return UNCHANGED
    start = NARROW + write_widths(description.widths, reference) if description.widths else DESCRIBED
    reference = narrowed(reference, description.widths)
    fields, skipped = [start, natural(len(description.parts) - 1, 1)], 0
    for name in describable(reference):
        if name in description.parts:
            fields += [natural(skipped), write_part(description.parts[name], tuple(reference[name].shape))]
        skipped = 0 if name in description.parts else skipped + 1
    if any(part.spread for part in description.parts.values()):
        fields += [natural(len(description.path) - 1, 7), *(fixed(step, STAGE_BITS) for step in description.path)]
    return "".join(fields)


def read(message: Bits, reference: Mapping[str, Tensor]) -> Description:
    """Only the names and shapes of the reference are used."""
    reader, names = Reader(message), describable(reference)
    parts: dict[str, Part] = {}
    path: tuple[int, ...] = ()
    widths: tuple[Width, ...] = ()
    if reader.fixed(1):
        if reader.fixed(1):
            if reader.fixed(1):
                raise MessageError("it describes an estimator, not a network")
            widths = read_widths(reader, reference)
        reference, last_anchor = narrowed(reference, widths), Anchor.CENTRE if widths else Anchor.LISTED
        position = -1
        for _ in range(reader.natural(len(names) - 1, 1) + 1):
            position += 1 + reader.natural(len(names) - position - 2)
            parts[names[position]] = _read_part(reader, tuple(reference[names[position]].shape), last_anchor)
        if any(part.spread for part in parts.values()):
            path = tuple(reader.fixed(STAGE_BITS) for _ in range(reader.natural(MOST_STAGES - 1, 7) + 1))
    reader.finish()
    return Description(parts, path, widths)


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:1]), math.prod(shape[1:])


def kernel_grid(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[-2] if len(shape) > 3 else 1, shape[-1]


def tilted(shape: tuple[int, ...], rows: int, grid: tuple[int, int]) -> tuple[bool, ...]:
    """Which tilts could matter, and so are written."""
    area = math.prod(grid)
    return rows > 1, as_matrix(shape)[1] > area, area > 1, area > 1, area > 1


def write_part(part: Part, shape: tuple[int, ...]) -> Bits:
    fields = [natural(part.anchor)]
    if part.anchor != Anchor.ZERO:
        fields.append(integer(part.gain, 1))
    if part.anchor == Anchor.LISTED:
        fields += [integer(entry, 2) for entry in part.entries]
    if (spread := part.spread) is None:
        return "".join(fields) + "0"
    height, width = as_matrix(shape)
    fields += ["1", "0" if spread.rows == height else "1" + natural(spread.rows - 1, 3)]
    if width > 1:
        fields.append("0" if spread.grid == (1, 1) else "1")
    if spread.grid != (1, 1) and len(shape) == 2:
        fields += [natural(spread.grid[0] - 1, 2), integer(spread.grid[1] - spread.grid[0])]
    fields.append(integer(spread.scale - USUAL_SCALE, 3))
    written = zip(spread.tilts, TILT_ORDERS, tilted(shape, spread.rows, spread.grid), strict=True)
    return "".join(fields + [integer(tilt, order) for tilt, order, matters in written if matters])


def _read_part(reader: Reader, shape: tuple[int, ...], last_anchor: Anchor) -> Part:
    anchor = Anchor(reader.natural(last_anchor))
    gain = 0 if anchor == Anchor.ZERO else reader.integer(MOST_EXPONENT, 1)
    listed = math.prod(shape) if anchor == Anchor.LISTED else 0
    entries = tuple(reader.integer(MOST_EXPONENT, 2) for _ in range(listed))
    if not reader.fixed(1):
        return Part(anchor, gain, None, entries)
    height, width = as_matrix(shape)
    rows = reader.natural(height - 2, 3) + 1 if reader.fixed(1) else height
    grid = _read_grid(reader, shape) if width > 1 and reader.fixed(1) else (1, 1)
    scale = USUAL_SCALE + reader.integer(MOST_EXPONENT, 3)
    written = zip(TILT_ORDERS, tilted(shape, rows, grid), strict=True)
    tilts = tuple(reader.integer(MOST_TILT, order) if matters else 0 for order, matters in written)
    return Part(anchor, gain, Spread(rows, grid, scale, tilts), entries)


def _read_grid(reader: Reader, shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) == 2:
        side = reader.natural(LONGEST_SIDE, 2) + 1
        grid = side, side + reader.integer(LONGEST_SIDE)
    else:
        grid = kernel_grid(shape)
    if min(grid) < 1 or not 1 < max(grid) <= LONGEST_SIDE or as_matrix(shape)[1] % math.prod(grid):
        raise MessageError(f"a basis of {grid[0]} by {grid[1]} does not fit a tensor of shape {shape}")
    return grid
