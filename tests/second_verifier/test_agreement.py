"""The real verifier against the naive one."""

import json
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import torch

import adlcert
from adlcert.certificate.bits import MessageError
from adlcert.certificate.claim import proved_bounds
from adlcert.certificate.formats.files import read_claim
from adlcert.certificate.metrics.base import Tally
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import read
from adlcert.certificate.state import tensors as tensors_of
from tests.golden.cases import CASES, DECODED
from tests.golden.make import exported
from tests.second_verifier import files, messages, randomness, tensors, verifier
from tests.second_verifier.architectures import builder
from tests.second_verifier.messages import Rejected

KNOWN = {name: case for name, case in CASES.items() if case.kind != "estimator"}


@cache
def real_verdict(name):
    return adlcert.verify(CASES[name].path, **CASES[name].arguments())


def real_weights(case):
    if case.kind != "replay":
        return exported(case)
    return {name: tensor.detach().numpy() for name, tensor in tensors_of(real_verdict(case.name).model).items()}


def naive(case, text):
    evidence = {"given": case.reference, "original": case.weights, "unlabeled": case.unlabeled}
    if case.kind == "replay":
        evidence |= {"trained": real_weights(case), "held": Fraction(repr(case.authors["held"]))}
    data = case.arguments()["data"]
    if case.preprocess:  # it receives images as ToTensor gives them
        data = case.inputs[:, None] / np.float32(255), case.labels
    return verifier.verify(text, builder(case.model.__name__), data, preprocess=case.preprocess, **evidence)


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        scale = np.abs(values[np.isfinite(values)]).max(initial=0)
        np.testing.assert_allclose(values, theirs[name], rtol=2e-7, atol=1e-12 * scale, err_msg=name)


@pytest.mark.parametrize("case", KNOWN.values(), ids=KNOWN)
def test_same_weights_counts_and_bound(case):
    found, real = naive(case, case.path.read_text()), real_verdict(case.name)
    assert_same_weights(found.weights, real_weights(case))
    assert found.mistakes == real.recount.mistakes
    assert found.disagreements == getattr(real.recount.proof, "disagreements", None)
    claim = read_claim(case.path.read_bytes())
    proved = proved_bounds(claim, [Tally(each.examples, each.mistakes) for each in claim.statements], {})
    assert found.least_bounds == proved == [Fraction(repr(each.bound)) for each in claim.statements]


def test_the_golden_messages_use_the_whole_format():
    assert read_claim(CASES["format2/replay"].path.read_bytes()).proof.also_seen
    parts = []
    for case in DECODED.values():
        file, bits = files.read(case.path.read_text())
        describable = builder(case.model.__name__)(**case.authors.get("model_arguments", {})).describable()
        found, _ = messages.parse(messages.parse_head(bits, case.kind, file["format"])[-1], describable)
        parts += [(part, dict(describable)[part["name"]]) for part in found]
    spreads = [(part["spread"], shape) for part, shape in parts if part["spread"]]
    assert {part["anchor"] for part, _ in parts} == {0, 1, 2, 3, 4}
    assert {len(shape) for spread, shape in spreads if spread["h"] * spread["w"] > 1} == {2, 3, 4}
    assert any(shape and spread["r"] < shape[0] for spread, shape in spreads)
    for tilts in zip(*(spread["tilts"] for spread, _ in spreads), strict=True):
        assert min(tilts) < 0 < max(tilts)


def changed(*keys, to):
    """Sets a key of the file to a value, or to a function of its old value. None removes it."""

    def tamper(text):
        holder = file = json.loads(text)
        for key in keys[:-1]:
            holder = holder[key]
        holder[keys[-1]] = to(holder[keys[-1]]) if callable(to) else to
        if to is None:
            del holder[keys[-1]]
        return json.dumps(file)

    return tamper


def rewritten(edit):
    """Changes the message and mends its length and fingerprint, as a forger would."""

    def tamper(text):
        bits = edit(files.read(text)[1])
        padded = bits + "0" * (-len(bits) % 8)
        file = json.loads(text) | {"bits": len(bits), "message": f"{int(padded, 2):0{len(padded) // 4}x}"}
        file["fingerprints"]["message"] = tensors.message_fingerprint(bits)
        return json.dumps(file)

    return tamper


def lower(bound):
    return round(bound - 1e-6, 6)


def both(first, second):
    return lambda text: second(first(text))


TAMPERINGS = {
    "bound one millionth lower": ("one_bit", changed("bound", to=lower)),
    "two-part bound one millionth lower": ("unlabeled", changed("bound", to=lower)),
    "higher confidence": ("one_bit", changed("delta", to=0.049)),
    "fewer mistakes": ("searched", changed("mistakes", to=lambda k: k - 4)),
    "more mistakes under the same bound": ("one_bit", changed("mistakes", to=lambda k: k + 1)),
    "more examples": ("one_bit", changed("examples", to=lambda m: m + 1)),
    "fewer disagreements": ("unlabeled", changed("unlabeled", "disagreements", to=lambda j: j - 4)),
    "more unlabeled inputs": ("unlabeled", changed("unlabeled", "examples", to=lambda u: u + 1)),
    "unlabeled term dropped": ("unlabeled", changed("unlabeled", to=None)),
    "covers the original": ("one_bit", changed("covers", to="original")),
    "covers the decoded": ("unlabeled", changed("covers", to="decoded")),
    "unpaid choice": ("one_bit", changed("terms", "tried", to=2)),
    "unpaid extra bit": ("one_bit", changed("terms", "extra_bits", to=1)),
    "negative extra bits": ("one_bit", changed("terms", "extra_bits", to=-1)),
    "source of unsaved tensors dropped": ("no_path", changed("terms", "unsaved", to=None)),
    "source of unsaved tensors changed": ("anchors", changed("terms", "unsaved", to="zeros")),
    "length understated": ("no_path", changed("bits", to=lambda bits: bits - 1)),
    "padding set": ("one_bit", changed("message", to="01")),
    "a byte more": ("one_bit", changed("message", to="0000")),
    "upper-case hex": ("searched", changed("message", to=str.upper)),
    "message cut short": ("searched", rewritten(lambda bits: bits[:-1])),
    "message extended": ("one_bit", rewritten(lambda bits: bits + "0")),
    "path changed": ("searched", rewritten(lambda bits: bits[:-60] + "0" * 60)),
    "count with a fraction": ("one_bit", changed("mistakes", to=float)),
    "bound not a number": ("one_bit", changed("bound", to=float("nan"))),
    "unknown key": ("one_bit", changed("seed", to=1)),
    "another format": ("one_bit", changed("format", to=2)),
    "repeated key": ("one_bit", lambda text: text.replace("{", '{"bound": 0.001,', 1)),
    "a key of format 2": ("one_bit", changed("terms", "instance_bits", to=0)),
    **{
        f"{key} fingerprint of {name}": (name, changed("fingerprints", key, to="0" * 64))
        for key in ("message", "architecture", "reference", "examples", "weights", "unlabeled")
        for name in ("unlabeled", "format2/disagreement")
    },
}
ANY_BOUND = changed("bound", to=1)  # so that the price is not the reason
OF_FORMAT_2 = {
    "unchanged": {
        "format 1": changed("format", to=1),
        "a key of format 1": both(ANY_BOUND, changed("terms", "unsaved", to="zeros")),
        "the message of format 1": rewritten(lambda _: "0"),
        "the start of a replay": rewritten(lambda _: "000"),
        "the free start": both(ANY_BOUND, rewritten(lambda _: "01110")),
        "no such metric": both(ANY_BOUND, rewritten(lambda _: "111110")),
        "unpaid instance bit": changed("terms", "instance_bits", to=1),
        "a statement without a metric": changed("further", to=[{"bound": 1, "examples": 600, "mistakes": 600}]),
        "a fingerprint too many": changed("fingerprints", "weights", to="0" * 64),
        "unknown library": changed("versions", "other", to="1"),
        "unknown way of reading": changed("reading", "columns_kept", to=[]),
    },
    "constants": {
        "bound lower": changed("bound", to=lower),
        "a true one dropped": changed("terms", "constants", "ramp", to=None),
        "a false one dropped": changed("terms", "constants", "shifts.0", to=None),
        "one changed": changed("terms", "constants", "shifts.0", to=True),
        "a parameter listed": both(ANY_BOUND, changed("terms", "constants", "Out.bias", to=False)),
    },
    "further": {
        "bound lower": changed("further", 0, "bound", to=lower),
        "fewer mistakes": changed("further", 0, "mistakes", to=lambda k: k - 4),
        "dropped": changed("further", to=None),
    },
    "disagreement": {
        "bound lower": changed("bound", to=lower),
        "fewer disagreements": changed("proof", "disagreements", to=lambda j: j - 4),
        "term dropped": changed("proof", to={"kind": "decoded"}),
    },
    "reading": {
        "classes in another order": changed("reading", "classes", to=sorted),
        "label dropped": changed("reading", "label", to=None),
        "arguments dropped": changed("reading", "model_arguments", to=None),
        "another limit": changed("reading", "model_arguments", to='{"hidden": 4, "limit": 0.0001}'),
    },
    "replay": {
        "bound lower": changed("bound", to=lower),
        "fewer mistakes": changed("mistakes", to=lambda k: k - 3),
        "more held": changed("examples", to=lambda m: m + 1),
        "fewer seen": changed("proof", "seen", to=lambda n: n - 1),
        "repeats not stated": changed("proof", "also_seen", to=0),
        "repeats stated under --repeats": changed("terms", "repeats", to=True),
        "other weights": changed("proof", "weights", to="0" * 64),
        "the start of a decoded network": rewritten(lambda bits: "01" + bits[2:]),
    },
}
for name, tamperings in OF_FORMAT_2.items():
    TAMPERINGS |= {f"{name}: {what}": (f"format2/{name}", tamper) for what, tamper in tamperings.items()}


@pytest.mark.parametrize(("name", "tamper"), TAMPERINGS.values(), ids=TAMPERINGS)
def test_both_reject(name, tamper, tmp_path):
    case, path = CASES[name], tmp_path / "tampered.json"
    path.write_text(tamper(case.path.read_text()))
    with pytest.raises(Rejected):
        naive(case, path.read_text())
    with pytest.raises((adlcert.ClaimRejected, adlcert.InputError)):
        adlcert.verify(path, **case.arguments())


def test_both_accept_a_weaker_claim(tmp_path):
    case, path = CASES["one_bit"], tmp_path / "weaker.json"
    path.write_text(changed("bound", to=0.5)(changed("mistakes", to=100)(case.path.read_text())))
    assert naive(case, path.read_text()).mistakes == adlcert.verify(path, **case.arguments()).recount.mistakes


def test_both_ignore_the_keys_that_only_explain(tmp_path):
    case, path = CASES["format2/reading"], tmp_path / "misleading.json"
    misleading = {"columns": list("abcdefgh"), "layout": {"input": [2, 4]}}
    tamper = both(changed("reading", to=lambda old: old | misleading), changed("versions", "torch", to="0.1"))
    path.write_text(tamper(case.path.read_text()))
    mistakes = real_verdict(case.name).recount.mistakes
    assert naive(case, path.read_text()).mistakes == mistakes
    assert adlcert.verify(path, **case.arguments()).recount.mistakes == mistakes


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (Rejected, MessageError):
        return None


def test_same_strings_are_messages_and_decode_alike():
    """Of the prefixes of a random string at most one is a message, and it is the same one for both."""
    shapes = {"a": (), "b": (3,), "c": (2, 6), "d": (3, 2, 2), "e": (2, 1, 2, 3), "f": (4, 1), "g": (2, 3, 1, 1)}
    architecture = tensors.Architecture({name: tensors.Tensor(shape) for name, shape in shapes.items()}, None)
    reference = tensors.reference(architecture, "builtin", {}, None)
    in_torch = {name: torch.from_numpy(values) for name, values in reference.items()}
    generator, with_paths = random.Random(0), 0
    for _ in range(6000):
        zeros = generator.choice([0.4, 0.5, 0.7])
        string = "10" + "".join("01"[generator.random() > zeros] for _ in range(700))
        length = message_length(string, architecture.describable())
        lengths = {generator.randrange(1, 60), len(string)} | ({length - 1, length, length + 1} if length else set())
        for bits in (string[:n] for n in lengths):
            assert (outcome(read, bits, in_torch) is not None) == (len(bits) == length), bits
        if length:
            with_paths += bool(read(string[:length], in_torch).path)
            theirs = {name: tensor.numpy() for name, tensor in decode(string[:length], in_torch).items()}
            assert_same_weights(messages.decode(string[:length], architecture, reference), theirs)
    assert with_paths > 100


def message_length(string, describable):
    """Of the prefix that the naive parser takes for a message, if there is one."""
    reader = messages.Reader(string)
    return outcome(messages.parse_start, reader, describable) and reader.position


def test_words_are_philox_as_published():
    """Salmon et al. 2011, in Python's integers, so that the format does not rest on NumPy's conventions."""
    expected = []
    for counter in (1, 2):
        (a, b, c, d), key = (counter, 0, 0, 0), (3, 7)
        for _ in range(10):
            high_a, low_a = divmod(0xD2E7470EE14C6C93 * a, 2**64)
            high_c, low_c = divmod(0xCA5A826395121157 * c, 2**64)
            a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
            key = (key[0] + 0x9E3779B97F4A7C15) % 2**64, (key[1] + 0xBB67AE8584CAA73B) % 2**64
        expected += [a, b, c, d]
    assert randomness.words(3, 7, 8).tolist() == expected
