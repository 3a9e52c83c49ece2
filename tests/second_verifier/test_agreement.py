"""The real verifier against the naive one."""

import json
import random

import pytest
import torch

import adlcert
from adlcert.certificate.bits import MessageError
from adlcert.certificate.formats.files import read_claim
from adlcert.certificate.proofs.decoded.decoder import decode
from adlcert.certificate.proofs.decoded.message import read
from tests.golden.cases import CASES, DECODED
from tests.golden.make import verdict
from tests.second_verifier import files, goals, messages, randomness, tensors
from tests.second_verifier.architectures import builder
from tests.second_verifier.comparing import assert_agree, assert_same_weights, naive
from tests.second_verifier.messages import Rejected
from tests.second_verifier.metrics import AT_LEAST


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_same_weights_counts_and_bounds(case):
    assert_agree(naive(case, case.path.read_text()), verdict(case.name))


def test_the_golden_messages_use_the_whole_format():
    assert read_claim(CASES["format2/replay"].path.read_bytes()).proof.also_seen
    parts = []
    for case in DECODED.values():
        file, bits = files.read(case.path.read_text())
        describable = builder(case.model.__name__)(**case.authors.get("model_arguments", {})).describable()
        found, _ = messages.parse(goals.parse_head(bits, "decoded", file["format"])[-1], describable)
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


def flattered(name, place):
    """Makes a statement's bound a little better than the verifier's own, which has less doubt than the author's."""

    def tamper(text):
        found, file = verdict(f"format2/{name}").recount.statements[place], json.loads(text)
        step = 3e-6 * (found.cap or 1) * (1 if found.name in AT_LEAST else -1)
        file["metrics"][place]["bound"] = found.bound + step
        return json.dumps(file | {"bound": file["metrics"][0]["bound"]})

    return tamper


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
ALL_WRONG = {"bound": 1, "mistakes": 600}
OF_FORMAT_2 = {
    "unchanged": {
        "format 1": changed("format", to=1),
        "a key of format 1": both(ANY_BOUND, changed("terms", "unsaved", to="zeros")),
        "the message of format 1": rewritten(lambda _: "0"),
        "the start of a replay": rewritten(lambda _: "000"),
        "no such metric": both(ANY_BOUND, rewritten(lambda _: "1110001011" + "0010")),
        "choices that are none": both(ANY_BOUND, rewritten(lambda _: "1110100" + "111" + "10")),
        "unpaid instance bit": changed("terms", "instance_bits", to=1),
        "a statement without a metric": both(ANY_BOUND, changed("metrics", to=[ALL_WRONG | {"examples": 600}] * 2)),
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
    "replay": {"repeats not stated": changed("proof", "also_seen", to=0)},
    "erf": {
        "bound lower": changed("bound", to=lower),
        "fewer nats": changed("proof", "nats", to=lambda nats: nats * 0.999),
        "a lower loss": changed("proof", "loss", to=lambda loss: loss / 2),
    },
    "regression": {
        **{f"bound {place} better": flattered("regression", place) for place in range(3)},
        "a higher cap": changed("metrics", 1, "cap", to=lambda cap: 2 * cap),
        "a better mean": changed("metrics", 1, "observed", to=lambda mean: mean - 1),
        "a metric left out": changed("metrics", to=lambda all: all[:2]),
        "a metric renamed": changed("metrics", 2, "name", to="beyond-60"),
        "not the first bound": changed("bound", to=1),
    },
    "groups": {
        **{f"bound {place} better": flattered("groups", place) for place in (1, 7, 8)},
        "more groups": changed("groups", to=lambda n: n + 1),
        "more groups of a class": changed("metrics", 1, "groups", to=lambda n: n + 1),
        "groups not stated": changed("metrics", 0, "groups", to=None),
        "classes swapped": changed("metrics", to=lambda all: [all[0], all[2], all[1], *all[3:]]),
        "another column dropped": changed("reading", "drop", to=["ward"]),
        "not built in": changed("proof", "builtin", to=False),
    },
    "labels": {"bound better": flattered("labels", 0), "other checksums": changed("proof", "checksums", to=[])},
    "threshold": {
        "bound better": flattered("threshold", 1),
        "fewer mistakes": changed("mistakes", to=lambda k: k - 3),
        "more held": changed("examples", to=lambda m: m + 1),
        "fewer seen": changed("proof", "seen", to=lambda n: n - 1),
        "other weights": changed("proof", "weights", to="0" * 64),
        "the start of a decoded network": rewritten(lambda bits: bits[:3] + "0010"),
        "more positives": changed("metrics", 0, "examples", to=lambda m: m + 1),
        "the other class": changed("metrics", 0, "label", to=1),
        "another threshold": rewritten(lambda bits: bits[:9] + "10"[int(bits[9])] + bits[10:]),
    },
    "predictions": {
        "bound lower": changed("bound", to=lower),
        "unpaid choice": changed("terms", "tried", to=2),
        "other predictions": changed("proof", "model", "digest", to="0" * 64),
        "a reference": changed("terms", "reference", to="builtin"),
        "a message that goes on": both(ANY_BOUND, rewritten(lambda _: "11010000")),
    },
    "object": {
        **{f"bound {place} better": flattered("object", place) for place in range(3)},
        "other scores": changed("proof", "model", "sums", 0, to=lambda total: total + 0.001),
        "another reading": changed("proof", "model", "outputs", "classes", to=["1", "0"]),
        "another form": changed("proof", "model", "form", to="onnx"),
        "no count at the cap": changed("metrics", 1, "capped", to=None),
    },
    "extended": {"bound lower": changed("bound", to=lower)},
    "extended_regression": {
        **{f"bound {place} better": flattered("extended_regression", place) for place in range(2)},
        "another model": changed("proof", "other", "digest", to="0" * 64),
        "the other model not pinned": changed("proof", "other", to=None),
    },
}
for name, tamperings in OF_FORMAT_2.items():
    TAMPERINGS |= {f"{name}: {what}": (f"format2/{name}", tamper) for what, tamper in tamperings.items()}


@pytest.mark.parametrize(("name", "tamper"), TAMPERINGS.values(), ids=TAMPERINGS)
@pytest.mark.usefixtures("without_guards")
def test_both_reject(name, tamper, tmp_path):
    case, path = CASES[name], tmp_path / "tampered.json"
    path.write_text(tamper(case.path.read_text()))
    with pytest.raises(Rejected):
        naive(case, path.read_text())
    with pytest.raises((adlcert.ClaimRejected, adlcert.InputError)):
        adlcert.verify(path, **case.arguments())


def test_both_reject_an_estimator_with_more_examples(tmp_path):
    more = changed("metrics", to=[{"bound": 0.5, "examples": 10**10, "mistakes": 10**10}])
    test_both_reject("format2/erf", both(changed("bound", to=0.5), more), tmp_path)


def test_both_accept_a_weaker_claim(tmp_path):
    case, path = CASES["one_bit"], tmp_path / "weaker.json"
    path.write_text(changed("bound", to=0.5)(changed("mistakes", to=100)(case.path.read_text())))
    assert naive(case, path.read_text()).mistakes == adlcert.verify(path, **case.arguments()).recount.mistakes


def test_both_ignore_the_keys_that_only_explain(tmp_path):
    case, path = CASES["format2/reading"], tmp_path / "misleading.json"
    misleading = {"columns": list("abcdefgh"), "layout": {"input": [2, 4]}}
    tamper = both(changed("reading", to=lambda old: old | misleading), changed("versions", "torch", to="0.1"))
    path.write_text(tamper(case.path.read_text()))
    mistakes = verdict(case.name).recount.mistakes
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
