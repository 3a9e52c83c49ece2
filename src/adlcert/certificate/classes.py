"""The names of the classes, and the price of their order."""

import math
import unicodedata

from adlcert.certificate.sample import Sample


def order_bits(sample: Sample) -> int:
    """Sorted order is free. Any other might have been chosen by looking at the examples, so it is spelled out."""
    keys = [label_key(name) for name in sample.classes]
    by_value = sorted(keys, key=float) if all(as_number(key) is not None for key in keys) else None
    numbered = keys == [str(number) for number in range(len(keys))]
    # The name of a class with no example could be made up to sort anywhere.
    if numbered or (keys in (sorted(keys), by_value) and len(sample.labels.unique()) == len(keys)):
        return 0
    return math.factorial(len(keys)).bit_length()


def label_key(name: str) -> str:
    """One spelling for 1, 1.0, +1 and True, and for accents that macOS stores apart from their letters."""
    number = as_number({"true": "1", "false": "0"}.get(name.lower(), name))
    if number is None:
        return unicodedata.normalize("NFC", name)
    return str(int(number) if number.is_integer() else number)


def as_number(text: str) -> float | None:
    try:
        return float(text) if "_" not in text and abs(float(text)) < 2**53 else None
    except ValueError:
        return None
