"""Bracketed strings (Definition 4.1) and a prefix-free serialisation that proves Lemma 4.2."""

import numpy as np

from adlcert.errors import InputError
from adlcert.theory.codes import Message, MessageReader

# A bit, or a tuple of two or more bracketed strings. () is the empty string, and is never a child.
Bracketed = int | tuple["Bracketed", ...]


def concatenate(*parts: Bracketed) -> Bracketed:
    """Empty parts are dropped, and a single part stays unwrapped."""
    kept = tuple(part for part in parts if part != ())
    return kept[0] if len(kept) == 1 else kept


def serialise(string: Bracketed) -> Message:
    """In preorder: a leaf writes 0 and its bit, a node with k children k − 1 ones and a 0.

    With ℓ leaves there are at most 2ℓ − 2 edges, so this takes at most 4ℓ − 2 bits. The message's length is ℓ.
    """
    bits = bytearray()
    leaves, pending = 0, [string]
    while pending:
        node = pending.pop()
        if isinstance(node, tuple) and len(node) >= 2:
            bits += b"\1" * (len(node) - 1) + b"\0"
            if plain := _plain(node):
                bits += bytes(2 * len(plain))
                bits[1 - 2 * len(plain) :: 2] = plain
                leaves += len(plain)
            else:
                pending += reversed(node)
        elif not isinstance(node, tuple) and node in (0, 1):
            bits += b"\0\1" if node else b"\0\0"
            leaves += 1
        else:
            raise InputError(f"{node!r} is neither a bit nor a tuple of at least two bracketed strings.")
    return Message(np.frombuffer(bits, dtype=np.uint8), leaves)


def _plain(node: tuple) -> bytes | None:
    """The node's bits, if it has no inner brackets. Most leaves are in such nodes, which go at once."""
    try:
        bits = bytes(node)
    except (TypeError, ValueError):
        return None
    return None if bits.translate(None, b"\0\1") else bits


def parse(reader: MessageReader) -> Bracketed:
    """The next serialised string. The reader stops at its last bit."""
    unfinished: list[tuple[int, list[Bracketed]]] = []
    while True:
        node: Bracketed
        if not (ones := reader.unary()):
            node = int(reader.take(1)[0])
        elif plain := reader.leaves(ones + 1):
            node = tuple(plain)
        else:
            unfinished.append((ones + 1, []))
            continue
        while unfinished and len(unfinished[-1][1]) + 1 == unfinished[-1][0]:
            node = (*unfinished.pop()[1], node)
        if not unfinished:
            return node
        unfinished[-1][1].append(node)
