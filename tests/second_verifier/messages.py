"""docs/format.md, "The message" and "Decoding", one coordinate at a time."""

import math
from itertools import product

import numpy as np

from tests.second_verifier.randomness import bell, uniform, words
from tests.second_verifier.tensors import rows_and_columns

CODEBOOK = bell(1, 0, 2**16)


class Rejected(Exception):
    """The page says that this is no message, no certificate or no true claim."""


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


class Reader:
    def __init__(self, bits):
        self.bits, self.position, self.sources = bits, 0, {}

    def number(self, width):
        require(self.position + width <= len(self.bits), "too few bits")
        self.position += width
        return int("0" + self.bits[self.position - width : self.position], 2)

    def flag(self):
        return self.number(1) == 1

    def nat(self, order):
        zeros = 0
        while not self.flag():
            zeros += 1
        return 2 ** (zeros + order) + self.number(zeros + order) - 2**order

    def int(self, order, limit=math.inf):
        n = self.nat(order)
        z = (n + 1) // 2 if n % 2 else -n // 2
        require(abs(z) <= limit, "a number outside its range")
        return z


def parse(bits, describable):
    """The parts, each a dict, and the steps."""
    parsed = parse_start(reader := Reader(bits), describable)
    require(reader.position == len(bits), "bits left over")
    return parsed


def parse_start(reader, describable):
    parts, steps = [], []
    if reader.flag():
        if reader.flag():
            require(not reader.flag(), "a message of another proof")
            reader.sources = parse_widths(reader, describable)
            describable = [(name, narrow_shape(name, shape, reader.sources)) for name, shape in describable]
        position = -1
        for _ in range(reader.nat(1) + 1):
            position += reader.nat(0) + 1
            require(position < len(describable), "a skip past the last tensor")
            name, shape = describable[position]
            parts.append({"name": name, "position": position, **parse_part(reader, shape)})
        if any(part["spread"] for part in parts):
            stages = reader.nat(7) + 1
            require(stages <= 2**19, "too many stages")
            steps = [reader.number(4) for _ in range(stages)]
    return parts, steps


def parse_widths(reader, describable):
    """For each cut axis, the narrow entry that each of its entries copies."""
    axes, sources = [(n, (name, axis)) for name, shape in describable for axis, n in enumerate(shape)], {}
    for n in sorted({n for n, _ in axes if n > 1}):
        if reader.flag():
            b, k = reader.nat(0) + 1, reader.nat(3) + 1
            require(n % b == 0 and k < n // b, "no such width")
            these, spared, position = [axis for length, axis in axes if length == n], [], -1
            require((count := reader.nat(0)) < len(these), "too many spared")
            for _ in range(count):
                position += reader.nat(0) + 1
                require(position < len(these), "a skip past the last axis")
                spared.append(these[position])
            sources |= {
                axis: [i // b * k * b // n * b + i % b for i in range(n)] for axis in these if axis not in spared
            }
    require(sources, "nothing is cut")
    return sources


def narrow_shape(name, shape, sources):
    return tuple(len(set(sources.get((name, axis), range(n)))) for axis, n in enumerate(shape))


def parse_part(reader, shape):
    anchor = reader.nat(0)
    require(anchor <= (5 if reader.sources else 4), "no such anchor")
    gain = reader.int(1, 160) if anchor != 0 else 0
    entries = [reader.int(2, 160) for _ in range(math.prod(shape))] if anchor == 4 else []
    spread = parse_spread(reader, shape) if reader.flag() else None
    return {"anchor": anchor, "gain": gain, "entries": entries, "spread": spread}


def parse_spread(reader, shape):
    rows, columns = rows_and_columns(shape)
    r = rows
    if reader.flag():
        r = reader.nat(3) + 1
        require(r < rows, "too many rows")
    h = w = 1
    if columns > 1 and reader.flag():
        if len(shape) == 2:
            h = reader.nat(2) + 1
            w = h + reader.int(0)
        elif len(shape) == 3:
            w = shape[-1]
        else:
            h, w = shape[-2:]
        require(1 <= h <= 512 and 1 <= w <= 512 and h * w > 1 and columns % (h * w) == 0, "no such grid")
    c = columns // (h * w)
    s = reader.int(3, 160) - 12
    t1 = reader.int(0, 64) if r > 1 else 0
    t2 = reader.int(0, 64) if c > 1 else 0
    t3, t4, t5 = [reader.int(order, 64) if h * w > 1 else 0 for order in (1, 2, 1)]
    return {"r": r, "c": c, "h": h, "w": w, "s": s, "tilts": (t1, t2, t3, t4, t5)}


def decode(bits, architecture, reference):
    parts, steps = parse(bits, architecture.describable())
    parse_start(reader := Reader(bits), architecture.describable())
    spreads = [part["spread"] for part in parts if part["spread"]]
    stream = coordinates(steps, sum(spread["h"] * spread["w"] * spread["r"] * spread["c"] for spread in spreads))
    weights, reference = dict(reference), dict(reference)
    for name in {name for name, _ in reader.sources}:
        corner = reference[name][tuple(map(slice, narrow_shape(name, reference[name].shape, reader.sources)))]
        reference[name], weights[name] = corner, corner * (len(np.unique(corner)) == 1)
    for part in parts:
        start = reference[part["name"]]
        matrix = 2 ** (part["gain"] / 4) * anchor_matrix(part, start)
        if part["spread"]:
            matrix[: part["spread"]["r"]] += spread_matrix(stream, **part["spread"])
        with np.errstate(over="ignore"):
            weights[part["name"]] = matrix.astype(np.float32).reshape(start.shape)
    for (name, axis), source in reader.sources.items():
        copies = [np.take(weights[name], i, axis) / np.float32(source.count(i) if axis == 1 else 1) for i in source]
        weights[name] = np.stack(copies, axis)
    return weights


def anchor_matrix(part, start):
    rows, columns = rows_and_columns(start.shape)
    match part["anchor"]:
        case 0:
            values = np.zeros(start.size)
        case 1:
            values = start.astype(np.float64)
        case 2:
            values = np.ones(start.size) if start.ndim < 2 else np.eye(rows, columns)
        case 3:
            values = uniform(4, part["position"], start.size) * math.sqrt(3 / columns)
        case 4:
            values = np.array([np.sign(e) * 2 ** (abs(e) / 2) for e in part["entries"]])
        case 5:
            a = math.prod(start.shape[2:])
            values = np.array([[float(j == (i * a + a // 2) % columns) for j in range(columns)] for i in range(rows)])
    return values.reshape(rows, columns)


def coordinates(steps, count):
    states = [0]
    for step in steps:
        states.append((16 * states[-1] + step) % 2**16)
    for p, a in enumerate(words(2, 0, count).tolist()):
        stage = len(steps) * (0x9E3779B9 * p % 2**32) // 2**32
        entry = CODEBOOK[(states[stage + 1] + a) % 2**16]
        yield -entry if a >> 63 else entry


def spread_matrix(stream, r, c, h, w, s, tilts):
    t1, t2, t3, t4, t5 = tilts
    entries = np.zeros((r, c, h, w))
    for u, v in product(range(h), range(w)):
        f = math.sqrt((u / h) ** 2 + (v / w) ** 2)
        wave = np.array([[cosine(h, u, y) * cosine(w, v, x) for x in range(w)] for y in range(h)])
        for i, j in product(range(r), range(c)):
            exponent = s + t1 * ((4 * i + 2) / r - 2) + t2 * ((4 * j + 2) / c - 2)
            exponent += 4 * t3 * f + 4 * t4 * f**2 + 2 * t5 * (f == 0)
            entries[i, j] += next(stream) * 2 ** (exponent / 4) * wave
    return entries.reshape(r, c * h * w)


def cosine(n, u, y):
    return math.sqrt((2 - (u == 0)) / n) * math.cos(math.pi * u * (y + 0.5) / n)
