"""The recipe's code, and the split."""

from collections import Counter
from contextlib import suppress
from fractions import Fraction
from hashlib import sha256
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from adlcert.certificate.bits import MessageError
from adlcert.certificate.proofs.replay.recipe import DIALS, LENGTHS, Recipe, read_recipe, write_recipe
from adlcert.certificate.proofs.replay.settings import held_share
from adlcert.certificate.proofs.replay.split import split
from adlcert.errors import InputError


def values(name):
    kind, least, most = DIALS[name]
    if isinstance(kind, tuple):
        return st.sampled_from(kind)
    return st.integers(least, most) if kind is int else st.floats(least, most, exclude_max=name == "held")


recipes = st.builds(
    Recipe,
    length=st.sampled_from(LENGTHS),
    move=st.sampled_from(["none", "shift", "warp"]),
    mirror=st.booleans(),
    **{name: st.none() | values(name) for name in DIALS},
)


@given(recipes)
def test_a_message_gives_back_its_recipe_and_ends_exactly(recipe):
    bits = write_recipe(recipe)
    assert read_recipe(bits) == recipe
    for other in [bits + "0", bits + "1", *(bits[:end] for end in range(len(bits)))]:
        with pytest.raises(MessageError):
            read_recipe(other)


def test_all_short_messages_together_cost_no_more_than_one_delta():
    total = 0
    for length in range(15):
        for bits in product("01", repeat=length):
            with suppress(MessageError):
                read_recipe("".join(bits))
                total += Fraction(1, 2**length)
    assert 0.7 < total <= 1


@given(st.text("01", max_size=120))
def test_any_bits_are_a_recipe_or_no_message(bits):
    with suppress(MessageError):
        assert isinstance(read_recipe(bits), Recipe)


@pytest.mark.parametrize(
    ("recipe", "bits"),
    [
        (Recipe(), "0"),
        (Recipe(move="warp"), "1100"),
        (Recipe(length=0), "111101110"),
        (Recipe(rate=0.003, batch=96), "111101001101111110101011101010"),
    ],
)
def test_the_messages_are_those_of_the_docs(recipe, bits):
    assert write_recipe(recipe) == bits


@pytest.mark.parametrize(
    "dial", [{"held": 1}, {"held": 0}, {"rate": float("nan")}, {"batch": 2.5}, {"optimiser": "sgd"}, {"length": 3}]
)
def test_a_bad_dial_is_refused(dial):
    with pytest.raises(InputError):
        Recipe(**dial)


def digests(*examples):
    return [sha256(str(example).encode()).digest() for example in examples]


@given(st.lists(st.integers(0, 9), min_size=2, max_size=30), st.data())
def test_no_reordering_changes_the_split(examples, data):
    def dealt(examples):
        seen, held = split(digests(*examples), Fraction(1, 3))
        assert sorted([*seen.tolist(), *held.tolist()]) == list(range(len(examples)))
        return [[examples[position] for position in part] for part in (seen, held)]

    assert dealt(examples) == dealt(data.draw(st.permutations(examples)))


def test_the_shuffle_is_uniform_and_deals_copies_apart():
    orders = Counter()
    for other in range(2400):
        seen, held = split(digests("a", "a", "b", other), Fraction(1, 2))
        orders[*held.tolist(), *seen.tolist()] += 1
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.001


def test_the_held_share_is_the_decimal_that_was_written():
    assert len(split(digests(*range(100)), held_share(Recipe(held=0.29), 100))[1]) == 29
    assert len(split(digests(*range(100)), held_share(Recipe(length=0), 100))[1]) == 100
