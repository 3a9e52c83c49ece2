import math

import numpy as np
import pytest

from adlcert.errors import InputError
from adlcert.theory import chaining
from adlcert.theory.activations import SIGMOID, TANH
from adlcert.theory.bound import class_bound, class_bounds, describe, examples_needed, first_size_below
from adlcert.theory.layers import Architecture, FixedMap, Radii, Residual, convolution, dense, multilayer
from adlcert.theory.losses import Lipschitz, Ramp
from adlcert.theory.rates import rates
from adlcert.theory.rules import VARIANTS, LiteralRules, TunedRules
from adlcert.theory.state import State
from adlcert.theory.windows import Window

CASES = {
    "a": (multilayer([4, 4, 1], "sigmoid", Radii(1, 1)), 10**12, Ramp(1)),
    "b": (multilayer([10, 20, 20, 1], "softplus", Radii(1, 2, reference=1 / 2)), 10**16, Ramp(1 / 2)),
    "c": (multilayer([8, 16, 3], "tanh", Radii(2, 3, bias=1)), 10**18, Ramp(1)),
}


@pytest.mark.parametrize(
    ("case", "rules", "s", "n", "v", "depth", "gap"),
    [
        ("a", LiteralRules(), 3.863808e6, 1.864300e4, 1, 8, 8.266334e-2),
        ("a", TunedRules(1 / 4, 1 / 8, 4), 7.632929e4, 3.327496e3, 0.0678293, 11, 4.490703e-3),
        ("b", LiteralRules(), 2.375525e12, 3.018002e10, 1, 5, 9.452477e-1),
        ("b", TunedRules(1 / 8, 1 / 16, 3), 2.595757e9, 4.352107e7, 0.0178954, 11, 5.902852e-3),
        ("c", LiteralRules(), 1.603930e9, 2.083690e7, 1, 14, 1.283398e-1),
        ("c", TunedRules(1 / 16, 1 / 16, 2), 6.455719e8, 1.917049e6, 0.0319468, 12, 2.069476e-3),
    ],
)
def test_reference_values(case, rules, s, n, v, depth, gap):
    found = class_bound(*CASES[case], variant="literal" if rules == LiteralRules() else "tuned")
    assert (found.state.seed, found.state.code, found.state.variance, found.gap) == pytest.approx((s, n, v, gap), 1e-5)
    assert (found.depth, found.rules) == (depth, rules)


@pytest.mark.parametrize(("width", "literal", "tuned"), [(100, 230, 161), (1000, 255, 185), (10000, 279, 209)])
def test_reference_thresholds(width, literal, tuned):
    architecture = multilayer([width, width, 1], "sigmoid", Radii(1, 1))
    for variant, step in (("literal", literal), ("tuned", tuned)):
        assert examples_needed(architecture, 1, Ramp(1), variant=variant) == math.ceil(10 ** (step / 20))


@pytest.mark.parametrize("power", [0.01, 0.5, 3])
def test_the_inverse_agrees_with_a_scan(power):
    sizes = (math.ceil(10 ** (step / 20)) for step in range(6000))
    first = next(size for size in sizes if 7 * size**-power < 0.3)
    assert first_size_below(0.3, lambda size: max(7 * size**-power, 1e-300)) == first
    assert first_size_below(0.3, lambda size: 1) is None


@pytest.mark.parametrize("outputs", [1, 10])
def test_the_inverse_finds_the_first_size_though_the_literal_gap_can_rise(outputs):
    architecture, sizes = multilayer([30, 30, outputs], "sigmoid", Radii(1, 1)), 10 ** (np.arange(130, 340) / 20)
    gaps = np.array([class_bound(architecture, math.ceil(m), Ramp(1), variant="literal").gap for m in sizes])
    assert (np.diff(gaps) > 0).any()
    for target in np.geomspace(0.2, 20, 40):
        found = examples_needed(architecture, target, Ramp(1), variant="literal")
        assert found == pytest.approx(sizes[np.argmax(gaps < target)])


def test_the_rate_is_nearly_linear_in_the_width():
    literal, tuned, spectral, counting = (rate.slope for rate in rates([10**3, 10**5, 10**7]))
    assert 1 < literal < 1.25 and 1 < tuned < 1.25
    assert 2 < spectral < 2.25 and 2 < counting < 2.25


def test_chaining_by_hand():
    # 8 bits at every radius: each level adds 12·ε·√(8·ln 2/m).
    link = 12 * math.sqrt(8 * math.log(2) / 100)
    found = chaining.chained(lambda radii: np.full(len(radii), 8), 100, 1, 2)
    assert found == pytest.approx([1 + link / 2, 1 / 2 + link * 3 / 4])
    assert [chaining.literal_depth(m, 100) for m in (1, 400, 401, 6400)] == [1, 1, 2, 3]


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_gap_exceeds_that_of_a_class_solved_exactly(variant, rng):
    # x = ±e_i at random, loss (1 + ⟨w, x⟩)/2, ‖w‖ ≤ 1: the true loss is 1/2, and the worst gap is ‖mean x‖/2.
    width, examples = 50, 10**9
    counts = rng.multinomial(examples, np.full(2 * width, 1 / (2 * width)), 200).reshape(200, 2, width)
    worst = np.linalg.norm(counts[:, 0] - counts[:, 1], axis=1).max() / examples / 2
    architecture = Architecture(width, 1, [dense(width, 1, Radii(1, 1))])
    assert worst < class_bound(architecture, examples, Lipschitz(1 / 2, 1), variant=variant).gap < 1


def test_any_loss_is_a_rescaled_ramp():
    for case, slope in (("a", 1), ("c", 2)):
        architecture, examples, _ = CASES[case]
        ramp = class_bound(architecture, examples, Ramp(0.5)).gap
        assert class_bound(architecture, examples, Lipschitz(7 * slope / 0.5, 7)).gap == pytest.approx(7 * ramp)
    assert list(Ramp(2)([-1, 0, 1, 2, 3])) == [1, 1, 0.5, 0, 0]


def test_a_union_divides_delta():
    architecture, examples, loss = CASES["a"]
    united = class_bounds(architecture, examples, [Ramp(3), loss], union_bits=10)[1]
    assert united.gap == pytest.approx(class_bound(architecture, examples, loss, delta=0.05 / 1024).gap, rel=1e-12)
    assert united.gap > class_bound(architecture, examples, loss).gap


def test_convolution_by_hand():
    layer = convolution(2, 3, Window((4, 4), kernel=3, padding=1), Radii(1, 3, reference=1, bias=4, reference_bias=1))
    before = State(seed=5, code=100, variance=0.5, norm=2)
    # χ = 9, P = 16, d = 32, D = 57, R̄ = 5, and a record takes 6 + 5 bits.
    added = 9 / 4 * 25 * (9 * 4 + 16 + 9 * 32 * 0.5)
    k = math.ceil(math.sqrt(100 * added / (11 * 4 * 0.5)))
    assert TunedRules().affine(before, layer).state == State(5, 100 + 11 * k, 2 + added / k, 4 + 4 * 5)
    k = 2 * (9 * 32 + 9 * 4 + 16) * 51
    assert LiteralRules().affine(before, layer).state == State(5, 2 * (100 + 300 + k * (6 + 7)), 1, 24)


def test_a_residual_block_pays_for_its_input_seed_once():
    stem, branch, rules = [dense(3, 3, Radii(1, 1)), SIGMOID], [dense(3, 3, Radii(1, 2)), TANH], TunedRules()
    h, f, block = (describe(Architecture(3, 1, stem + more), 50, rules) for more in ([], branch, [Residual(branch)]))
    assert block == State(f.seed, h.code + f.code, h.variance + f.variance, h.norm + f.norm)


def test_literal_linear_operations_restore_variance_one():
    rules, state = LiteralRules(), State(seed=3, code=10, variance=1, norm=1)
    assert rules.add(state, State(4, 20, 1, 2)).state == State(7, 60, 1, 3)
    assert rules.fixed(state, FixedMap(2, 2, norm=1.5)).state == State(3, 30, 0.75, 1.5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_floats_at_their_limits_never_lower_a_gap(variant):
    deep = multilayer([1000] * 40, "tanh", Radii(1e9, 1e9))
    assert class_bound(deep, 10**6, Ramp(1), variant=variant).gap == math.inf
    layers = [dense(9, 9, Radii(1, 1))]
    plain = class_bound(Architecture(9, 3, layers), 10**9, Ramp(1), variant=variant).gap
    there_and_back = [*layers, FixedMap(9, 9, 1e-200), FixedMap(9, 9, 1e100), FixedMap(9, 9, 1e100)]
    assert class_bound(Architecture(9, 3, there_and_back), 10**9, Ramp(1), variant=variant).gap >= plain


def test_numpy_integers_do_not_wrap_around():
    architecture, examples, loss = CASES["c"]
    same = multilayer(np.array([8, 16, 3]), "tanh", Radii(2, 3, bias=1))
    assert class_bound(same, np.int64(examples), loss) == class_bound(architecture, examples, loss)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Radii(-1, 1), "spectral radius"),
        (lambda: Radii(1, math.nan), "frobenius radius"),
        (lambda: Architecture(3, 1, [dense(4, 1, Radii(1, 1))]), "takes 4 inputs"),
        (lambda: Architecture(3, 1, [Residual([dense(3, 1, Radii(1, 1))])]), "shortcut gives 3"),
        (lambda: Architecture(3, 1, ["max pooling"]), "not a layer"),
        (lambda: TunedRules(0.8, 0.8), "less than 1"),
        (lambda: class_bound(*CASES["a"], delta=1), "delta"),
        (lambda: class_bound(*CASES["a"], variant="best"), "variant"),
        (lambda: class_bound(CASES["a"][0], 0, Ramp(1)), "number of examples"),
        (lambda: Window((2, 2), kernel=3), "does not fit"),
    ],
)
def test_bad_descriptions_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
