"""The choices in reading the data that could be tuned on it: the order of the classes, and the dropped columns."""

import unicodedata
from collections.abc import Collection
from itertools import pairwise

from adlcert.certificate.bits import Bits, Reader, fixed, natural
from adlcert.certificate.fields import MOST_BITS
from adlcert.certificate.sample import Sample


def write_choices(sample: Sample, order_is_given: bool) -> Bits:
    """Nothing, if there are none."""
    order = 0 if order_is_given or sample.task != "classification" else _order(sample)
    if not (order or sample.dropped):
        return ""
    gaps = [natural(position - before - 1, 2) for before, position in pairwise([-1, *sample.dropped])]
    return natural(order.bit_length()) + fixed(order, order.bit_length()) + natural(len(gaps)) + "".join(gaps)


def read_choices(reader: Reader) -> Bits:
    """As they were written. A verifier compares them with its own."""
    before = reader.rest()
    reader.fixed(reader.natural(MOST_BITS))
    for _ in range(reader.natural(MOST_BITS)):
        reader.natural(MOST_BITS, 2)
    return before[: len(before) - len(reader.rest())]


def _order(sample: Sample) -> int:
    """0 if each label is its own class number, or failing that if they are sorted. Otherwise it numbers the order."""
    keys = {label_key(sample.classes[output]): output for output in sample.labels.unique().tolist()}
    labels = sorted_keys(keys)
    outputs, numbers = [keys[label] for label in labels], list(map(str, range(len(sample.classes))))
    if outputs == (list(map(int, labels)) if "0" in keys and keys.keys() <= set(numbers) else list(range(len(keys)))):
        return 0
    rank, free = 0, list(range(len(numbers)))
    for output in outputs:
        rank = rank * len(free) + free.index(output)
        free.remove(output)
    return rank + 1


def sorted_keys(keys: Collection[str]) -> list[str]:
    """By value if all are numbers, and otherwise as text."""
    return sorted(keys, key=float) if all(as_number(key) is not None for key in keys) else sorted(keys)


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
