"""Every tensor that a module holds, and a copy of the module that holds other ones."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from adlcert.errors import InputError

State = dict[str, Tensor]
NORMALISATIONS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


def aliases(module: nn.Module) -> dict[str, list[str]]:
    """For each distinct tensor, all the names that it goes by, under the first of them in sorted order."""
    return _aliases(_named_tensors(module))


def _aliases(named: Iterable[tuple[str, Tensor]]) -> dict[str, list[str]]:
    groups: dict[int, list[str]] = {}
    for name, tensor in sorted(named, key=lambda item: item[0]):
        groups.setdefault(id(tensor), []).append(name)
    return {names[0]: names for names in groups.values()}


def tensors(module: nn.Module) -> State:
    """Parameters, buffers (non-persistent ones too) and tensor attributes, sorted by name. Tied tensors are one."""
    named = dict(found := list(_named_tensors(module)))
    return {name: named[name] for name in _aliases(found)}


def unsaved(module: nn.Module) -> list[str]:
    """The tensors that a state dict leaves out: non-persistent buffers and tensor attributes."""
    saved = module.state_dict(keep_vars=True).keys()
    return [name for name, names in aliases(module).items() if saved.isdisjoint(names)]


def buffers(module: nn.Module) -> State:
    """The tensors that may be constants of the code: all but saved parameters and normalisation's statistics."""
    hidden = unsaved(module)
    return {
        name: tensor
        for name, tensor in tensors(module).items()
        if name in hidden
        or not (isinstance(tensor, nn.Parameter) or isinstance(owner(module, name)[0], NORMALISATIONS))
    }


def owner(module: nn.Module, name: str) -> tuple[nn.Module, str]:
    """The layer that holds a tensor, and the tensor's name within it."""
    head, _, rest = name.partition(".")
    child = module._modules.get(head)
    return (module, name) if child is None else owner(child, rest)


def plain(tensor: Tensor) -> Tensor:
    """A tensor as the format sees it: on the CPU, and float32 if it is floating."""
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype).contiguous()


def with_state(module: nn.Module, state: Mapping[str, Tensor], device: torch.device | str = "cpu") -> nn.Module:
    """A copy of `module` in eval mode in which every tensor comes from `state`, and none from `module`."""
    replaced: dict[int, Any] = {}
    for name, old in tensors(module).items():
        new = plain(state[name]).to(device, copy=True)
        replaced[id(old)] = nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
    for layer in module.modules():
        replaced |= {id(vars(layer)[name]): torch.zeros(0) for name in _recomputed(layer)}
    expected = set(replaced)
    copied = copy.deepcopy(module, replaced)
    if any(isinstance(value, Tensor) for key, value in replaced.items() if key not in expected):
        raise InputError(
            "The model keeps a tensor inside an object that is not a module, list, tuple or dict. It could hold "
            "something learned that the certificate would not pay for. Register it as a buffer."
        )
    return copied.eval()


def _named_tensors(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    registered = {**module._parameters, **module._buffers}
    yield from ((prefix + name, tensor) for name, tensor in registered.items() if tensor is not None)
    skipped = {"_parameters", "_buffers", "_flat_weights", *_recomputed(module)}
    for name, value in vars(module).items():
        if name not in skipped:
            yield from _nested_tensors(value, prefix + name)
    for name, child in module._modules.items():
        if child is not None:
            yield from _named_tensors(child, f"{prefix}{name}.")


def _nested_tensors(value: object, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested_tensors(item, f"{name}.{key}")


def _recomputed(module: nn.Module) -> list[str]:
    """Attributes that torch's weight_norm, spectral_norm and pruning hooks overwrite before every call."""
    hooks = [hook for hook in module._forward_pre_hooks.values() if type(hook).__module__.startswith("torch.nn.utils.")]
    return [vars(hook).get("name") or vars(hook)["_tensor_name"] for hook in hooks]
