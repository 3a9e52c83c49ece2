"""The messages of all proofs share one δ, so together they must be one prefix-free code."""

import random
from collections import Counter
from fractions import Fraction
from itertools import pairwise, product
from typing import get_args

import pytest
import torch

from adlcert.certificate.bits import MessageError
from adlcert.certificate.formats import v2
from adlcert.certificate.goal import PLAIN
from adlcert.certificate.proofs.decoded import message
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.decoded.widths import Width
from adlcert.certificate.proofs.disagreement import DisagreementProof
from adlcert.certificate.proofs.estimator.header import Header, read_header, write_header
from adlcert.certificate.proofs.estimator.proof import EstimatorProof
from adlcert.certificate.proofs.holdout import HoldOutProof
from adlcert.certificate.proofs.replay.proof import ReplayProof
from adlcert.certificate.proofs.replay.recipe import Recipe, read_recipe, write_recipe
from adlcert.certificate.reference import zero_reference
from tests.common import blobs, evidence_of

MODEL = torch.nn.Linear(6, 3)
SHAPES = zero_reference(MODEL)
DECODED, ESTIMATOR, REPLAY = DecodedProof(), EstimatorProof(nats=0, loss=0, draws=1), ReplayProof(checksums=[])
READERS = {
    "decoded": (DECODED, lambda own: message.read(own, SHAPES)),
    "estimator": (ESTIMATOR, lambda own: read_header(own, SHAPES)),
    "replay": (REPLAY, read_recipe),
}
STARTS = {
    "00": (REPLAY, write_recipe(Recipe())),
    "010": (DECODED, message.write(message.Description({}), SHAPES)),
    "0110": (DECODED, message.write(message.Description({"bias": message.Part(message.Anchor.RANDOM)}), SHAPES)),
    "01110": (DECODED, message.write(message.Description({"bias": message.Part(0)}, (), (Width(6, 2),)), SHAPES)),
    "01111": (ESTIMATOR, write_header(Header(moving=tuple(SHAPES), threshold=16, scales=(0, 0)), SHAPES)),
}


def kinds(bits):
    """The proofs that take these bits for a message."""
    found = []
    for kind, (proof, read) in READERS.items():
        try:
            read(v2.read_message(bits, proof)[1])
        except MessageError:
            continue
        found.append(kind)
    return found


def test_every_proof_is_tried_here():
    """Disagreement has no message of its own, and a hold-out has a δ of its own."""
    assert {type(proof) for proof, _ in READERS.values()} | {DisagreementProof, HoldOutProof} == set(
        get_args(v2.AnyProof)
    )


def test_all_short_messages_are_prefix_free():
    strings = ("".join(bits) for length in range(15) for bits in product("01", repeat=length))
    valid = sorted((bits, kind) for bits in strings for kind in kinds(bits))
    # In sorted order, a string comes just before one that it begins, if there is any.
    assert not [(first, second) for (first, _), (second, _) in pairwise(valid) if second.startswith(first)]
    assert Fraction(1, 4) < sum(Fraction(1, 2 ** len(bits)) for bits, _ in valid) <= 1
    assert {(bits[0], kind) for bits, kind in valid} == set(product("01", ["decoded", "replay"]))
    assert {len(v2.read_message(bits, READERS[kind][0])[0].asked) for bits, kind in valid} >= {1, 2}


def test_a_long_string_begins_with_at_most_one_message():
    """The estimator's shortest message is too long to reach by trying all strings."""
    generator, found = random.Random(0), Counter()
    for metrics, start, _ in product(["0", "10010", "1110101110100"], ["0", "110", "1110", "1111"], range(30)):
        string = metrics + start + "".join(generator.choices("01", k=90))
        messages = [kind for length in range(len(string)) for kind in kinds(string[:length])]
        assert len(messages) <= 1, string
        found.update((metrics, start, kind) for kind in messages)
    assert {key[1:] for key in found} == {("0", "replay"), ("110", "decoded"), ("1111", "estimator")}
    assert len(found) == 9


@pytest.mark.parametrize("start", STARTS)
def test_a_message_belongs_to_one_proof(start):
    proof, own = STARTS[start]
    bits = v2.write_message(PLAIN, proof, own)
    assert bits.startswith(start)
    assert kinds(bits) == [proof.kind]
    x, y = blobs()
    evidence = evidence_of(MODEL, x, y, weights=SHAPES, unlabeled=evidence_of(MODEL, *blobs(seed=1)).sample)
    for other in (DECODED, DisagreementProof(inner=DECODED), ESTIMATOR, REPLAY):
        if getattr(other, "inner", other) != proof:
            with pytest.raises(MessageError):
                other.recount(v2.read_message(bits, other)[1], evidence)
