from dataclasses import replace

import numpy as np
import pytest

from adlcert.errors import InputError
from adlcert.theory import calculus, coders, sketch
from adlcert.theory.activations import SIGMOID, TANH
from adlcert.theory.bound import describe, output_cover
from adlcert.theory.brackets import parse
from adlcert.theory.codes import MessageReader, Writer
from adlcert.theory.compressors import Net
from adlcert.theory.covers import Cover, fixed_length_cover, fixed_length_log_cover
from adlcert.theory.layers import Architecture, Radii, Residual, dense, fixed_matrix, multilayer
from adlcert.theory.measurement import bias, measure, worst_variance
from adlcert.theory.members import Weights, enclosing_class
from adlcert.theory.roulette import Coins, Geometric
from adlcert.theory.rules import LiteralRules, TunedRules
from adlcert.theory.simplified import linear_class, polynomial_network
from adlcert.theory.specimens import on_sphere, random_member, specimens

SPECIMENS = {f"{each.name}, {each.variant}": each for each in specimens()}
BOTH = pytest.mark.parametrize("rules", [LiteralRules(), TunedRules()], ids=["literal", "tuned"])
UNIT = Radii(1, 1)


def broken_promises(compressor, member, draws, rng):
    found, declared = measure(compressor, member, draws, rng), compressor.state
    kept = {
        "bias": found.bias < 4.5,
        "variance": found.variance <= declared.variance,
        "seed": found.seed <= declared.seed,
        "code": found.code <= declared.code + 4.5 * found.code_error,
        "norm": np.linalg.norm(compressor.evaluate(member), axis=1).max() <= declared.norm * (1 + 1e-12),
    }
    return [name for name, held in kept.items() if not held]


def check(name, rng):
    return broken_promises(*SPECIMENS[name].build(rng), SPECIMENS[name].draws, rng)


@pytest.mark.parametrize("name", SPECIMENS)
def test_each_compressor_keeps_its_promises(name, rng):
    assert check(name, rng) == []


@pytest.mark.parametrize("name", ["linear class, section 3", "affine map, literal", "depth 2, tuned", "depth 3, tuned"])
def test_the_check_catches_rounding_down(name, rng, monkeypatch):
    monkeypatch.setattr(sketch, "round_randomly", lambda values, rng: np.floor(values).astype(int))
    monkeypatch.setattr(Net, "_search", unchecked_search)
    assert "bias" in check(name, rng)


def unchecked_search(net, member, anchors, rng):
    """A biased compressor may have no cover element at all; let it through to the check."""
    message = net._group._flat(member, rng, net.cover.groups)
    return message, net._read(anchors, MessageReader(message.bits))


def test_the_check_catches_an_activation_applied_to_an_estimate(rng):
    base = calculus.affine(calculus.inputs([[1.0, 0.0]], 1), dense(2, 2, UNIT))
    member = [Weights([[0.8, 0], [0.6, 0]])]
    assert broken_promises(calculus.activate(base, TANH), member, 2000, rng) == []
    naive = replace(
        base.coder,
        read=lambda *arguments: TANH(base.coder.read(*arguments)),
        evaluate=lambda member: TANH(base.evaluate(member)),
    )
    assert broken_promises(replace(base, coder=naive), member, 2000, rng) == ["bias"]


@pytest.mark.parametrize("promise", ["variance", "code", "seed"])
def test_the_check_catches_a_false_declaration(promise, rng):
    compressor, member = SPECIMENS["sigmoid, tuned"].build(rng)
    factor = {"variance": 0.001, "code": 0.9, "seed": 0.9}[promise]
    state = replace(compressor.state, **{promise: factor * getattr(compressor.state, promise)})
    assert broken_promises(replace(compressor, state=state), member, 10_000, rng) == [promise]


def taylor_errors(roulette, rng, offset=0.45, copies=100_000):
    """With an exact input and a far anchor, the terms that the roulette drops carry much of the value."""
    point, writer = np.array([[0.5, -0.1]]), Writer()
    coder = coders.taylor(coders.known(point), TANH, roulette, "anchor")
    coder.write([], copies, rng, writer)
    reader = MessageReader(writer.message().bits)
    return coder.read({"anchor": point + offset}, copies, reader) - np.tanh(point)


@pytest.mark.parametrize("roulette", [Coins(1), Geometric(1, 0.5)], ids=["coins", "geometric"])
def test_the_roulette_restores_the_terms_it_drops(roulette, rng, monkeypatch):
    assert bias(taylor_errors(roulette, rng)) < 4
    orders = roulette.write(100_000, rng, Writer())
    assert orders.mean() <= roulette.mean_order + 0.02
    honest = type(roulette).read

    def unweighted(*arguments):
        orders, weights = honest(*arguments)
        return orders, np.minimum(weights, 1)

    monkeypatch.setattr(type(roulette), "read", unweighted)
    assert bias(taylor_errors(roulette, rng, copies=2000)) > 10


@pytest.mark.parametrize(
    "rules", [TunedRules(1 / 2, 1 / 16, 1), TunedRules(1 / 16, 1 / 2, 1), TunedRules(1 / 4, 1 / 4, 3)]
)
def test_the_activation_variance_holds_in_the_worst_case(rules, rng):
    # Every coefficient at its limit of 1, the anchor as far off as allowed, and the noisiest factors allowed.
    width, worst = 30, replace(TANH, series=lambda x, order: np.ones((order + 1, *x.shape)))
    step = rules.activation(calculus.inputs([[0.0]], 0).state, worst, width, 1)

    def read(anchors, copies, reader):
        return rules.accuracy + rules.noise * rng.choice([-1, 1], (copies, 1, width))

    coder = coders.taylor(replace(coders.known(np.zeros((1, width))), read=read), worst, step.roulette, "anchor")
    writer = Writer()
    coder.write([], 20_000, rng, writer)
    errors = coder.read({"anchor": np.zeros((1, width))}, 20_000, MessageReader(writer.message().bits)) - 1 / (
        1 - rules.accuracy
    )
    assert bias(errors) < 4.5
    assert step.state.variance / 20 < worst_variance(errors) <= step.state.variance


@BOTH
def test_the_bound_and_the_compressor_share_their_accounting(rules, rng):
    square = dense(2, 2, Radii(1, 2, reference=0.5, bias=1))
    block = Residual([square, TANH, Residual([square, SIGMOID])], [fixed_matrix([[1, 2], [3, 4]]), SIGMOID])
    architecture = Architecture(2, 1, [square, SIGMOID, block, dense(2, 1, Radii(0, 0, reference=1))])
    running = calculus.network(architecture, on_sphere(7, 2, 1, rng), rules).state
    assert vars(running) == pytest.approx(vars(describe(architecture, 7, rules)))


@BOTH
def test_pieces_compose_by_hand(rules, rng):
    start = calculus.inputs(on_sphere(2, 2, 1, rng), 1, rules)
    shared = calculus.layer(start, dense(2, 2, UNIT), "sigmoid", slot=0)
    frozen = Weights([[0, 0.5], [0.5, 0]], [0.3, 0])
    other = calculus.affine(shared, dense(2, 2, Radii(0, 0, 0.5, 0, 0.3)), slot=1, reference=frozen)
    whole = calculus.add(shared, other).averaged(2)
    assert whole.state.seed == pytest.approx(shared.state.seed)
    assert broken_promises(whole, [Weights([[0.6, 0], [0, -0.8]]), frozen], 400, rng) == []


@BOTH
def test_decoding_needs_only_the_bits(rules, rng):
    architecture, points = multilayer([2, 2, 1], "sigmoid", UNIT), on_sphere(3, 2, 1, rng)
    sender, receiver = (calculus.network(architecture, points, rules) for _ in range(2))
    member, _ = random_member(architecture, rng)
    seed, code = sender.seed(member, rng), sender.encode(member, rng, copies=500)
    decoded = receiver.decode(seed.bits.copy(), code.bits.copy(), copies=500)
    assert (decoded == sender.decode(seed.bits, code.bits, copies=500)).all()
    assert decoded.mean(axis=0) == pytest.approx(sender.evaluate(member), abs=0.06)
    assert len(code.bits) <= rules.bits_per_symbol * code.length
    for bits, message in ((code.bits[:-1], "ends early"), (np.append(code.bits, np.uint8(0)), "left over")):
        with pytest.raises(InputError, match=message):
            receiver.decode(seed.bits, bits, copies=500)


def only_string(message):
    reader = MessageReader(message.bits)
    string = parse(reader)
    reader.finish()
    return string


def leaves(string):
    return len(string) + sum(leaves(part) - 1 for part in string if isinstance(part, tuple))


@pytest.mark.parametrize("name", ["affine map", "residual block", "depth 3", "depth 2, leaky_relu"])
def test_a_literal_code_is_one_bracketed_string(name, rng):
    compressor, member = SPECIMENS[f"{name}, literal"].build(rng)
    codes = [compressor.encode(member, rng) for _ in range(5)]
    assert np.mean([leaves(only_string(code)) for code in codes]) <= compressor.state.code
    for message in codes + ([compressor.seed(member, rng)] if compressor.seeds else []):
        assert leaves(only_string(message)) == message.length >= (len(message.bits) + 2) / 4


def test_a_literal_code_nests_as_the_lemmas_compose(rng):
    compressor, member = SPECIMENS["depth 2, literal"].build(rng)
    inputs, last_sketch = only_string(compressor.encode(member, rng))  # Lemma 4.10
    assert len(inputs) == 3 and set(last_sketch) == {0, 1}  # k₁ = ⌈2r²⌉ + 1
    for terms in inputs:  # Lemma 4.16
        pairs = terms if isinstance(terms[0], tuple) else [terms]
        assert pairs[0][0] == pairs[-1][0] == 1 and all(set(factor) == {0, 1} for _, factor in pairs)


@BOTH
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_cover_element_is_near_and_short(rules, outputs, rng):
    architecture = multilayer([2, 2, outputs], "sigmoid", Radii(0.5, 0.5), input_norm=1)
    compressor, (member, _) = (
        calculus.network(architecture, on_sphere(4, 2, 1, rng), rules),
        random_member(architecture, rng),
    )
    net = Net(compressor, output_cover(outputs, 4, rules), radius=0.3)
    element = net.encode(member, rng)
    errors = net.decode(element.bits) - compressor.evaluate(member)
    assert (np.sqrt(np.mean(errors**2)) if outputs == 1 else abs(errors).max()) <= 0.3
    assert element.length <= net.cover.length(compressor.state, 0.3)


@pytest.mark.parametrize(("outputs", "values"), [(1, None), (3, 12)])
def test_a_fixed_length_cover_element_is_near_and_short(outputs, values, rng):
    compressor, member = linear_class(on_sphere(4, 5, 1, rng), outputs, 2), [Weights(on_sphere(outputs, 5, 1.1, rng))]
    net = Net(compressor, fixed_length_cover(values), radius=0.3)
    for element in (net.encode(member, rng) for _ in range(10)):
        errors = net.decode(element.bits) - compressor.evaluate(member)
        assert (abs(errors).max() if values else np.sqrt(np.mean(errors**2))) <= 0.3
        assert len(element.bits) == fixed_length_log_cover(compressor.state.code, 0.3, values)


def test_rejection_sampling_rejects(rng):
    # With one code for an element, most outcomes are too far.
    compressor, member = linear_class(np.eye(4), 1, radius=1), [Weights([[0.5, 0.5, 0.5, 0.5]])]
    lax = Cover(groups=1, sharpness=1e-9, markov=1, uniform=True)
    net = Net(compressor.averaged(4), lax, radius=0.2)
    assert all(abs(net.decode(net.encode(member, rng).bits) - 0.5).max() <= 0.2 for _ in range(20))
    with pytest.raises(InputError, match="No cover element"):
        Net(compressor, lax, radius=0.01).encode(member, rng)


def test_the_lengths_of_section_3():
    linear = linear_class(np.eye(4), 3, radius=2)
    assert linear.state.code == 9 * (4 + 4) <= 9 * 2 * np.ceil(np.log2(2 * 12 * 3))
    polynomial = polynomial_network(np.eye(4), [0, 0, 0, 1]).state
    assert (polynomial.code, polynomial.variance) == (3 * 9 * (4 + 4), pytest.approx(1 / 8 - 1 / 64))
    assert (fixed_length_log_cover(72, 0.3), fixed_length_log_cover(72, 0.5, values=12)) == (72 * 12, 72 * 64 * 4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (Weights([[1.1, 0, 0], [0, 0, 0]]), "spectral distance"),
        (Weights([[1, 0, 0], [0, 1, 0]]), "Frobenius distance"),
        (Weights(np.zeros((2, 3)), [0.1, 0]), "bias distance"),
        (Weights(np.zeros((3, 2))), "2 rows of 3"),
        (Weights(np.full((2, 3), np.nan)), "not finite"),
    ],
)
def test_a_member_from_outside_the_class_is_refused(weights, message, rng):
    compressor = calculus.affine(calculus.inputs(np.eye(3), 1), dense(3, 2, Radii(1, 1.2)))
    for call in (compressor.encode, compressor.seed):
        with pytest.raises(InputError, match=message):
            call([weights], rng)


def test_other_slips_are_refused(rng):
    start, huge = calculus.inputs(np.eye(2), 1), [Weights(1e4 * np.eye(2))] * 2
    for call, message in (
        (lambda: calculus.inputs(np.eye(2), 0.9), "largest norm of a point"),
        (lambda: calculus.affine(start, dense(2, 2, UNIT), reference=Weights(np.eye(2))), "reference's operator"),
        (lambda: calculus.add(start, calculus.inputs(np.eye(2), 1, LiteralRules())), "same inputs"),
        (lambda: calculus.activate(start, "relu"), "not analytic"),
        (lambda: polynomial_network(np.eye(2), [0.5, 0.6]), "coefficients"),
        (lambda: polynomial_network(np.eye(2), [0, 1]).encode([Weights([[0.6, 0], [0, 0]])], rng), "norm of a row"),
        (lambda: calculus.network(enclosing_class(huge, "tanh", 1), np.eye(2)).seed(huge, rng), "too many to run"),
    ):
        with pytest.raises(InputError, match=message):
            call()
