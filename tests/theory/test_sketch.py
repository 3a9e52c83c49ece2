import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from adlcert.errors import InputError
from adlcert.theory.measurement import bias
from adlcert.theory.sketch import Sketch, record_bits, sketch_variance

VECTOR = np.array([1.3, -0.4, 0.0, 0.05, -2.1])
SKETCH = Sketch(5, float(np.linalg.norm(VECTOR)))


def test_sketches_follow_the_definition(rng):
    law = {}
    for i, w in enumerate(VECTOR):
        p = w**2 / (2 * VECTOR @ VECTOR) + 1 / 10
        low, up = divmod(w / p, 1)
        law |= {(i, low): p * (1 - up), (i, low + 1): p * up}
    law = {outcome: p for outcome, p in law.items() if p}
    indices, values = SKETCH.draw(VECTOR, 100_000, rng)
    counts = [np.sum((indices == i) & (values == z)) for i, z in law]
    assert sum(counts) == 100_000
    assert chisquare(counts, 100_000 * np.array(list(law.values()))).pvalue > 0.001


def test_a_sketch_is_an_estimator(rng):
    draws = np.array([SKETCH.decode(SKETCH.encode(VECTOR, 3, rng).bits, 3) for _ in range(2000)])
    assert bias(draws - VECTOR) < 4
    assert np.linalg.eigvalsh(np.cov(draws.T)).max() <= sketch_variance(SKETCH.radius) / 3


def test_the_layout_by_hand():
    # D = 5 takes 3 bits; V = ⌈√5⌉ = 3, so z + 3 takes 3 more. The records are (4, −3) and (1, 2).
    bits = np.array([int(bit) for bit in "100000" + "001101"], dtype=np.uint8)
    assert list(Sketch(5, 1).decode(bits, 2)) == [0, 1, 0, 0, -1.5]
    assert [record_bits(*case) for case in ((1, 1), (4, 1), (16, 1), (10**6, 1))] == [2, 5, 8, 31]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-50, 50), min_size=1, max_size=9), st.integers(1, 20))
def test_the_bits_hold_what_was_drawn(entries, k):
    sketch = Sketch(len(entries), math.hypot(*entries) + 1e-9)
    indices, values = sketch.draw(entries, k, np.random.default_rng(k))
    message = sketch.encode(entries, k, np.random.default_rng(k))
    assert len(message.bits) == message.length == k * sketch.bits
    assert sketch.decode(message.bits, k) == pytest.approx(np.bincount(indices, values, len(entries)) / k)


def test_the_extreme_vectors(rng):
    assert not SKETCH.decode(SKETCH.encode(np.zeros(5), 9, rng).bits, 9).any()
    # Equal entries reach the largest value, R√D.
    assert set(Sketch(4, 2).draw([1, 1, -1, -1], 99, rng)[1]) == {4, -4}


def test_what_does_not_fit_is_refused(rng):
    for vector, message in ((2 * VECTOR, "class allows"), (VECTOR[:4], "5 entries"), (VECTOR * np.nan, "is nan")):
        with pytest.raises(InputError, match=message):
            SKETCH.encode(vector, 1, rng)
    with pytest.raises(InputError, match="entry 7 of 5"):
        SKETCH.decode(np.ones(SKETCH.bits, dtype=np.uint8), 1)
    with pytest.raises(InputError, match="62 bits"):
        Sketch(10**6, 1e15)
