"""Who is held out: a shuffle that the examples themselves decide, whatever their order in the file."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from hashlib import sha256

import torch
from torch import Tensor


def split(digests: Sequence[bytes], held_share: Fraction) -> tuple[Tensor, Tensor]:
    """The positions of the seen and the held examples, each in the order of their keys."""
    whole = sha256(b"".join(sorted(digests))).digest()
    copies: Counter[bytes] = Counter()
    keys = []
    for digest in digests:
        keys.append(sha256(whole + digest + copies[digest].to_bytes(8)).digest())
        copies[digest] += 1
    order = torch.tensor(sorted(range(len(keys)), key=keys.__getitem__), dtype=torch.int64)
    held = max(1, math.floor(held_share * len(keys)))
    return order[held:], order[:held]
