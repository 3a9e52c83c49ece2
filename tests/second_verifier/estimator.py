"""docs/format.md, "The estimator", for a dense layer or two with erf between, all of whose tensors are listed."""

import math
from fractions import Fraction

import numpy as np
from scipy.fft import dctn
from scipy.special import erf, ndtr

from tests.second_verifier.messages import Reader, require
from tests.second_verifier.tails import inverse_kl, least, ln

TAU = 2**-10


def parse_header(bits, names):
    reader, moving = Reader(bits), names
    if reader.flag():
        moving, place = [], -1
        for _ in range(reader.nat(1) + 1):
            require((place := place + 1 + reader.nat(0)) < len(names), "a skip past the last tensor")
            moving.append(names[place])
    require((t := (reader.nat(4) + 1) / 16) <= 8, "t")
    header = {"moving": moving, "t": t, "a": reader.int(6, 1024), "b": reader.int(6, 1024)}
    if reader.flag():
        if reader.flag():
            header["columns"] = [(reader.int(2, 64), reader.int(0, 2**20)) for _ in range(reader.nat(3) + 1)]
        else:
            w = (h := reader.nat(2) + 1) + reader.int(0)
            require(h <= 512 and 1 <= w <= 512 and h * w > 1, "no such grid")
            header["grid"] = h, w, *(reader.int(1, 64) for _ in range(3))
    if reader.flag():
        header["erf"] = [2 ** (reader.int(6, 64 * steps) / steps) for steps in (16, 16, 64)]
    require(reader.position == len(bits), "bits left over")
    return header


def frame(header, d):
    """T as a matrix that acts on rows, μ and g."""
    rotation, mu, log_g = np.eye(d), np.zeros(d), np.full(d, header["a"] / 16)
    if "grid" in header:
        h, w, t1, t2, t3 = header["grid"]
        require(d % (h * w) == 0, "the grid does not fit")
        rotation = dctn(rotation.reshape(d, -1, h, w), axes=(2, 3), norm="ortho").reshape(d, d)
        f = np.resize([math.hypot(u / h, v / w) for u, v in np.ndindex(h, w)], d)
        log_g += t1 * f + t2 * f**2 + t3 * (f == 0) / 2
    if "columns" in header:
        require(len(header["columns"]) == d, "the columns do not fit")
        o, c = np.array(header["columns"], float).T
        mu, log_g = c * 2**o, log_g - o
    return rotation, mu, 2**log_g


def margins(outputs, labels):
    scores = outputs if outputs.shape[1] > 1 else np.column_stack([0 * outputs, outputs])
    is_label = np.eye(scores.shape[1], dtype=bool)[labels]
    return scores[is_label] - np.where(is_label, -np.inf, scores).max(1)


def measure(header, architecture, weights, reference, u, labels, draws):
    """The least K, and a fresh mean loss."""
    require(all(np.array_equal(weights[n], reference[n]) for n in weights if n not in header["moving"]), "it moved")
    first, bias, *last = (weights[name].astype(float) for name in architecture.tensors)
    d_first, d_bias, *d_last = (weights[name].astype(float) - reference[name] for name in architecture.tensors)
    require(bool(last) == ("erf" in header), "another form")
    (rotation, mu, g), beta, t = frame(header, u.shape[1]), 2 ** (header["b"] / 16), header["t"]
    s = np.sqrt(((g * ((u - mu) @ rotation)) ** 2).sum(1, keepdims=True) + beta**2)
    twice = (((abs(d_first @ rotation) + 2**-30 * abs(d_first).sum(1, keepdims=True)) / g) ** 2).sum()
    twice += (((abs(d_bias + d_first @ mu) + 2**-30 * (abs(d_bias) + abs(d_first) @ abs(mu))) / beta) ** 2).sum()
    z = outputs = u @ first.T + bias
    if last:
        (v, c), (sigma_v, sigma_c, reach) = last, header["erf"]
        twice += ((d_last[0] / sigma_v) ** 2).sum() + ((d_last[1] / sigma_c) ** 2).sum()
        apart = np.linalg.norm(v[:, None] - v if len(v) > 1 else v, axis=-1).max()
        require(reach >= (1 + 2**-30) * apart, "A is too small")
        outputs = erf(z / math.sqrt(2)) @ v.T + c
    own, lam, normal = architecture.forward(weights, u), min(2, outputs.shape[1]), np.random.default_rng(0).normal
    doubted = ~np.isfinite(own).all(1) | ((margins(own, labels) <= 0) & (margins(outputs, labels) > TAU))

    def linear_loss():
        noise = s * normal(size=z.shape) * (1 - np.eye(z.shape[1])[labels]) if lam == 2 else 0
        return ndtr(t * math.sqrt(lam) - (margins(z + noise, labels) - TAU) / s[:, 0])

    def erf_loss():
        with np.errstate(invalid="ignore"):
            p = erf((z + s * normal(size=z.shape)) / np.sqrt(2 * (1 - s**2)))
            spread = np.sqrt(sigma_v**2 * (p**2).sum(1, keepdims=True) + sigma_c**2)
            margin = margins(p @ v.T + c + spread * normal(size=outputs.shape), labels)
            sigma = np.sqrt(
                reach**2 * 2 / math.pi * np.arcsin(s[:, 0] ** 2) + lam * (len(bias) * sigma_v**2 + sigma_c**2)
            )
        return np.where(
            s[:, 0] ** 2 < 1 - 2**-20, 1 - ((t * (margin - TAU) / sigma + 1) / (t**2 + 1)).clip(0, 1) ** 2, 1
        )

    drawn = (np.where(doubted, 1, erf_loss() if last else linear_loss()) for _ in range(draws))
    mean = Fraction(sum(int(np.ceil(losses * 2**24).sum()) for losses in drawn), 2**24 * draws * len(u))
    return (1 + TAU) * twice / 2, least(lambda q: q >= mean)


def tail(header, proof, m, share, price):
    e = inverse_kl(proof["loss"], ln(2**40 / share) / (m * proof["draws"]))
    confidence = math.log(2 * math.sqrt(m) / (1 - 2**-10)) - ln(share)
    p, t = inverse_kl(e, (proof["nats"] + price * math.log(2) + confidence) / m), header["t"]
    return least(lambda bound: bound * Fraction(t**2 / (1 + t**2) if "erf" in header else ndtr(t)) >= p)
