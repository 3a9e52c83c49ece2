"""docs/format.md, "The file" and "Format 1"."""

import json
import math
import re
from fractions import Fraction

from tests.second_verifier.messages import Rejected, require

REQUIRED = "format covers bound delta examples mistakes bits message terms assumptions fingerprints"
LIBRARIES = "adlcert torch numpy pillow torchvision timm transformers peft"
TERMS = {"tried": 1, "extra_bits": 0, "reference": "zeros", "pretrained": False, "repeats": False}
LATER_TERMS = {"instance_bits": 0, "constants": {}}
READING = {
    "label": lambda value: type(value) is str,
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
        require_keys(file, REQUIRED + " proof", "further reading versions")
        require_keys(file["terms"], "", " ".join(TERMS | LATER_TERMS))
    file = {"further": [], "reading": {}, "versions": {}} | file
    file |= {"terms": checked_terms(file["terms"]), "proof": checked_proof(file["proof"])}

    require(type(file["delta"]) is Fraction and 0 < file["delta"] < 1, "delta")
    require(type(file["further"]) is list, "further")
    for stated in file["further"]:
        require_keys(stated, "bound examples mistakes")
    for stated in [file, *file["further"]]:
        require(type(stated["bound"]) in (int, Fraction) and 0 <= stated["bound"] <= 1, "bound")
        require(whole(stated["examples"], 1) and whole(stated["mistakes"], 0, stated["examples"]), "counts")
    require(list_of(file["assumptions"], str) and len(file["assumptions"]) <= 100, "assumptions")
    require_keys(file["versions"], "", LIBRARIES)
    require(all(matches(version, r"[\w.+]{1,40}") for version in file["versions"].values()), "versions")
    require_keys(file["reading"], "", " ".join(READING))
    file["reading"] = without_nulls(file["reading"])
    require(all(READING[key](value) for key, value in file["reading"].items()), "reading")

    digits, length = file["message"], file["bits"]
    require(whole(length, 1, 2**22), "bits")
    require(matches(digits, "[0-9a-f]*"), "not lower-case hex")
    require(len(digits) == 2 * math.ceil(length / 8), "the message has another length")
    padded = "".join(f"{int(digit, 16):04b}" for digit in digits)
    require("1" not in padded[length:], "the padding is not zero")
    return file, padded[:length]


def from_format_1(file):
    require_keys(file, REQUIRED, "unlabeled")
    require_keys(file["terms"], "", " ".join([*TERMS, "unsaved"]))
    if file["terms"].get("unsaved") is None:
        file["terms"].pop("unsaved", None)
    if file.get("unlabeled") is None:
        return file | {"proof": {"kind": "decoded"}}
    require_keys(file["unlabeled"], "examples disagreements")
    return file | {"proof": file["unlabeled"] | {"kind": "disagreement"}}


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
            require_keys(proof, "kind", "inner examples disagreements")
            proof = {"inner": {"kind": "decoded"}, "examples": 1, "disagreements": 0} | proof
            require(proof["inner"] == {"kind": "decoded"}, "inner")
            require(whole(proof["examples"], 1) and whole(proof["disagreements"], 0, proof["examples"]), "unlabeled")
        case {"kind": "replay"}:
            require_keys(proof, "kind weights checksums", "builtin seen also_seen")
            require(proof.get("builtin", False) is False, "this verifier has no built-in networks")
            proof, checksums = {"seen": 0, "also_seen": 0} | proof, proof["checksums"]
            require(whole(proof["seen"], 0) and whole(proof["also_seen"], 0), "seen")
            require(type(checksums) is list and len(checksums) <= 8, "checksums")
            require(all(matches(checksum, "[0-9a-f]{8}") for checksum in checksums), "checksums")
        case _:
            raise Rejected("no proof that this verifier knows")
    return proof


def unique_keys(pairs):
    require(len(dict(pairs)) == len(pairs), "a repeated key")
    return dict(pairs)


def without_nulls(fields):
    return {key: value for key, value in fields.items() if value is not None}


def require_keys(value, required, optional=""):
    keys = set(value) - set(optional.split()) if type(value) is dict else None
    require(keys == set(required.split()), "missing or unknown keys")


def whole(value, least, most=10**10):
    return type(value) is int and least <= value <= most


def list_of(value, kind):
    return type(value) is list and all(type(item) is kind for item in value)


def matches(value, pattern):
    return type(value) is str and re.fullmatch(pattern, value)
