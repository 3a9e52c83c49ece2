import itertools
import math
import random
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct

from adlcert.certificate.bits import MessageError, Reader, from_hex, integer, natural, to_hex
from adlcert.certificate.formats import v1
from adlcert.certificate.proofs.decoded.codebook import codeword, table
from adlcert.certificate.proofs.decoded.decoder import cosines, decode
from adlcert.certificate.proofs.decoded.message import (
    NARROW,
    Anchor,
    Description,
    Part,
    Spread,
    as_matrix,
    read,
    tilted,
    write,
)
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.proofs.decoded.widths import Width, narrowed
from adlcert.certificate.proofs.disagreement import DisagreementProof
from tests.second_verifier import messages, tensors
from tests.second_verifier.test_agreement import assert_same_weights, message_length

REFERENCE = {
    "count": torch.tensor(3),
    "empty": torch.zeros(0, 2),
    "kernel": torch.ones(2, 1, 2, 3),
    "matrix": torch.ones(3, 8),
    "scalar": torch.tensor(2.0),
    "vector": torch.ones(3),
}
GRIDS = {"kernel": [(1, 1), (2, 3)], "matrix": [(1, 1), (2, 2), (1, 4), (4, 1)], "scalar": [(1, 1)], "vector": [(1, 1)]}
WIDTHS = [(), (Width(8, 2, 2),), (Width(3, 2, 1, (("kernel", 3), ("vector", 0))), Width(8, 4))]
bit_strings = st.text("01", min_size=1, max_size=200)


@st.composite
def parts(draw, name, widths):
    shape, small = tuple(narrowed(REFERENCE, widths)[name].shape), st.integers(-40, 40)
    anchor, spread = draw(st.sampled_from([anchor for anchor in Anchor if widths or anchor != Anchor.CENTRE])), None
    if draw(st.booleans()):
        rows, grid = draw(st.integers(1, as_matrix(shape)[0])), draw(st.sampled_from(GRIDS[name]))
        spread = Spread(rows, grid, draw(small), tuple(draw(small) * used for used in tilted(shape, rows, grid)))
    entries = tuple(draw(small) for _ in range(math.prod(shape) * (anchor == Anchor.LISTED)))
    return Part(anchor, draw(small) * (anchor != Anchor.ZERO), spread, entries)


@st.composite
def descriptions(draw):
    widths = draw(st.sampled_from(WIDTHS))
    chosen = {name: draw(parts(name, widths)) for name in GRIDS if draw(st.booleans())}
    coded = any(part.spread for part in chosen.values())
    path = tuple(draw(st.lists(st.integers(0, 15), min_size=1, max_size=9))) if coded else ()
    return Description(chosen, path, widths if chosen else ())


def is_message(bits, reference=REFERENCE):
    with suppress(MessageError):
        return bool(read(bits, reference))
    return False


def test_kraft_sum_of_all_short_messages():
    reference = {"a": torch.ones(1), "b": torch.ones(2)}
    strings = ("".join(bits) for length in range(1, 17) for bits in itertools.product("01", repeat=length))
    messages = sorted(bits for bits in strings if is_message(bits, reference))
    assert len(messages) > 50
    assert not any(later.startswith(earlier) for earlier, later in itertools.pairwise(messages))
    assert Fraction(1, 2) < sum(Fraction(1, 2 ** len(bits)) for bits in messages) <= Fraction(7, 8)
    assert any(bits.startswith(NARROW) for bits in messages)


@given(descriptions(), bit_strings)
def test_a_message_reads_back_and_neither_a_prefix_nor_an_extension_does(description, more):
    message = write(description, REFERENCE)
    assert read(message, REFERENCE) == description
    assert not is_message(message + more)
    assert not any(is_message(message[:length]) for length in range(len(message)))


@settings(max_examples=300)
@given(descriptions(), st.data())
def test_damaged_bits_decode_or_are_refused(description, data):
    bits = list(write(description, REFERENCE))
    for position in data.draw(st.lists(st.integers(0, len(bits) - 1), max_size=3)):
        bits[position] = "10"[int(bits[position])]
    with suppress(MessageError):
        state = decode("".join(bits), REFERENCE)
        assert {name: (t.shape, t.dtype) for name, t in state.items()} == {
            n: (t.shape, t.dtype) for n, t in REFERENCE.items()
        }
        assert write(read("".join(bits), REFERENCE), REFERENCE) == "".join(bits)


def test_a_huge_count_is_refused_before_anything_is_built():
    header = write(Description({"vector": Part(Anchor.ZERO, spread=Spread(3, (1, 1)))}, (0,)), REFERENCE)[:-12]
    for stages in (natural(2**40, 7), "0" * 10**6):
        with pytest.raises(MessageError, match="outside its range"):
            decode(header + stages, REFERENCE)


@pytest.mark.parametrize("proof", [DecodedProof(), DisagreementProof(inner=DecodedProof())])
def test_format_1_has_no_narrow_networks(proof):
    """There the same bits may start an estimator's message, and δ would be spent twice."""
    message = write(Description({"vector": Part(Anchor.ZERO)}, (), WIDTHS[1]), REFERENCE)
    assert is_message(message)
    with pytest.raises(MessageError):
        v1.read_message(message, proof)


def test_a_narrow_network_is_widened_as_the_format_says():
    reference = {"bias": torch.arange(5.0), "gain": torch.full((5,), 3.0), "weight": torch.randn(5, 6)}
    parts = {"weight": Part(Anchor.LISTED, entries=(2, 4, 6, 8, -2, -4, -6, -8))}
    state = decode(write(Description(parts, (), (Width(5, 2), Width(6, 2, 2))), reference), reference)
    assert state["weight"].tolist() == [[1, 2, 1, 2, 8, 16]] * 3 + [[-1, -2, -1, -2, -8, -16]] * 2
    assert (state["bias"].tolist(), state["gain"].tolist()) == ([0] * 5, [3] * 5)


def test_the_second_verifier_reads_the_same_narrow_networks():
    shapes = {"a": (), "b": (6,), "c": (6, 6), "d": (6, 4, 3), "e": (4, 1, 3, 3), "f": (4,)}
    layers = {
        name: tensors.Tensor(shape, "normalisation" if name == "f" else "other") for name, shape in shapes.items()
    }
    architecture = tensors.Architecture(layers, None)
    reference = tensors.reference(architecture, "builtin", {}, None) | {"f": np.ones(4, np.float32)}
    in_torch, generator, found = {name: torch.from_numpy(a) for name, a in reference.items()}, random.Random(0), []
    for _ in range(4000):
        string = NARROW + "".join(generator.choices("01", [2, 3], k=600))
        length = message_length(string, architecture.describable())
        for end in (length - 1, length, length + 1) if length else (generator.randrange(60),):
            assert is_message(string[:end], in_torch) == (end == length)
        if length:
            found.append(read(string[:length], in_torch))
            ours = {name: tensor.numpy() for name, tensor in decode(string[:length], in_torch).items()}
            assert_same_weights(messages.decode(string[:length], architecture, reference), ours)
    assert {part.anchor for each in found for part in each.parts.values()} == set(Anchor)
    widths = [width for each in found for width in each.widths]
    assert any(width.block > 1 for width in widths) and any(len(width.spared) > 1 for width in widths)


def test_golomb_codes():
    assert [natural(n) for n in range(4)] == ["1", "010", "011", "00100"]
    assert [integer(z, 1) for z in (0, 1, -1, 2)] == ["10", "11", "0100", "0101"]
    assert [Reader(integer(z, 2)).integer(9, 2) for z in range(-9, 10)] == list(range(-9, 10))


@given(bit_strings)
def test_hex_holds_the_bits_and_nothing_else(bits):
    assert from_hex(to_hex(bits), len(bits)) == bits
    for padded in (to_hex(bits + "1"), to_hex(bits) + "00"):
        with pytest.raises(MessageError):
            from_hex(padded, len(bits))


def test_the_basis_is_scipys():
    assert np.allclose(cosines(7), dct(np.eye(7), norm="ortho", axis=0))


def test_codewords_are_nearly_standard_normal():
    for values in (table(), codeword([3, 1, 4, 1, 5], 50_000)):
        assert abs(values.mean()) < 0.02
        assert abs(values.std() - 1) < 0.02
