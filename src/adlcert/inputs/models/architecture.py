"""Whatever names a model, turned into a private float32 module on the CPU."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import prune
from torch.optim.swa_utils import AveragedModel

from adlcert.certificate.captured import is_table, tables_of
from adlcert.certificate.origin import Origin, watch
from adlcert.certificate.state import State, plain, tensors, with_state
from adlcert.errors import InputError
from adlcert.inputs.code import named_object, random_states_kept, users_code
from adlcert.inputs.models.published import Published

COUNTERS = ("n_averaged", "total_ops", "total_params")  # the buffers that averaging and profilers add


@dataclass(frozen=True)
class Model:
    module: nn.Module  # ours alone, in eval mode; `read_task` gives its lazy layers their shapes
    built: bool  # False for the user's own instance, whose tensors may be trained
    classes: tuple[str, ...] | None = None  # the names that the model itself brings
    features: tuple[str, ...] | None = None  # likewise, for the columns of a table
    origin: Origin = field(default_factory=Origin)
    published: Published | None = None  # set for an `hf:` model, whose module holds the published weights
    fine_tuned: Any = None  # the transformers model that the user passed in place of `hf:NAME`


def read_architecture(model: Any, arguments: dict[str, Any] | str | None = None, format: int = 2) -> Model:
    """`model` is `file.py:name`, `package.module:name`, a builder, a module or a scikit-learn model."""
    keywords = read_keywords(arguments)
    label = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
    build, builder, from_file = None, None, isinstance(model, str)
    with random_states_kept(seed=0):  # seeded, so that two builds on one machine are alike
        if from_file:
            model = named_object(model)
        built = callable(model) and not isinstance(model, nn.Module)
        if built:
            handed_data = any(map(is_table, keywords.values())) or (not from_file and bool(tables_of(model)))
            with users_code(f"Building {label}"):
                model, build = watch(builder := partial(model, **keywords))
            build = None if handed_data else build
        elif keywords:
            raise InputError(f"{label} is already built, so it takes no arguments. Name its class or function.")
    if isinstance(model, nn.Module):
        module = private_copy(model)
        if not built and format > 1:  # an auditor's code builds the model without what tools have added to it
            module = _without_tools(module)
        if build:
            return Model(module, built, origin=Origin(build, deploy=partial(_deployed, build.builder)))
        deploy = partial(_deployed, lambda: private_copy(builder() if builder else module).train())
        return Model(module, built, origin=Origin(None, module, users_model=lambda: module, deploy=deploy))
    if any(kind.__module__.startswith("sklearn.") for kind in type(model).__mro__):
        from adlcert.inputs.models.scikit_learn import OwnPredict, convert

        converted, classes, features = convert(model)
        origin = Origin(picks_columns=features is not None, users_model=partial(OwnPredict, model))
        return Model(converted, False, classes, features, origin)
    raise InputError(
        f"{label} gives a {type(model).__name__}, not a model that can be trained or described. Name code that builds "
        "a torch.nn.Module. `holdout` certifies anything with `predict`."
    )


def _deployed(builder: Callable[[], nn.Module], like: nn.Module, seed: int) -> nn.Module:
    """What a user gets who builds the model, loads the state dict of `like` and calls `eval()`."""
    with random_states_kept(seed), users_code("Building the model and loading its weights"):
        model = builder()
        # A wrapper changes the tensors' names but not their order. Assigning writes to no tensor of the user's.
        saved = dict(zip(model.state_dict(), copy.deepcopy(like).cpu().state_dict().values(), strict=True))
        model.load_state_dict(saved, assign=True)
    return private_copy(model)


def private_copy(module: nn.Module) -> nn.Module:
    """A copy without DataParallel, DDP or torch.compile around any part of it."""
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise InputError("TorchScript's tensors cannot be replaced. Pass the original module, or use `holdout`.")
    copies: dict[int, Any] = {}
    attributes = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    for tensor in (*attributes, *tensors(module).values()):
        if is_lazy(tensor):
            kind: Any = type(tensor)
            copies[id(tensor)] = kind(tensor.requires_grad)
        elif not tensor.is_leaf:  # such as weight_norm's result, which deepcopy refuses
            copies[id(tensor)] = tensor.detach().clone()
    with users_code("Copying the model"):
        _unwrap(module, copies)
        copied = copy.deepcopy(module, copies)
    held = tensors(copied)
    if any(tensor.is_meta for tensor in held.values()):
        raise InputError("The model's tensors are on the meta device and hold no values. Build it on the CPU.")
    return copied.float().cpu().eval() if lazy_tensors(copied) else with_state(copied, held)


def _without_tools(module: nn.Module) -> nn.Module:
    """Changes `module`, which loses its averaging wrappers, its pruning masks and a profiler's counters."""
    if isinstance(module, AveragedModel):
        return _without_tools(module.module)
    for hook in list(module._forward_pre_hooks.values()):
        if isinstance(hook, prune.BasePruningMethod):
            prune.remove(module, hook._tensor_name)
    for name in COUNTERS:
        module._buffers.pop(name, None)
    module._modules |= {name: _without_tools(layer) for name, layer in module._modules.items() if layer is not None}
    return module


def own_state(module: nn.Module) -> State:
    return {name: plain(tensor) for name, tensor in tensors(module).items()}


def lazy_tensors(module: nn.Module) -> list[str]:
    """The tensors that have no shape yet."""
    return [name for name, tensor in tensors(module).items() if is_lazy(tensor)]


def _unwrap(module: nn.Module, copies: dict[int, Any]) -> None:
    """Tell deepcopy, innermost first, that the copy of a wrapper is the copy of what it wraps."""
    for child in module.children():
        _unwrap(child, copies)
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        copies[id(module)] = copy.deepcopy(module.module, copies)
    elif "_orig_mod" in module._modules:
        copies[id(module)] = copy.deepcopy(module._orig_mod, copies)
    elif hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable"):  # forward = torch.compile(forward)
        vars(copy.deepcopy(module, copies)).pop("forward", None)


def read_keywords(arguments: dict[str, Any] | str | None, what: str = "The model's arguments") -> dict[str, Any]:
    try:
        keywords = json.loads(arguments) if isinstance(arguments, str) else arguments or {}
    except json.JSONDecodeError as error:
        raise InputError(f'{what} are not JSON ({error}). Write them as {{"width": 64}}.') from None
    if not isinstance(keywords, dict):
        raise InputError(f'{what} must be a JSON object, such as {{"width": 64}}.')
    return keywords
