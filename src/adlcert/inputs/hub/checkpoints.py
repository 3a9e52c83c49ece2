"""A user's fine-tuned weights for a published model. Only tensors are read: never a configuration or a tokenizer."""

import copy
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from adlcert.certificate.state import State
from adlcert.errors import InputError, listed
from adlcert.inputs.checkpoints.matching import bare_name, read_checkpoint, refuse_faults
from adlcert.inputs.checkpoints.weight_files import find_state, read_weight_file
from adlcert.inputs.data.examples import DataRequest, Examples
from adlcert.inputs.hub.classifiers import HubClassifier, ImageClassifier
from adlcert.inputs.hub.loading import LOADING, calling
from adlcert.inputs.hub.settings import PREFIX
from adlcert.inputs.models.architecture import read_architecture


class HubModel:
    """A hub classifier, as the `Published` that the rest of adlcert sees."""

    def __init__(self, module: HubClassifier) -> None:
        self._module, publication = module, module.publication
        self.name, self.description = publication.name, publication.description
        self.arguments, self.outputs_stated = publication.arguments, publication.outputs_stated
        self.takes_preprocess = isinstance(module, ImageClassifier)

    def read_data(self, data: Any, request: DataRequest) -> Examples:
        return self._module.preparation.read(data, request)

    def read_checkpoint(self, source: Any) -> State:
        return read_fine_tuned(source, self._module)


def loaded_classifier(model: Any) -> Any:
    """The transformers classifier that `model` is or wraps, if that was loaded by name. Otherwise None."""
    if not isinstance(model, nn.Module):
        return None
    if list(model._modules) in (["module"], ["_orig_mod"]) and type(model).__module__.startswith("torch."):
        return loaded_classifier(next(model.children()))
    inner: Any = model.get_base_model() if _is_adapted(model) else model  # type: ignore[operator]
    kind = type(inner)
    is_classifier = kind.__name__.endswith(("ForSequenceClassification", "ForImageClassification"))
    return inner if is_classifier and kind.__module__.startswith("transformers.") and inner.name_or_path else None


def read_fine_tuned(source: Any, module: HubClassifier) -> State:
    """`source` is a `save_pretrained` folder, an adapter's folder, a model, or any other form of checkpoint."""
    label = os.fspath(source) if isinstance(source, str | os.PathLike) else "the checkpoint"
    saved = _saved_tensors(source, module, label)
    if "head.weight" in saved and any(key.startswith("trunk.") for key in saved):  # as `export` wrote it
        return read_checkpoint(saved, module)
    with calling("transformers", f"read {label}"):
        # transformers renames tensors as it saves and loads them, so let it do the matching.
        network, report = type(module.trunk).from_pretrained(
            None,
            config=copy.deepcopy(module.trunk.config),
            state_dict=_unwrapped(saved, module.trunk.base_model_prefix),
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **LOADING,
        )
    faults = {
        "missing": report["missing_keys"],
        "not in the model": report["unexpected_keys"],
        "of another shape": [
            f"{key} {(*has,)} instead of {(*wants,)}" for key, has, wants in report["mismatched_keys"]
        ],
    }
    advice = "Check the name, and num_labels in --model-arguments."
    refuse_faults(f"{label} does not fit {module.publication.description}. {advice}", faults)
    state = {f"trunk.{key}": tensor for key, tensor in network.state_dict().items()}
    head = f"trunk.{module.publication.head_path}."
    state = {key.replace(head, "head.") if key.startswith(head) else key: tensor for key, tensor in state.items()}
    probe = {key: torch.zeros_like(tensor) for key, tensor in module.state_dict().items() if key.startswith("probe.")}
    return read_checkpoint(state | probe, module)


def _saved_tensors(source: Any, module: HubClassifier, label: str) -> State:
    if isinstance(source, Mapping):
        return find_state(source, label)
    if not isinstance(source, str | os.PathLike):
        model = read_architecture(source).module
        with calling("transformers", "merge the adapter"):
            return _merged(model) if _is_adapted(model) else model.state_dict()
    path = Path(source).expanduser()
    folder = path if path.is_dir() else path.parent
    if folder.resolve() == Path(module.publication.name).resolve():
        raise InputError(
            f"{label} is also the published model, which must never have seen the sample. "
            f"Name the model that you started from as {PREFIX}NAME."
        )
    if (folder / "adapter_config.json").is_file() and (path.is_dir() or path.name.startswith("adapter_")):
        return _with_adapter(folder, module)
    return read_weight_file(path)


def _unwrapped(saved: State, body: str) -> State:
    """Without the names that DataParallel, torch.compile or a LightningModule put around the model's own."""
    saved = {bare_name(key): tensor for key, tensor in saved.items()}
    prefix = min((key[:start] for key in saved if (start := f".{key}".find(f".{body}.")) >= 0), key=len, default="")
    return {key.removeprefix(prefix): tensor for key, tensor in saved.items()}


def _with_adapter(folder: Path, module: HubClassifier) -> State:
    if not (files := sorted(folder.glob("adapter_model.*"), key=lambda path: path.suffix != ".safetensors")):
        raise InputError(f"{folder} has no adapter_model.safetensors. Save the adapter again.")
    network = module.as_transformers()
    before = {key: network.state_dict()[key].clone() for key in module.publication.unpublished}
    with calling("peft", f"read the adapter {folder} for {module.publication.description}"):
        from peft import PeftConfig, PeftModel

        config = PeftConfig.from_pretrained(str(folder))
        if getattr(config, "megatron_config", None):
            raise InputError(f"{folder} asks for Megatron, and loading it would import a module that it names.")
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as bare:  # PEFT reads only from a folder
                saved = {bare_name(key): tensor.clone() for key, tensor in read_weight_file(files[0]).items()}
                save_file(saved, Path(bare, "adapter_model.safetensors"))
                adapted = PeftModel.from_pretrained(network, bare, config=config, strict_adapter_check="error")
        except KeyError as error:
            raise InputError(
                f"{folder} lacks {error}. Is it a classifier's adapter for {module.publication.name}?"
            ) from None
        state = _merged(adapted)
    if lost := [key for key, tensor in before.items() if tensor.ndim > 1 and tensor.equal(state[key])]:
        raise InputError(
            f"{folder} does not hold {listed(lost)}, which loading drew at random before you trained. Train with "
            "them in `modules_to_save`, or leave out --weights: the default search does not use them."
        )
    return state


def _merged(model: Any) -> State:
    if model.active_peft_config.is_prompt_learning:
        raise InputError("The adapter is a learned prompt, which no weights can hold. Leave out --weights.")
    return dict(model.merge_and_unload().state_dict())


def _is_adapted(model: Any) -> bool:
    return "peft" in sys.modules and isinstance(model, sys.modules["peft"].PeftModel)
