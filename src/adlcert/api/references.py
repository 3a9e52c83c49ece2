"""`snapshot` and `initialise`: two ways to have a reference, both used before training."""

from typing import TypeVar

import torch
from torch import nn

from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.state import State, aliases
from adlcert.inputs.model import read_network
from adlcert.inputs.models.architecture import own_state, read_architecture

M = TypeVar("M", bound=nn.Module)


def snapshot(model: nn.Module) -> State:
    """A copy of every tensor of the model, to pass as `reference`. `torch.save` and safetensors can store it."""
    return own_state(read_network(read_architecture(model)).module)


def initialise(model: M) -> M:
    """Fill the model, in place, with the weights that `reference="builtin"` rebuilds, and return it."""
    bare = read_network(read_architecture(model)).module
    state = builtin_reference(bare)
    # Wrappers such as DataParallel change the names of the tensors, but not their order of registration.
    targets = dict(zip(bare.state_dict(), model.state_dict(keep_vars=True).values(), strict=True))
    with torch.no_grad():
        for name, names in aliases(bare).items():
            for saved in targets.keys() & names:
                targets[saved].copy_(state[name])
    return model
