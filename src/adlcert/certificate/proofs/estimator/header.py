"""The estimator's message: which tensors were trained, and what noise they get. docs/format.md gives it bit by bit."""

from collections.abc import Iterable
from dataclasses import dataclass

from adlcert.certificate.bits import Bits, MessageError, Reader, integer, natural
from adlcert.certificate.proofs.decoded.message import ESTIMATOR, LONGEST_SIDE, MOST_TILT

MOST_THRESHOLD = 128  # in sixteenths
MOST_SCALE = 1024  # in sixteenths of an octave
MOST_REACH = 4096  # in sixty-fourths of an octave
MOST_COLUMNS = 2**20
MOST_OCTAVES = 64
MOST_CENTRE = 2**20


@dataclass(frozen=True, kw_only=True)
class Header:
    moving: tuple[str, ...]  # every other tensor is the reference's
    threshold: int
    scales: tuple[int, int]  # of the noise on the first layer's weights and biases
    grid: tuple[int, int] = (1, 1)  # the sides of the cosine basis
    tilts: tuple[int, ...] = (0, 0, 0)
    columns: tuple[tuple[int, int], ...] = ()  # for each feature, its size in octaves and its centre in that size
    output: tuple[int, ...] = ()  # of an erf network: the scales of the noise on V and on c, and the reach A


def write_header(header: Header, tensors: Iterable[str]) -> Bits:
    fields, names = [ESTIMATOR], sorted(tensors)
    if set(header.moving) == set(names):
        fields.append("0")
    else:
        places = sorted(map(names.index, header.moving))
        fields += ["1", natural(len(places) - 1, 1)]
        fields += [natural(place - last - 1) for last, place in zip([-1, *places], places, strict=False)]
    fields += [natural(header.threshold - 1, 4), *(integer(scale, 6) for scale in header.scales)]
    if header.grid != (1, 1):
        height, width = header.grid
        fields += ["10", natural(height - 1, 2), integer(width - height), *(integer(tilt, 1) for tilt in header.tilts)]
    elif header.columns:
        fields += ["11", natural(len(header.columns) - 1, 3)]
        fields += [integer(size, 2) + integer(centre) for size, centre in header.columns]
    else:
        fields.append("0")
    return "".join([*fields, "1" if header.output else "0", *(integer(number, 6) for number in header.output)])


def read_header(message: Bits, tensors: Iterable[str]) -> Header:
    reader, names = Reader(message), sorted(tensors)
    if reader.fixed(2) != int(ESTIMATOR, 2):
        raise MessageError("it describes a network, not an estimator")
    moving = names
    if reader.fixed(1):
        moving, place = [], -1
        for _ in range(reader.natural(len(names) - 1, 1) + 1):
            place += 1 + reader.natural(len(names) - place - 2)
            moving.append(names[place])
    threshold = reader.natural(MOST_THRESHOLD - 1, 4) + 1
    scales = reader.integer(MOST_SCALE, 6), reader.integer(MOST_SCALE, 6)
    grid, tilts, columns = (1, 1), [0, 0, 0], []
    shaped = reader.fixed(1)
    if shaped and reader.fixed(1):
        count = reader.natural(MOST_COLUMNS - 1, 3) + 1
        columns = [(reader.integer(MOST_OCTAVES, 2), reader.integer(MOST_CENTRE)) for _ in range(count)]
    elif shaped:
        height = reader.natural(LONGEST_SIDE, 2) + 1
        grid = height, height + reader.integer(LONGEST_SIDE)
        if min(grid) < 1 or not 1 < max(grid) <= LONGEST_SIDE:
            raise MessageError(f"there is no basis of {grid[0]} by {grid[1]}")
        tilts = [reader.integer(MOST_TILT, 1) for _ in tilts]
    output = [reader.integer(most, 6) for most in (MOST_SCALE, MOST_SCALE, MOST_REACH)] if reader.fixed(1) else []
    reader.finish()
    return Header(
        moving=tuple(moving),
        threshold=threshold,
        scales=scales,
        grid=grid,
        tilts=tuple(tilts),
        columns=tuple(columns),
        output=tuple(output),
    )
