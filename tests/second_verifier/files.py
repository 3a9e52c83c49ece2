"""docs/format.md, "The file" and "Format 1"."""

import json
import math
import re
from fractions import Fraction

from tests.second_verifier.messages import Rejected, require

REQUIRED = "format covers bound delta examples bits message terms assumptions fingerprints"
COUNTS = "mistakes", "groups", "capped"
LIBRARIES = "adlcert torch numpy pillow torchvision timm transformers peft"
TERMS = {"tried": 1, "extra_bits": 0, "reference": "zeros", "pretrained": False, "repeats": False}
LATER_TERMS = {"instance_bits": 0, "constants": {}}
READING = {
    "label": lambda value: type(value) is str,
    "group": lambda value: type(value) is str and not value.endswith(".npy"),
    "classes": lambda value: list_of(value, str),
    "day_first": lambda value: type(value) is bool,
    "drop": lambda value: list_of(value, str),
    "types": lambda value: type(value) is dict and set(value.values()) <= {"uint8", "float32", "int64", "bool"},
    "model_arguments": lambda value: type(value) is str and len(value) <= 1000,
    "preprocess": lambda value: type(value) is bool,
    "columns": lambda value: list_of(value, str),
    "layout": lambda value: type(value) is dict and all(list_of(shape, int) for shape in value.values()),
    "outputs": lambda value: value in ("scores", "probabilities"),
}


def read(text):
    """The file's object with all the keys of format 2, and its message as a string of 0 and 1."""
    require(len(text.encode()) <= 2 * 2**20, "too large")
    try:
        # NaN and Infinity stay floats, which no key accepts.
        file = json.loads(text, object_pairs_hook=unique_keys, parse_float=lambda x: Fraction(repr(float(x))))
    except ValueError as error:
        raise Rejected("not JSON, or not finite") from error
    require(type(file) is dict and whole(file.get("format"), 1, 2), "format")
    if file["format"] == 1:
        file = from_format_1(file)
    else:
        file = without_nulls(file, "mistakes groups metrics")
        require_keys(file, REQUIRED + " proof", "mistakes groups metrics reading versions")
        require_keys(file["terms"], "", " ".join(TERMS | LATER_TERMS))
    file = {"reading": {}, "versions": {}} | file
    file |= {"terms": checked_terms(file["terms"]), "proof": checked_proof(file["proof"])}

    require(type(file["delta"]) is Fraction and 0 < file["delta"] < 1, "delta")
    whole_sample = checked_statement({key: file[key] for key in file.keys() & {"bound", "examples", *COUNTS}})
    require(file["examples"] >= 1 and file.get("groups", 1) >= 1, "nothing was counted")
    if "metrics" in file:
        require(type(file["metrics"]) is list and 1 <= len(file["metrics"]) <= 4096, "metrics")
        file["metrics"] = list(map(checked_statement, file["metrics"]))
        require(file["bound"] == file["metrics"][0]["bound"], "not the first statement's bound")
    else:
        require(file["bound"] <= 1 and "mistakes" in file and "groups" not in file, "not the ungrouped error")
        file["metrics"] = [whole_sample]
    require(list_of(file["assumptions"], str) and len(file["assumptions"]) <= 100, "assumptions")
    require_keys(file["versions"], "", LIBRARIES)
    require(all(matches(version, r"[\w.+]{1,40}") for version in file["versions"].values()), "versions")
    require_keys(file["reading"], "", " ".join(READING))
    file["reading"] = without_nulls(file["reading"], " ".join(READING))
    require(all(READING[key](value) for key, value in file["reading"].items()), "reading")

    digits, length = file["message"], file["bits"]
    require(whole(length, 0, 2**22), "bits")
    require(matches(digits, "[0-9a-f]*"), "not lower-case hex")
    require(len(digits) == 2 * math.ceil(length / 8), "the message has another length")
    padded = "".join(f"{int(digit, 16):04b}" for digit in digits)
    require("1" not in padded[length:], "the padding is not zero")
    return file, padded[:length]


def from_format_1(file):
    file = without_nulls(file, "unlabeled estimator")
    require_keys(file, REQUIRED + " mistakes", "unlabeled" if "unlabeled" in file else "estimator")
    require_keys(file["terms"], "", " ".join([*TERMS, "unsaved"]))
    file["terms"] = without_nulls(file["terms"], "unsaved")
    if "unlabeled" in file:
        require_keys(file["unlabeled"], "examples disagreements")
        return file | {"proof": file["unlabeled"] | {"kind": "disagreement", "inner": {"kind": "decoded"}}}
    if "estimator" in file:
        require_keys(file["estimator"], "nats loss draws")
        return file | {"proof": file["estimator"] | {"kind": "estimator"}}
    return file | {"proof": {"kind": "decoded"}}


def checked_statement(stated):
    require_keys(stated, "bound examples", "name label observed mistakes groups cap capped")
    stated = {"name": "error"} | without_nulls(stated, "label observed mistakes groups cap capped")
    require(all(amount(stated.get(key, 0)) for key in ("bound", "observed", "cap")), "not an amount")
    require(type(stated["name"]) is str and whole(stated["examples"], 0) and whole(stated.get("label", 0), 0), "types")
    require(all(whole(stated.get(key, 0), 0, stated["examples"]) for key in COUNTS), "counts")
    return stated


def checked_terms(terms):
    terms = TERMS | LATER_TERMS | terms
    require(whole(terms["tried"], 1), "tried")
    require(all(whole(terms[f"{kind}_bits"], 0, 2**22) for kind in ("extra", "instance")), "paid bits")
    require(terms["reference"] in ("zeros", "builtin", "given"), "reference")
    require(type(terms["constants"]) is dict, "constants")
    require(list_of([terms["pretrained"], terms["repeats"], *terms["constants"].values()], bool), "not a boolean")
    require(terms.get("unsaved", "zeros") in ("zeros", "built"), "unsaved")
    return terms


def checked_proof(proof):
    match proof:
        case {"kind": "decoded"}:
            require_keys(proof, "kind")
        case {"kind": "disagreement"}:
            require_keys(proof, "kind inner", "other examples disagreements")
            proof = {"examples": 1, "disagreements": 0} | without_nulls(proof, "other")
            proof["inner"] = checked_proof(proof["inner"])
            require(proof["inner"]["kind"] != "disagreement", "inner")
            require(is_pin(proof["other"]) if "other" in proof else proof["inner"]["kind"] == "decoded", "other")
            require(whole(proof["examples"], 1) and whole(proof["disagreements"], 0, proof["examples"]), "unlabeled")
        case {"kind": "holdout"}:
            require_keys(proof, "kind model")
            require(is_pin(proof["model"]), "model")
        case {"kind": "estimator"}:
            require_keys(proof, "kind nats loss draws")
            require(amount(proof["nats"]) and amount(proof["loss"]) and proof["loss"] <= 1, "estimator")
            require(whole(proof["draws"], 1, 4096), "draws")
        case {"kind": "replay"}:
            require_keys(proof, "kind weights checksums", "builtin seen also_seen")
            proof, checksums = {"builtin": False, "seen": 0, "also_seen": 0} | proof, proof["checksums"]
            require(type(proof["builtin"]) is bool, "builtin")
            require(whole(proof["seen"], 0) and whole(proof["also_seen"], 0), "seen")
            require(type(checksums) is list and len(checksums) <= 8, "checksums")
            require(all(matches(checksum, "[0-9a-f]{8}") for checksum in checksums), "checksums")
        case _:
            raise Rejected("no such proof")
    return proof


def is_pin(pin):
    require_keys(pin, "form digest sums", "loaded outputs")
    require_keys(pin.get("outputs", {}), "", "answers scores classes renamed preprocess arguments")
    numbers = type(pin["sums"]) is list and all(type(total) in (int, Fraction) for total in pin["sums"])
    return numbers and type(pin.get("loaded", False)) is bool


def unique_keys(pairs):
    require(len(dict(pairs)) == len(pairs), "a repeated key")
    return dict(pairs)


def without_nulls(fields, optional):
    return {key: value for key, value in fields.items() if value is not None or key not in optional.split()}


def require_keys(value, required, optional=""):
    keys = set(value) - set(optional.split()) if type(value) is dict else None
    require(keys == set(required.split()), "missing or unknown keys")


def whole(value, least, most=10**10):
    return type(value) is int and least <= value <= most


def amount(value):
    return type(value) in (int, Fraction) and value >= 0


def list_of(value, kind):
    return type(value) is list and all(type(item) is kind for item in value)


def matches(value, pattern):
    return type(value) is str and re.fullmatch(pattern, value)
