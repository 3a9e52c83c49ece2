"""The tables that a constructor computes, such as sines of positions, with the same bits on every processor."""

import torch
from torch import nn

from adlcert.certificate.evidence import Evidence
from adlcert.certificate.origin import is_estimate
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.state import State, buffers, plain
from adlcert.errors import InputError

NEAR = 2.0**-7  # float32 errs by less than this in the sine of a position in the thousands


def with_exact_constants(evidence: Evidence) -> tuple[State, State]:
    """The reference with its real constants computed in float64, and those constants as the user's code has them."""
    if any(map(is_estimate, evidence.terms.constants)):
        raise InputError(
            "`train` cannot train a layer under `spectral_norm`, whose estimates are updated outside the optimiser. "
            "Remove it, or use `weight_norm` in its place."
        )
    built = {name: evidence.reference[name] for name, is_built in evidence.terms.constants.items() if is_built}
    usual = {name: t for name, t in built.items() if t.is_floating_point() and not t.equal(t.round())}
    rebuilt: list[torch.Tensor] = []
    for build in evidence.origin.builds if usual else ():
        with in_float64():
            model: nn.Module = build.builder()
        rebuilt += map(plain, buffers(model).values())
    exact = {}
    for name, tensor in usual.items():
        near = [other for other in rebuilt if other.shape == tensor.shape and other.dtype == tensor.dtype]
        near = [other for other in near if other.allclose(tensor, NEAR, NEAR)]
        if not near:
            raise InputError(
                f"The model's constructor draws {name} at random, which another machine would not repeat. Make it a "
                "parameter with `requires_grad=False`, which adlcert draws from the format's generator."
            )
        exact[name] = min(near, key=lambda other: float((other - tensor).nan_to_num().abs().sum()))
    return evidence.reference | exact, usual
