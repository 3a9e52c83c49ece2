"""Has the reference seen the sample? A program can catch only the ordinary slips."""

from collections.abc import Iterator

import torch
from scipy.special import bdtr
from torch import Tensor

from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.network import Network
from adlcert.certificate.reference import owner
from adlcert.certificate.sample import Sample
from adlcert.certificate.state import State

UNTRAINED_DRAWS = 20
REMEDY = (
    "The reference must not depend on this data. Give the weights from before training, or none. "
    "If it was trained on other data, say so with --pretrained."
)


def trained_reference(architecture: Network, reference: State, sample: Sample) -> Iterator[str]:
    for name, tensor in reference.items():
        if owner(architecture.module, name)[1] in ("running_mean", "num_batches_tracked") and tensor.any():
            yield f"The reference has seen data: its {name} is not zero. {REMEDY}"
            return
    few = sample.few(1024)
    error, guess = plain_error(architecture.with_weights(reference), few), few.guessing_error
    if bdtr(round(error * len(few)), len(few), guess) > 1e-3:
        return
    # An untrained network can beat guessing by luck, so a modest lead counts only if no shuffled copy matches it.
    generator = torch.Generator().manual_seed(0)
    shuffled = ({name: _shuffled(t, generator) for name, t in reference.items()} for _ in range(UNTRAINED_DRAWS))
    if error < guess / 2 or (
        error < 0.85 * guess and all(plain_error(architecture.with_weights(state), few) > error for state in shuffled)
    ):
        yield f"The reference already fits the sample: its error is {error:.1%}, and guessing's {guess:.1%}. {REMEDY}"


def _shuffled(tensor: Tensor, generator: torch.Generator) -> Tensor:
    if not tensor.is_floating_point():
        return tensor
    return tensor.flatten()[torch.randperm(tensor.numel(), generator=generator)].view(tensor.shape)
