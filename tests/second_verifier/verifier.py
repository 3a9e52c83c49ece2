"""A second verifier, deliberately naive: docs/format.md, "Verifying". It neither trains nor knows the estimator.

It imports nothing from adlcert and follows that page alone, so it tests whether the page is exact.
When the format changes, change the page, and then change this folder from the page.
"""

import csv
import json
import math
from dataclasses import dataclass
from fractions import Fraction
from hashlib import sha256
from itertools import permutations

import numpy as np

from tests.second_verifier import tensors
from tests.second_verifier.files import read
from tests.second_verifier.messages import decode, parse_head, require

TAU = 2**-10
MILLION = 10**6
COVERS = {"decoded": "decoded", "disagreement": "original", "replay": "trained"}


@dataclass
class Findings:
    weights: dict
    mistakes: int
    disagreements: int | None
    least_bounds: list[Fraction]  # the lowest that the stated counts allow, for each statement


def verify(text, build, data, *, preprocess=None, given=None, original=None, unlabeled=None, trained=None, held=None):
    """What was recomputed, or `Rejected`. A replay's recipe is not read: it gives `trained` and the share `held`."""
    file, bits = read(text)
    terms, proof, reading = file["terms"], file["proof"], file["reading"]
    require(file["covers"] == COVERS[proof["kind"]], "covers another network")
    require(preprocess or not reading.get("preprocess"), "it needs a preprocessing")
    architecture = build(**json.loads(reading.get("model_arguments", "{}")))
    stored, labels = data if isinstance(data, tuple) else read_table(data, reading)
    inputs = preprocess(stored) if preprocess else stored
    constants, their_bits = constants_of(file, architecture, given if terms["reference"] == "given" else {})
    reference = tensors.reference(architecture, terms["reference"], constants, given)

    old = file["format"] == 1
    of_examples = tensors.format_1_examples_fingerprint if old else tensors.examples_fingerprint
    fingerprints = {
        "message": tensors.message_fingerprint(bits),
        "architecture": tensors.architecture_fingerprint(architecture),
        "reference": tensors.weights_fingerprint(reference, None if old else constants),
        "examples": of_examples(inputs if old else stored, labels),
    }
    if proof["kind"] == "disagreement":
        fingerprints |= {"weights": tensors.weights_fingerprint(original), "unlabeled": of_examples(unlabeled)}
    require(file["fingerprints"] == fingerprints, "a fingerprint differs")

    if not old:
        require(terms["reference"] == "given" or not terms["pretrained"], "pretrained, but not given")
        require(terms["reference"] == "builtin" or terms["pretrained"] or proof["kind"] != "replay", "another start")

    statements = [file, *file["further"]]
    metrics, order, dropped, rest = parse_head(bits, proof["kind"], file["format"])
    given_order = terms["pretrained"] and proof["kind"] != "replay"
    require(old or order == (0 if given_order else order_of(reading.get("classes", []))), "another order of classes")
    require(not dropped and not reading.get("drop"), "the cases drop no columns")
    require(metrics == len(statements), "another number of statements")

    counted, also_seen = range(len(inputs)), set()
    if proof["kind"] == "replay":
        weights, (counted, seen) = trained, split(tensors.digests(stored, labels), held)
        known = {tensors.bytes_of(inputs[n]) for n in seen if not terms["repeats"]}
        also_seen = {n for n in counted if tensors.bytes_of(inputs[n]) in known}
        require((proof["seen"], proof["also_seen"]) == (len(seen), len(also_seen)), "another split")
        require(proof["weights"] == tensors.weights_fingerprint(trained, constants), "other weights")
    else:
        weights = decode(rest, architecture, reference)
    answers = clear_answers(architecture, weights, inputs)
    mistakes = sum(n in also_seen or answers[n] != int(labels[n]) for n in counted)

    price = file["bits"] + terms["extra_bits"] + terms["instance_bits"] + their_bits
    share, carried, disagreements = file["delta"] / (terms["tried"] * metrics), 0, None
    if proof["kind"] == "disagreement":
        require(metrics == 1, "disagreement takes the error alone")
        pairs = zip(*(clear_answers(architecture, each, unlabeled) for each in (weights, original)), strict=True)
        disagreements = sum(ours is None or ours != theirs for ours, theirs in pairs)
        require(len(unlabeled) == proof["examples"], "another number of unlabeled inputs")
        require(disagreements <= proof["disagreements"], "more disagreements")
        share /= 2
        carried = inverse_binomial(proof["disagreements"], proof["examples"], share)
    least = []
    for stated in statements:
        require(len(counted) == stated["examples"], "another number of examples")
        require(mistakes <= stated["mistakes"], "more mistakes")
        least.append(min(1, inverse_binomial(stated["mistakes"], stated["examples"], share / 2**price) + carried))
        require(stated["bound"] >= least[-1], "the bound is too low")
    return Findings(weights, mistakes, disagreements, least)


def order_of(names):
    """For classes that are plain text and all occur."""
    outputs = tuple(names.index(name) for name in sorted(names))
    rank = list(permutations(range(len(names)))).index(outputs)
    return rank + 1 if rank else 0


def constants_of(file, architecture, given):
    """Which tensors come from the code, and the bits that saying so costs."""
    terms = file["terms"]
    possible = {n: t for n, t in architecture.tensors.items() if t.built is not None and n not in given}
    if file["format"] == 2:
        require(terms["constants"].keys() == possible.keys(), "the terms must list the possible constants")
        return terms["constants"], len(possible)
    unsaved = [name for name, tensor in possible.items() if not tensor.saved]
    require("unsaved" in terms or not unsaved, "the terms must say what unsaved tensors are")
    return dict.fromkeys(unsaved, terms.get("unsaved") == "built"), "unsaved" in terms


def read_table(path, reading):
    """A plain CSV file whose labels and classes the certificate names."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    require(reading.get("label") in rows[0] and "classes" in reading, "no labels")
    labels = [reading["classes"].index(row.pop(reading["label"])) for row in rows]
    return np.array([list(row.values()) for row in rows], np.float32), np.array(labels)


def split(digests, share):
    """docs/replay.md, "The split": the positions of the held examples, and of the seen ones."""
    whole = sha256(b"".join(sorted(digests))).digest()
    keys = [sha256(whole + d + digests[:n].count(d).to_bytes(8, "big")).digest() for n, d in enumerate(digests)]
    order, held = [n for _, n in sorted((key, n) for n, key in enumerate(keys))], max(1, math.floor(share * len(keys)))
    return order[:held], order[held:]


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
