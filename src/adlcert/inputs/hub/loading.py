"""From `hf:NAME` to a classifier that holds the published weights. No code from the model's repository runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from adlcert.certificate.reference import builtin_reference
from adlcert.certificate.state import owner
from adlcert.errors import InputError
from adlcert.inputs.files import reported
from adlcert.inputs.hub.classifiers import HubClassifier, ImageClassifier, Publication, TextClassifier
from adlcert.inputs.hub.preparation import Tokenising, resizing
from adlcert.inputs.hub.settings import PREFIX, HubSettings, Pooling

USUAL_LENGTH = 512
# A configuration may name a kernel on the hub as its attention, and loading would run it. None picks torch's own.
LOADING = {"dtype": torch.float32, "attn_implementation": None, "experts_implementation": None, "weights_only": True}


def load_published(name: str, settings: HubSettings) -> HubClassifier:
    name = str(Path(name).expanduser()) if name.startswith("~") else name
    with calling("transformers", f"load {PREFIX}{name}"):
        import transformers

        source = {"revision": settings.revision or "main", "trust_remote_code": False}
        config = _config(name, source, settings)
        if type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
            settings.refuse(("resolution",), f"{name} reads text")
            return _text_classifier(name, config, source, settings)
        if type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
            settings.refuse(("max_length", "columns"), f"{name} reads images")
            return _image_classifier(name, config, source, settings)
    raise InputError(f"transformers has no classifier of text or images for {name}, a {config.model_type} model.")


@contextmanager
def calling(package: str, purpose: str) -> Iterator[None]:
    """Around calls into an optional package. Its reports of missing tensors are silenced, since we act on them."""
    if find_spec(package) is None:
        raise InputError(f"Cannot {purpose} without the package {package}. In adlcert's folder: pip install '.[hub]'")
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    logging.set_verbosity_error()
    try:
        with reported(lambda error: f"Cannot {purpose}. {_cause(error)}"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _cause(error: BaseException) -> str:
    if "trust_remote_code" in str(error):
        return "It needs code from its repository, which adlcert never runs. Build it in a file.py:name instead."
    return " ".join(str(error).split())[:400]


def _config(name: str, source: dict[str, Any], settings: HubSettings) -> Any:
    from transformers import AutoConfig

    if _file(name, "adapter_config.json", settings, matters=False):
        raise InputError(f"{name} is an adapter. Name its base model as {PREFIX}NAME, and give it as --weights.")
    config = AutoConfig.from_pretrained(name, **source)
    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is quantised. Name the model that it was made from.")
    config.return_dict, config.use_cache = True, False
    if settings.num_labels not in (None, config.num_labels):
        config.num_labels = settings.num_labels
    return config


def _text_classifier(name: str, config: Any, source: dict[str, Any], settings: HubSettings) -> TextClassifier:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    _file(name, "tokenizer_config.json", settings)  # transformers would do without it
    tokenizer = AutoTokenizer.from_pretrained(name, **source)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files. Save the published tokenizer beside the model.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = tokenizer.pad_token_id
    longest = min(tokenizer.model_max_length, max(0, getattr(config, "max_position_embeddings", 0)) or 2**30)
    usual = settings.max_length or _json_file(name, "sentence_bert_config.json", settings).get("max_seq_length")
    if (length := settings.max_length or min(usual or USUAL_LENGTH, longest)) > longest:
        raise InputError(f"{name} reads at most {longest} tokens, so max_length cannot be {length}.")
    network, new = _network(AutoModelForSequenceClassification, name, config, source)
    has_head = f"{_last_layer(network, name)}.weight" not in new
    pooled = {} if has_head or settings.pooling else _json_file(name, "1_Pooling/config.json", settings)
    pooling = settings.choose_pooling(
        "own" if has_head else "first" if pooled.get("pooling_mode_cls_token") else "mean"
    )
    publication = _publication(network, name, new, pooling, settings.model_copy(update={"max_length": length}))
    columns = tuple(settings.columns) if settings.columns else None
    return TextClassifier(network, publication, Tokenising(tokenizer, length, columns))


def _image_classifier(name: str, config: Any, source: dict[str, Any], settings: HubSettings) -> ImageClassifier:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    # Pillow resizes in integers, so the examples' fingerprint is the same with and without torchvision.
    processor = AutoImageProcessor.from_pretrained(name, backend="pil", **source)
    network, new = _network(AutoModelForImageClassification, name, config, source)
    pooling = settings.choose_pooling("own")
    publication = _publication(network, name, new, pooling, settings)
    return ImageClassifier(network, publication, resizing(processor, settings.resolution, network))


def _network(auto_class: Any, name: str, config: Any, source: dict[str, Any]) -> tuple[Any, set[str]]:
    """The model, and the tensors that loading has filled at random."""
    network, report = auto_class.from_pretrained(
        name, config=config, ignore_mismatched_sizes=True, output_loading_info=True, **source, **LOADING
    )
    return network, {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}


def _last_layer(network: Any, name: str) -> str:
    body = set(network.base_model.modules()) if network.base_model is not network else set()
    scoring = {
        path: layer
        for path, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and layer not in body and layer.out_features == network.config.num_labels
    }
    if not scoring or any(layer.in_features != layer.out_features for layer in list(scoring.values())[:-1]):
        raise InputError(f"The classifier of {name} does not end in one dense layer. Build it in a file.py:name.")
    return list(scoring)[-1]


@torch.no_grad()
def _publication(network: Any, name: str, new: set[str], pooling: Pooling, settings: HubSettings) -> Publication:
    """Give the new tensors fixed values: zero in the last layer, and elsewhere their layer's built-in reference."""
    if len(new) >= len(network.state_dict()) / 2:
        raise InputError(f"The weights of {name} do not fit its configuration: {len(new)} tensors are not there.")
    head = _last_layer(network, name)
    if pooling != "own":  # a published last layer would add its scores to the probe's
        new = new | {key for key, _ in network.get_submodule(head).named_parameters(head)}
    for key in new:
        layer, attribute = owner(network, key)
        tensor = getattr(layer, attribute).copy_(builtin_reference(layer)[attribute])
        if key.startswith(f"{head}."):
            tensor.mul_(0)  # not `zero_`: released certificates fingerprint the signs of these zeros
    arguments = settings.model_dump(exclude_none=True) | {"num_labels": network.config.num_labels}
    arguments["pooling"] = pooling
    if Path(name).is_dir():
        shown = f"the folder {Path(name).resolve().name}"
    else:  # the hub's cache keeps each commit in a folder of that name
        shown, arguments["revision"] = PREFIX + name, Path(_file(name, "config.json", settings) or "").parent.name
    description = f"{shown} with {json.dumps(arguments, ensure_ascii=False, sort_keys=True)}"
    return Publication(
        name, description, head, tuple(sorted(new)), arguments, outputs_stated=settings.num_labels is not None
    )


def _json_file(name: str, file: str, settings: HubSettings) -> dict[str, Any]:
    return json.loads(Path(path).read_bytes()) if (path := _file(name, file, settings)) else {}


def _file(name: str, file: str, settings: HubSettings, *, matters: bool = True) -> str | None:
    """None if the model has no such file. One that cannot be asked for is not thereby absent."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return str(path) if (path := Path(name, file)).is_file() else None
    try:
        return hf_hub_download(name, file, revision=settings.revision)
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        answers = (getattr(getattr(each, "response", None), "status_code", 0) for each in (error, error.__cause__))
        if 404 in answers or not matters or try_to_load_from_cache(name, file, revision=settings.revision):
            return None
        fix = "Connect, or state max_length and pooling in --model-arguments, or name a folder with the whole model."
        raise InputError(f"Cannot ask the hub whether {name} has {file}, which shapes the model. {fix}") from error
