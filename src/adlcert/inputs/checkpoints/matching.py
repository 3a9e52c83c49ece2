"""Saved tensors, matched by name to those of an architecture."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from adlcert.certificate.state import State, aliases, plain, tensors, with_state
from adlcert.errors import InputError, listed
from adlcert.inputs.checkpoints.weight_files import find_state, read_weight_file
from adlcert.inputs.models.architecture import COUNTERS, lazy_tensors, read_architecture

_WRAPPERS = ("module", "_module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
# What pruning and weight_norm save in place of a tensor.
_PAIRS = (("_orig", "_mask"), ("_v", "_g"), (".original1", ".original0"))
# What a training wrapper, such as a LightningModule, keeps beside the model.
_TRAINING_ONLY = re.compile(r"[^.]*(loss|criterion|metric|acc)[^.]*\.")


def read_checkpoint(source: Any, module: nn.Module) -> State:
    """The tensors of a file, a mapping or a model, under the names that `tensors(module)` gives them.

    Tensors that a state dict does not save are in the result only if the source has them.
    A lazy tensor of `module` accepts any shape.
    """
    label, found, optional = _read_source(source)
    try:
        return _fitted(found, module, label, optional)
    except InputError:
        with suppress(RuntimeError, ValueError):
            return _fitted(_as_loaded(dict(found), module, label), module, label, optional)
        raise


def _as_loaded(found: State, module: nn.Module, label: str) -> State:
    """What a copy of the module holds after its own `load_state_dict`, which knows the older forms of its layers."""
    blank = {name: torch.full_like(t, torch.nan if t.is_floating_point() else 0) for name, t in tensors(module).items()}
    copied = with_state(module, blank)  # so that no trained value of the module's can pass for the file's
    saved = copied.state_dict()
    for (first, second), key in product(_PAIRS, list(found)):
        name = (stem := key.removesuffix(first)).replace("parametrizations.", "")
        if stem != key and stem + second in found and any(f".{bare_name(name)}".endswith(f".{own}") for own in saved):
            tensor, factor = found.pop(key).float(), found.pop(stem + second)
            axes = [axis for axis, size in enumerate(factor.shape) if size == 1] or None
            found[name] = tensor * (factor if second == "_mask" else factor / tensor.norm(2, axes, keepdim=True))
    matched, extra = _match(found, set(saved), label)
    prefix = _prefix(_by_bare_name(found), _by_bare_name(saved), label)
    given = {bare_name(key).removeprefix(prefix): found[key] for key in extra}
    copied.load_state_dict(given | {name: found[key] for name, key in matched.items()})
    # Loading lets the last of two tied tensors win, so the file's own are checked again.
    kept = {name: found[key] for name, key in matched.items() if found[key].shape == saved[name].shape}
    loaded = {n: t for n, t in tensors(copied).items() if t.is_floating_point() or n.endswith("num_batches_tracked")}
    return {name: tensor for name, tensor in (loaded | kept).items() if name in saved}


def _fitted(found: State, module: nn.Module, label: str, optional: set[str]) -> State:
    held, groups = tensors(module), aliases(module)
    saved = module.state_dict(keep_vars=True)
    needed = {id(tensor) for tensor in (*saved.values(), *module.parameters())}
    matched, extra = _match(found, {alias for names in groups.values() for alias in names}, label)
    missing = [name for name, names in groups.items() if id(held[name]) in needed and not matched.keys() & set(names)]
    faults = {"missing": missing, "not in the model": list(extra - optional)}
    state = {}
    for name, names in groups.items():
        if twins := [plain(found[matched[alias]].to_dense()) for alias in names if alias in matched]:
            if fault := _fault(twins, held[name]):
                faults.setdefault(fault[0], []).append(name + fault[1])
            state[name] = twins[0].to(torch.float32 if held[name].is_floating_point() else held[name].dtype, copy=True)
    advice = "Check that the model and its arguments are the ones it was saved from."
    refuse_faults(f"{label} does not fit the model. {advice}", faults)
    return state


def refuse_faults(heading: str, faults: Mapping[str, Collection[str]]) -> None:
    """`faults` holds the names of the tensors that have each fault."""
    if report := [f"\n  {fault}: {listed(sorted(names))}" for fault, names in faults.items() if names]:
        raise InputError(heading + "".join(report))


def materialise(module: nn.Module, source: Any) -> None:
    """Give the lazy tensors of `module` the shapes that they have in a checkpoint, and the value zero."""
    if lazy := lazy_tensors(module):
        state = read_checkpoint(source, module)
        held: dict[str, Any] = tensors(module)
        for name in lazy:
            held[name].materialize(state[name].shape)
            held[name].detach().zero_()


def _read_source(source: Any) -> tuple[str, dict[str, Tensor], set[str]]:
    """A name for the source, its tensors, and those of them that the architecture need not have."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), read_weight_file(source), set()
    if isinstance(source, Mapping):
        found = find_state(source, "The checkpoint")
        optional = set()
    else:
        model = read_architecture(source, format=1).module  # as it is, with any masks and counters
        held = tensors(model)
        found = {alias: held[name] for name, names in aliases(model).items() for alias in names}
        optional = found.keys() - model.state_dict(keep_vars=True).keys()
    if lazy := [name for name, tensor in found.items() if is_lazy(tensor)]:
        raise InputError(f"The lazy tensors {listed(lazy)} have no values yet. Run one batch through the model first.")
    return "The checkpoint", found, optional


def _fault(twins: list[Tensor], wanted: Tensor) -> tuple[str, str] | None:
    tensor = twins[0]
    if not is_lazy(wanted) and tensor.shape != wanted.shape:
        return "of another shape", f" {tuple(tensor.shape)} instead of {tuple(wanted.shape)}"
    # A buffer may hold infinities on purpose, as an attention mask does.
    if tensor.isnan().any() or (isinstance(wanted, nn.Parameter) and tensor.isinf().any()):
        return "NaN or infinite", ""
    if not all(torch.equal(tensor, twin) for twin in twins[1:]):
        return "tied in the model but different in the checkpoint", ""
    return None


def _match(keys: Collection[str], names: set[str], label: str) -> tuple[dict[str, str], set[str]]:
    """The saved key for each of the model's names that has one, and the keys left over."""
    wanted, saved = _by_bare_name(names), _by_bare_name(keys)
    prefix = _prefix(saved, wanted, label)
    matched: dict[str, str] = {}
    for bare, group in wanted.items():
        candidates = saved.get(prefix + bare, [])
        if len(candidates) == len(group):  # a group has several only where a layer is really called `module`
            matched |= zip(group, candidates, strict=True)
        else:
            matched |= {name: name for name in group if name in candidates}
    extra = {key for key in set(keys) - set(matched.values()) if key.split(".")[-1] not in COUNTERS}
    if prefix:
        extra = {key for key in extra if bare_name(key).startswith(prefix) or not _TRAINING_ONLY.match(bare_name(key))}
    return matched, extra


def _prefix(saved: Collection[str], wanted: Collection[str], label: str) -> str:
    """The prefix, such as Lightning's `model.`, under which most of the model's names are found."""
    votes: dict[str, int] = defaultdict(int, {"": 0})
    for key in saved:
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key))):
            if key[start:] in wanted:
                votes[key[:start]] += 1
    most = max(votes.values())
    best = sorted(prefix for prefix, count in votes.items() if count == most)
    if best[0] and len(best) > 1 and most == len(wanted):
        raise InputError(f"{label} holds the model more than once, under {listed(best)} Save the one to certify alone.")
    return best[0]


def _by_bare_name(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in sorted(names, key=lambda name: (name.count("."), name)):
        groups[bare_name(name)].append(name)
    return dict(groups)


def bare_name(name: str) -> str:
    """Without what DataParallel, torch.compile and their like put into it."""
    *path, last = name.split(".")
    return ".".join([*(part for part in path if part not in _WRAPPERS), last])
