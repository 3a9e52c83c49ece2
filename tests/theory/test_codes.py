from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from adlcert.errors import InputError
from adlcert.theory.brackets import concatenate, parse, serialise
from adlcert.theory.codes import Message, MessageReader, from_bits, to_bits
from adlcert.theory.layouts import Field, Terms, bracket, repeated, unbracket


@cache
def strings(leaves):
    """Every bracketed string of this length."""
    return [0, 1] if leaves == 1 else [row for first in range(1, leaves) for row in rows(first, leaves)]


def rows(first, leaves):
    rest = leaves - first
    tails = [(tail,) for tail in strings(rest)] + [tail for tail in strings(rest) if rest > 1]
    return [(head, *tail) for head in strings(first) for tail in tails]


def test_serialisation_by_hand():
    message = serialise(concatenate(concatenate(0, (), 1), concatenate((), 1)))
    assert (str(message), message.length) == ("1010000101", 3)
    assert concatenate() == ()


def test_bracketed_strings_are_few_and_prefix_free():
    assert [len(strings(n)) for n in range(1, 6)] == [2 * 1, 4 * 1, 8 * 3, 16 * 11, 32 * 45]  # Schröder's numbers
    written = []
    for leaves in range(1, 6):
        for string in strings(leaves):
            message = serialise(string)
            reader = MessageReader(message.bits)
            assert parse(reader) == string
            reader.finish()
            assert message.length == leaves and len(message.bits) <= 4 * leaves - 2
            written.append(str(message))
        assert len(written) <= 16**leaves
    written.sort()
    assert not any(later.startswith(earlier) for earlier, later in pairwise(written))
    assert sum(Fraction(1, 2 ** len(word)) for word in written) <= 1


def test_deep_strings_need_no_recursion():
    string = 0
    for _ in range(5000):
        string = (string, 1)
    message = serialise(string)
    assert str(serialise(parse(MessageReader(message.bits)))) == str(message)


@pytest.mark.parametrize("string", [(), (1,), (0, 2), (0, ())])
def test_malformed_strings_are_refused(string):
    with pytest.raises(InputError, match="neither a bit"):
        serialise(string)


def test_a_layout_nests_each_copy_by_hand():
    # Two copies, of orders 1 and 2: the orders in unary, the three coins, then three factors of two bits each.
    flat = np.array([int(bit) for bit in "10 110 1 01 00 10 11" if bit != " "], dtype=np.uint8)
    message = bracket(Terms(Field(2)), Message(flat, 9), copies=2)
    reader = MessageReader(message.bits)
    assert [parse(reader), parse(reader), message.length] == [(1, (0, 0)), ((0, (1, 0)), (1, (1, 1))), 9]
    assert (unbracket(Terms(Field(2)), message.bits, copies=2) == flat).all()
    coins = bracket(Terms(None), Message(flat[:8], 3), copies=2)
    assert str(coins) == str(serialise(1) + serialise((0, 1)))
    assert (unbracket(Terms(None), coins.bits, copies=2) == flat[:8]).all()


@pytest.mark.parametrize("string", [1, (0, 1), ((0, 1), (0, 1, 1)), ((0, 1), (0, (1, 1))), ((0, 1),) * 3])
def test_brackets_of_another_shape_are_refused(string):
    with pytest.raises(InputError, match="brackets do not fit"):
        unbracket(repeated(Field(2), 2), serialise(string).bits)


@pytest.mark.parametrize("width", [1, 7, 32, 33, 62])
def test_integers_are_written_most_significant_first(width, rng):
    values = rng.integers(2**width, size=20)
    bits = to_bits(values, width)
    assert "".join(map(str, bits)) == "".join(format(value, f"0{width}b") for value in values)
    assert (from_bits(bits, width) == values).all()


def test_a_reader_takes_exactly_its_bits():
    ones = np.ones(3, dtype=np.uint8)
    for call in (lambda: MessageReader(ones).take(4), lambda: MessageReader(ones).unary()):
        with pytest.raises(InputError, match="ends early"):
            call()
    with pytest.raises(InputError, match="3 bits are left over"):
        MessageReader(ones).finish()
    with pytest.raises(InputError, match="zeros and ones"):
        MessageReader(2 * ones)
