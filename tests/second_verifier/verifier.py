"""A second verifier, deliberately naive: docs/format.md, "The file" and "Verifying".

It imports nothing from adlcert and was written from that page alone, so it tests whether the page is exact.
When the format changes, change the page, and then change this folder from the page.
"""

import json
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tests.second_verifier import tensors
from tests.second_verifier.messages import Rejected, decode, require

TAU = 2**-10
MILLION = 10**6


@dataclass
class Findings:
    weights: dict
    mistakes: int
    disagreements: int | None
    least_bound: Fraction  # the lowest that the stated counts allow


def verify(text, architecture, inputs, labels, *, given=None, original=None, unlabeled=None):
    """What was recomputed, or `Rejected`."""
    file, bits = read(text)
    terms, stated = file["terms"], file.get("unlabeled")
    kind = terms["reference"]
    supplied = given if kind == "given" else {}
    if any(tensor.built is not None and name not in supplied for name, tensor in architecture.tensors.items()):
        require("unsaved" in terms, "the terms must say what unsaved tensors are")
    reference = tensors.reference(architecture, kind, terms.get("unsaved"), given)

    fingerprints = {
        "message": tensors.message_fingerprint(bits),
        "architecture": tensors.architecture_fingerprint(architecture),
        "reference": tensors.weights_fingerprint(reference),
        "examples": tensors.examples_fingerprint(inputs, labels),
    }
    if stated:
        fingerprints["weights"] = tensors.weights_fingerprint(original)
        fingerprints["unlabeled"] = tensors.examples_fingerprint(unlabeled)
    require(file["fingerprints"] == fingerprints, "a fingerprint differs")

    weights = decode(bits, architecture, reference)

    answers = clear_answers(architecture, weights, inputs)
    mistakes = sum(answer != label for answer, label in zip(answers, labels.tolist(), strict=True))
    require(len(inputs) == file["examples"], "another number of examples")
    require(mistakes <= file["mistakes"], "more mistakes")

    price = file["bits"] + terms["extra_bits"] + ("unsaved" in terms)
    share = file["delta"] / (terms["tried"] * (2 if stated else 1))
    least = inverse_binomial(file["mistakes"], file["examples"], share / 2**price)
    disagreements = None
    if stated:
        pairs = zip(*(clear_answers(architecture, each, unlabeled) for each in (weights, original)), strict=True)
        disagreements = sum(ours is None or ours != theirs for ours, theirs in pairs)
        require(len(unlabeled) == stated["examples"], "another number of unlabeled inputs")
        require(disagreements <= stated["disagreements"], "more disagreements")
        least = min(1, least + inverse_binomial(stated["disagreements"], stated["examples"], share))
    require(file["covers"] == ("original" if stated else "decoded"), "covers the other network")
    require(file["bound"] >= least, "the bound is too low")
    return Findings(weights, mistakes, disagreements, least)


def clear_answers(architecture, weights, inputs):
    """For each input, the class whose margin is above τ, or None."""
    with np.errstate(all="ignore"):
        outputs = architecture.forward(weights, inputs).reshape(len(inputs), -1)
    assert outputs.dtype == np.float32
    answers = []
    for scores in outputs.tolist():
        if len(scores) == 1:
            scores = [1 - scores[0] if architecture.squashed else 0, scores[0]]
        finite = all(map(math.isfinite, scores))
        if finite and architecture.squashed:
            scores = [math.log(max(score, 2**-100)) for score in scores]
        *_, second, best = sorted(scores)
        answers.append(scores.index(best) if finite and best - second > TAU else None)
    return answers


def inverse_binomial(k, m, delta):
    """Bin⁻¹, rounded up: the first millionth at which k or fewer mistakes have a probability of at most δ."""
    low, high = 0, MILLION
    while high - low > 1:
        p = (low + high) // 2
        q = MILLION - p
        ways = 0
        for i in range(k + 1):
            ways = ways * q + math.comb(m, i) * p**i
        if Fraction(ways * q ** (m - k), MILLION**m) <= delta:
            high = p
        else:
            low = p
    return Fraction(high, MILLION)


def read(text):
    """The file's object, and its message as a string of 0 and 1."""
    require(len(text.encode()) <= 2 * 2**20, "too large")
    try:
        # NaN and Infinity stay floats, which no key accepts.
        file = json.loads(text, object_pairs_hook=unique_keys, parse_float=lambda x: Fraction(repr(float(x))))
    except ValueError as error:
        raise Rejected("not JSON, or not finite") from error
    required = "format covers bound delta examples mistakes bits message terms assumptions fingerprints"
    require_keys(file, required, optional="unlabeled")
    require(whole(file["format"], 1, 1), "format")
    require(type(file["bound"]) in (int, Fraction) and 0 <= file["bound"] <= 1, "bound")
    require(type(file["delta"]) is Fraction and 0 < file["delta"] < 1, "delta")
    require(whole(file["examples"], 0, 10**10) and whole(file["mistakes"], 0, file["examples"]), "counts")
    require(whole(file["bits"], 1, 2**22), "bits")
    sentences = file["assumptions"]
    require(type(sentences) is list and len(sentences) <= 100, "assumptions")
    require(all(type(sentence) is str for sentence in sentences), "assumptions")
    if "unlabeled" in file:
        require_keys(file["unlabeled"], "examples disagreements")
        u, j = file["unlabeled"]["examples"], file["unlabeled"]["disagreements"]
        require(whole(u, 0) and whole(j, 0, u), "unlabeled")

    terms = file["terms"]
    require_keys(terms, "tried extra_bits reference pretrained repeats", optional="unsaved")
    require(whole(terms["tried"], 1) and whole(terms["extra_bits"], 0), "tried or extra_bits")
    require(terms["reference"] in ("zeros", "builtin", "given"), "reference")
    require(type(terms["pretrained"]) is bool and type(terms["repeats"]) is bool, "pretrained or repeats")
    require(terms.get("unsaved", "zeros") in ("zeros", "built"), "unsaved")

    digits, length = file["message"], file["bits"]
    require(type(digits) is str and set(digits) <= set("0123456789abcdef"), "not lower-case hex")
    require(len(digits) == 2 * math.ceil(length / 8), "the message has another length")
    padded = "".join(f"{int(digit, 16):04b}" for digit in digits)
    require("1" not in padded[length:], "the padding is not zero")
    return file, padded[:length]


def unique_keys(pairs):
    require(len(dict(pairs)) == len(pairs), "a repeated key")
    return dict(pairs)


def require_keys(value, required, optional=None):
    require(type(value) is dict and set(value) - {optional} == set(required.split()), "missing or unknown keys")


def whole(value, least, most=math.inf):
    return type(value) is int and least <= value <= most
