"""The weights that a message starts from. Zeros and the built-in ones need no file and no trust."""

import math

import torch
from torch import Tensor, nn

from adlcert.certificate.fields import Terms
from adlcert.certificate.generator import Stream, bell, uniform
from adlcert.certificate.origin import Origin
from adlcert.certificate.state import NORMALISATIONS, State, buffers, owner, plain, tensors, unsaved
from adlcert.errors import ClaimRejected, InputError, listed


def reference_for(terms: Terms, module: nn.Module, origin: Origin, given: State | None, format: int = 2) -> State:
    """`given` holds the tensors of a given reference. A buffer that it lacks is zero, or a constant of the code."""
    state = builtin_reference(module) if terms.reference == "builtin" else zero_reference(module) | (given or {})
    held = {name: tensor for name, tensor in buffers(module).items() if name not in (given or {})}
    choices = terms.constants
    if format == 1:  # it has one answer, for all the unsaved ones
        held = {name: held[name] for name in unsaved(module) if name in held}
        choices = dict.fromkeys(held if terms.unsaved else (), terms.unsaved == "built")
    if choices.keys() != held.keys():  # each choice is paid for by being listed
        raise ClaimRejected(["The architecture or the reference is not the certificate's: it has other buffers."])
    built = [name for name in held if choices[name]]
    if doubted := [name for name in built if not origin.built(held[name])]:
        raise InputError(
            f"The certificate takes {listed(doubted)} from the model's code, but this model was not built afresh, and "
            "may hold learned values there. Pass the class or function that builds it, or name it as `file.py:name`."
        )
    return state | {name: plain(held[name]) for name in built}


def zero_reference(module: nn.Module) -> State:
    """Zeros, with ones for the gains and variances of normalisation layers."""
    return {
        name: torch.full_like(plain(tensor), _is_gain(*owner(module, name))) for name, tensor in tensors(module).items()
    }


def builtin_reference(module: nn.Module) -> State:
    """The zero reference, with its other parameters drawn at PyTorch's usual scales."""
    state = zero_reference(module)
    for index, (name, tensor) in enumerate(tensors(module).items()):
        layer, _ = owner(module, name)
        if not isinstance(tensor, nn.Parameter) or not tensor.is_floating_point():
            continue
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            state[name] = torch.tensor(bell(Stream.BUILTIN, index, tensor.numel())).float().view(tensor.shape)
        elif not isinstance(layer, NORMALISATIONS):
            values = uniform(Stream.BUILTIN, index, tensor.numel()) / math.sqrt(max(1, _fan_in(layer, tensor)))
            state[name] = torch.tensor(values).float().view(tensor.shape)
    return state


def _is_gain(layer: nn.Module, attribute: str) -> bool:
    return isinstance(layer, NORMALISATIONS) and attribute in ("weight", "running_var")


def _fan_in(layer: nn.Module, tensor: Tensor) -> int:
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return layer.hidden_size
    weight = layer._parameters.get("weight")
    return math.prod((weight if tensor.ndim < 2 and weight is not None else tensor).shape[1:])
