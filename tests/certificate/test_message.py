import itertools
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dct

from adlcert.certificate.bits import MessageError, Reader, from_hex, integer, natural, to_hex
from adlcert.certificate.proofs.decoded.codebook import codeword, table
from adlcert.certificate.proofs.decoded.decoder import cosines, decode
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, Spread, as_matrix, read, tilted, write

REFERENCE = {
    "count": torch.tensor(3),
    "empty": torch.zeros(0, 2),
    "kernel": torch.ones(2, 1, 2, 3),
    "matrix": torch.ones(3, 8),
    "scalar": torch.tensor(2.0),
    "vector": torch.ones(3),
}
GRIDS = {"kernel": [(1, 1), (2, 3)], "matrix": [(1, 1), (2, 2), (1, 4), (4, 2)], "scalar": [(1, 1)], "vector": [(1, 1)]}
bit_strings = st.text("01", min_size=1, max_size=200)


@st.composite
def parts(draw, name):
    shape, small = tuple(REFERENCE[name].shape), st.integers(-40, 40)
    anchor, spread = draw(st.sampled_from(Anchor)), None
    if draw(st.booleans()):
        rows, grid = draw(st.integers(1, as_matrix(shape)[0])), draw(st.sampled_from(GRIDS[name]))
        spread = Spread(rows, grid, draw(small), tuple(draw(small) * used for used in tilted(shape, rows, grid)))
    entries = tuple(draw(small) for _ in range(REFERENCE[name].numel() * (anchor == Anchor.LISTED)))
    return Part(anchor, draw(small) * (anchor != Anchor.ZERO), spread, entries)


@st.composite
def descriptions(draw):
    chosen = {name: draw(parts(name)) for name in GRIDS if draw(st.booleans())}
    coded = any(part.spread for part in chosen.values())
    return Description(chosen, tuple(draw(st.lists(st.integers(0, 15), min_size=1, max_size=9))) if coded else ())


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
    assert Fraction(1, 2) < sum(Fraction(1, 2 ** len(bits)) for bits in messages) <= Fraction(3, 4)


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
