"""docs/replay.md, "Specification", for a sequence of the layers in layers.py."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from hashlib import sha256

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import expit, softmax

from tests.second_verifier.goals import decimal
from tests.second_verifier.layers import EPSILON, Sequence, chain
from tests.second_verifier.messages import Reader, require
from tests.second_verifier.randomness import uniform, words

USUAL = {"length": Fraction(1), "move": "none", "mirror": False}
MOVES = [("warp", False), ("none", False), ("shift", True), ("shift", False), ("none", True), ("warp", True)]
LENGTHS = [Fraction(n) / 512 for n in (128, 64, 512, 256, 32, 0, 1024, 2048, 4096, 16, 8, 4, 2, 1)]
DIALS = {
    "rate": ("decimal", Fraction(1, 10**8), 10),
    "held": ("decimal", Fraction(1, 10**6), 1),
    "optimiser": ("choice", "muon", "adam"),
    "epochs": ("decimal", 0, 10**6),
    "batch": ("whole", 1, 2**16),
    "part": ("whole", 1, 2**12),
    "decay": ("decimal", 0, 100),
    "fineness": ("whole", 0, 12),
    "pixels": ("whole", 1, 256),
    "smoothing": ("decimal", 0, Fraction(9, 10)),
    "dropout": ("choice", False, True),
    "width": ("whole", 1, 512),
    "moving": ("choice", "head", "all"),
}


def parse_recipe(bits):
    def among(items, order):
        require((place := reader.nat(order)) < len(items), "no such choice")
        return items[place]

    reader, recipe, left = Reader(bits), dict(USUAL), list(DIALS)
    if reader.flag():
        recipe["move"], recipe["mirror"] = among(MOVES, 1)
        if reader.flag():
            recipe["length"] = among(LENGTHS, 1)
            while reader.flag():
                name = among(left, 1)
                left, (kind, *limits) = left[left.index(name) + 1 :], DIALS[name]
                if kind == "choice":
                    recipe[name] = among(limits, 0)
                else:
                    recipe[name] = decimal(reader) if kind == "decimal" else 2 ** among(range(17), 1) * reader.nat(1)
                    require(limits[0] <= recipe[name] <= limits[1], "a number outside its range")
    require(reader.position == len(bits), "bits left over")
    require(recipe.get("held") != 1 or not trains(recipe), "nothing to train on")
    return recipe


def trains(recipe):
    return recipe.get("epochs", recipe["length"]) > 0


def by_size(size, values):
    return [value for start, value in values.items() if size >= start][-1]


def split(draws, recipe):
    """The held and the seen examples. Each draw is a digest with its examples' positions."""
    usual = by_size(len(draws), {0: "1/2", 2000: "2/5", 8000: "1/3", 150_000: "1/6"}) if trains(recipe) else 1
    whole, earlier, keyed = sha256(b"".join(sorted(digest for digest, _ in draws))).digest(), Counter(), []
    for digest, rows in draws:
        keyed.append((sha256(whole + digest + earlier[digest].to_bytes(8, "big")).digest(), rows))
        earlier[digest] += 1
    keyed, held = sorted(keyed), max(1, math.floor(recipe.get("held", Fraction(usual)) * len(draws)))
    return [[n for _, rows in part for n in rows] for part in (keyed[:held], keyed[held:])]


def moved(image, d, dials):
    height, width = image.shape[-2:]
    r, c = np.mgrid[:height, :width]
    if dials["move"] == "shift":
        q = dials.get("pixels", max(1, min(height, width) // 16))
        r, c = r + d[1] % (2 * q + 1) - q, c + d[0] % (2 * q + 1) - q
    elif dials["move"] == "warp":
        u, (y, x) = d / 2**31 - 1, np.mgrid[:4, :4] * 2 / 3 - 1
        across = x + (u[3] * x + u[4] * y) / 8 + 7 / 64 * u[0] + 5 / 64 * u[7:23].reshape(4, 4)
        down = y + (u[5] * x + u[6] * y) / 8 + 7 / 64 * u[1] + 5 / 64 * u[23:].reshape(4, 4)
        place = 3 * r / (height - 1), 3 * c / (width - 1)
        r, c = (between(down, place) + 1) / 2 * (height - 1), (between(across, place) + 1) / 2 * (width - 1)
    image = np.reshape([between(plane, (r, c)) for plane in image.reshape(-1, height, width)], image.shape)
    return image[..., ::-1] if dials["mirror"] and d[2] % 2 else image


def between(table, place):
    return map_coordinates(table, place, order=1, mode="nearest")


def augmented(images, t, dials):
    draws = (words(7, t, 39 * len(images)) >> 32).astype(int).reshape(-1, 39)
    return np.array([moved(image, d, dials) for image, d in zip(images, draws, strict=True)])


def power_above(x):
    return 2.0 ** (math.floor(math.log2(x)) + 1) if x else 1


def centre_and_scale(labels):
    c = sorted(labels)[(len(labels) - 1) // 2]
    return c, power_above(math.fsum(abs(labels - c)) / len(labels))


def usual_cap(labels):
    y, ends = sorted(labels), len(labels) // 100
    return Fraction(f"{min(1e30, max(1e-30, y[-1 - ends] - y[ends] or y[-1] - y[0] or 1)):.2g}")


def example_weights(goal, labels, groups):
    classes = (
        labels.tolist() if goal.has("sensitivity", "specificity", "recall", "balanced-error") else [0] * len(labels)
    )
    pairs = list(zip(range(len(labels)) if groups is None else groups, classes, strict=True))
    a = Counter(pairs)
    b = Counter(label for _, label in a)
    return np.array([len(labels) / (a[pair] * b[pair[1]] * len(b)) for pair in pairs])


def slopes(goal, outputs, labels, smoothing, s):
    """Of each example's loss, in its outputs."""
    if goal.task == "labels":
        return expit(outputs) - labels
    if goal.task == "number":
        e = (outputs - labels[:, None]) / s
        return (e if goal.has("rmse") else (8 * e).clip(-1, 1)) / s
    scores = outputs if outputs.shape[1] > 1 else np.column_stack([0 * outputs, outputs])
    targets = (1 - smoothing) * np.eye(scores.shape[1])[labels] + smoothing / scores.shape[1]
    return (softmax(scores, 1) - targets)[:, -outputs.shape[1] :]


def orthogonalised(matrix):
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    blocks = [x / math.sqrt((x**2).sum() + 2**-40) for x in np.array_split(matrix, math.ceil(len(matrix) / 128))]
    for _ in range(4):
        blocks = [3.4445 * x - 4.775 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x for x in blocks]
    return np.concatenate(blocks) * 0.2 * math.sqrt(matrix.shape[1])


def dither(i, count):
    return ((words(9, i, count) >> 32) + 0.5) / 2**32


class Pass:
    """What the layers share while parts run through them."""

    def __init__(self):
        self.gradients, self.statistics, self.key = defaultdict(int), defaultdict(list), None

    def dropout_numbers(self, count):
        if self.key is None:
            return None
        self.key += 1
        return words(8, self.key - 1, count).astype("<u8").view("<u2")[:count]


def settled(recipe, goal, seen, weights, pretrained):
    """Every dial, with B and T."""
    batches = {0: 32, 2000: 32 if pretrained else 64, 8000: 256 if weights >= 2**22 and not pretrained else 128}
    batch = by_size(seen, batches | {150_000: 512})
    dials = {"batch": batch, "part": max(64, batch // 2), "decay": 0.1, "fineness": 4, "dropout": True}
    dials |= {"optimiser": "adam" if pretrained else "muon", "smoothing": 0.01 if goal.has("log-loss") else 0.1}
    dials |= {"epochs": recipe["length"] * (8 if pretrained or seen >= 150_000 else 24)} | recipe
    size = max(1, min(dials["batch"], seen))
    steps = math.ceil(dials["epochs"] * (seen // size))
    top = by_size(weights * pretrained, {0: 0.01, 2**16: 0.001, 2**21: 0.0002, 2**25: 0.00005})
    return {"rate": top * math.sqrt(2048 / max(2048, steps))} | dials, size, steps


def descend(network, start, x, y, groups, goal, recipe, pretrained):
    """The trained tensors, and the checksums."""
    trainable = [name for name in sorted(start) if network.tensors[name].parameter]
    dials, size, steps = settled(recipe, goal, len(y), sum(start[name].size for name in trainable), pretrained)
    if not steps:
        return start, []
    w, m, v, checksums = widened(start), defaultdict(int), defaultdict(int), []
    for i, name in enumerate(sorted(w)):
        drawn = name.endswith("bias") and w[name.removesuffix("bias") + "weight"].ndim > 2 and not pretrained
        if name in trainable and w[name].ndim == 1 and (drawn or not w[name].any()):
            w[name] = 2**-10 * (1 + uniform(5, i, w[name].size))
    x, parts = x.astype(float) if x.dtype.kind == "f" else x, math.ceil(size / dials["part"])
    weights, s = example_weights(goal, y, groups), centre_and_scale(y)[1] if goal.task == "number" else None
    classes = max(len(start[min(network.layers[-1].tensors)]), 2 * (goal.task == "class"))

    def batch(t):
        epoch, place = divmod(t, len(y) // size)
        return np.argsort(words(6, epoch, len(y)), stable=True)[place * size :][:size]

    for t in range(steps):
        rows, run = batch(t), Pass()
        inputs = (
            augmented(x[rows], t, dials) if x.ndim > 2 and (dials["move"] != "none" or dials["mirror"]) else x[rows]
        )
        for i, part in enumerate(np.array_split(range(size), parts)):
            run.key = (t * parts + i) * 2**20 if dials["dropout"] else None
            outputs, back = network.whole.apply(w, inputs[part], run)
            back(slopes(goal, outputs, y[rows[part]], float(dials["smoothing"]), s) * weights[rows[part], None] / size)
        for name in trainable:
            g, r = (
                run.gradients[name],
                float(dials["rate"]) * min(10 * (t + 1) / steps, 10 * (steps - t) / (9 * steps), 1),
            )
            if dials["optimiser"] == "muon" and g.ndim > 1 and g[0].size > 1 and len(g) not in (1, classes):
                m[name], r = 0.9 * m[name] + 0.1 * g, r * min(1, math.sqrt(256 / g[0].size))
                u = orthogonalised((0.1 * g + 0.9 * m[name]).reshape(len(g), -1)).reshape(g.shape)
            else:
                g = np.sign(g) * np.maximum(abs(g) - 2**-40, 0)
                m[name], v[name] = 0.9 * m[name] + 0.1 * g, 0.99 * v[name] + 0.01 * g**2
                u = m[name] / (1 - 0.9 ** (t + 1)) / (np.sqrt(v[name] / (1 - 0.99 ** (t + 1))) + 2**-20)
            u = u + float(dials["decay"]) * w[name] if g.ndim > 1 else u
            grid, offsets = (
                power_above(r) / 2 / 2 ** dials["fineness"],
                np.resize(dither(0, min(g.size, 2**15)), g.shape),
            )
            w[name] = w[name] + grid * np.floor(-r * u / grid + (offsets + t * 2654435769 % 2**32 / 2**32) % 1)
        if 8 * (t + 1) // steps > 8 * t // steps:
            require(all(np.isfinite(w[name]).all() for name in trainable), "the weights are not finite")
            checksums.append(sha256(b"".join(w[name].astype("<f8").tobytes() for name in trainable)).hexdigest()[:8])

    run = Pass()
    for t in range(max(1, min(2048, len(y)) // size)):
        for rows in np.array_split(batch(t), parts):
            network.whole.apply(w, x[rows], run)
    for name, calls in run.statistics.items():
        mean, variance = np.mean(calls, 0)
        power = np.floor(np.log2(variance + EPSILON)) + 1
        for key, values, grid in ("var", variance, 2 ** (power - 12)), ("mean", mean, 2 ** (power // 2 - 12)):
            w[f"{name}running_{key}"] = grid * np.floor(values / grid + dither(1, len(values)))
        w[name + "num_batches_tracked"] = np.array(len(calls))
    return narrowed(w), checksums


def descend_in_head(network, start, x, y, groups, goal, recipe):
    *rest, head = network.layers
    (weight, bias), w = head.tensors, widened(start)
    x = chain(*rest).apply(w, x.astype(float), None)[0].astype(np.float32).astype(float)
    s = power_above(math.sqrt(((x - x[0]) ** 2).sum(1).mean()) / (4 * math.sqrt(2)))
    mu = np.round(x.mean(0) / (s / 2**12)) * (s / 2**12)
    own, x = narrowed({weight: s * w[weight], bias: w[bias] + w[weight] @ mu}), ((x - mu) / s).astype(np.float32)
    own, checksums = descend(Sequence(head), own, x, y, groups, goal, recipe, pretrained=False)
    own = widened(own)
    return narrowed({weight: own[weight] / s, bias: own[bias] - own[weight] / s @ mu}), checksums


def train(network, start, x, y, groups, goal, recipe, pretrained=False):
    """The network's last layer must be its head, with a bias."""
    (weight, bias), start = network.layers[-1].tensors, dict(start)
    if goal.task == "number":
        c, s = centre_and_scale(y)
        y, w = (y - c) / s, widened(start)
        if pretrained and w[weight].any():
            start |= narrowed({weight: w[weight] / s, bias: (w[bias] - c) / s})
    if recipe.get("moving") == "head":
        trained, checksums = descend_in_head(network, start, x, y, groups, goal, recipe)
    else:
        if pretrained and not start[weight].any():
            head, _ = descend_in_head(network, start, x, y, groups, goal, USUAL)
            start |= {name: values * (1 if goal.task == "number" else 3 / 8) for name, values in head.items()}
        trained, checksums = descend(network, start, x, y, groups, goal, recipe, pretrained)
    if goal.task == "number":
        w = widened(trained)
        trained |= narrowed({weight: s * w[weight], bias: s * w[bias] + c})
    return start | trained, checksums


def widened(weights):
    return {name: values.astype(float) if values.dtype.kind == "f" else values for name, values in weights.items()}


def narrowed(weights):
    return {name: values.astype(np.float32) if values.dtype.kind == "f" else values for name, values in weights.items()}
