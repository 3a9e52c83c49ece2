"""The two references that need no file and no trust. Both read a module's shapes and layer types, never its values."""

import math

import torch
from torch import Tensor, nn

from adlcert.certificate.generator import Stream, bell, uniform
from adlcert.certificate.state import State, aliases, plain, tensors

NORMALISATIONS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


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


def unsaved(module: nn.Module) -> list[str]:
    """The tensors that a state dict leaves out: non-persistent buffers and tensor attributes."""
    saved = module.state_dict().keys()
    return [name for name, names in aliases(module).items() if saved.isdisjoint(names)]


def owner(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    """The layer that holds a tensor, and the tensor's name within it."""
    head, _, rest = name.partition(".")
    child = module._modules.get(head)
    return (module, name) if child is None else owner(child, rest)


def _is_gain(layer: nn.Module, attribute: str) -> bool:
    return isinstance(layer, NORMALISATIONS) and attribute in ("weight", "running_var")


def _fan_in(layer: nn.Module, tensor: Tensor) -> int:
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return layer.hidden_size
    weight = layer._parameters.get("weight")
    return math.prod((weight if tensor.ndim < 2 and weight is not None else tensor).shape[1:])
