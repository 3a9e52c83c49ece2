"""A certified network as an ONNX graph, from the stored inputs to the user's own labels."""

import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adlcert.api.outputs import Location, write_whole
from adlcert.certificate.builtin.table import GAP, KINDS, LARGEST, NUMBER, NUMBERS
from adlcert.certificate.formats.v2 import ReadingOptions
from adlcert.certificate.network import Network
from adlcert.errors import InputError
from adlcert.inputs.data.labels import as_labels, numbered
from adlcert.inputs.data.raw_cells import plain_text, text_kind
from adlcert.inputs.files import reported
from adlcert.inputs.hub.classifiers import TextClassifier
from adlcert.inputs.prepared import category_kinds

try:
    import onnx
    import onnxscript  # noqa: F401 (torch's exporter needs it)
except ImportError:
    raise InputError('Writing ONNX needs two more libraries: pip install onnx onnxscript, or ".[onnx]".') from None


class _FromStored(nn.Module):
    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.module, self._network, self._names = network.module, network, names

    def forward(self, stored: tuple[Tensor, ...]) -> Tensor:
        if NUMBERS in self._names:
            numbers, kinds = stored[0], stored[1] if stored[1:] else torch.zeros_like(stored[0], dtype=torch.int64)
            finite = numbers.abs() < torch.inf
            kinds = kinds.where(kinds != NUMBER, torch.where(finite, NUMBER, GAP))
            stored = numbers.where(finite, 0).clamp(-LARGEST, LARGEST), kinds
        inputs = {name: x / 255 if x.dtype == torch.uint8 else x for name, x in zip(self._names, stored, strict=True)}
        scores = replace(self._network, module=self.module).scores(inputs.get("input", inputs))
        return scores if self._network.task == "classification" else scores[:, 1:]


def write_onnx(path: Location, network: Network, reading: ReadingOptions, categories: Sequence[str]) -> None:
    if reading.layout is None or reading.types is None:
        raise InputError("A certificate of format 1 does not record the shape of its inputs, which ONNX needs.")
    if isinstance(network.module, TextClassifier):
        raise InputError("An hf: text model groups its texts by length, which ONNX cannot. Export it as safetensors.")
    spellings = (each for plain in map(plain_text, categories) for each in (plain, plain.upper(), plain.title()))
    encoded = {text: text_kind(text) for text in (*categories, *spellings)}
    if category_kinds(network.module) - set(encoded.values()):
        raise InputError("The names of the categories are missing. Give the file that `--save` wrote, or --data.")
    names = [NUMBERS, KINDS] if NUMBERS in reading.layout else list(reading.layout)
    shown = ["numbers", *(["kinds"] if encoded else [])] if NUMBERS in names else names
    examples = tuple(
        torch.ones(3, *reading.layout[name], dtype=getattr(torch, reading.types[name])) for name in names[: len(shown)]
    )
    module = _FromStored(network, names).eval()
    model = _traced(module, examples, shown)
    if encoded:
        _look_up_texts(model, encoded)
    with torch.no_grad():
        outputs = module(examples).shape[1]
    if network.task == "classification":
        _add_labels(model, reading.classes or numbered(outputs))
    else:
        _add_answers(model, None if network.task == "regression" else outputs)
    onnx.helper.set_model_props(model, {"reading": reading.model_dump_json(exclude_none=True)})
    write_whole(path, model.SerializeToString())


def _traced(module: nn.Module, examples: tuple[Tensor, ...], names: list[str]) -> Any:
    def failure(error: BaseException) -> str:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        return f"torch cannot write this model as ONNX ({cause}). Export it as safetensors."

    shapes = (tuple({0: "batch"} for _ in examples),)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with reported(failure), warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        program: Any = torch.onnx.export(
            module, (examples,), input_names=names, output_names=["scores"], dynamic_shapes=shapes, verbose=False
        )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # they hold this machine's paths
    return model


def _look_up_texts(model: Any, kinds: dict[str, int]) -> None:
    """The input `kinds` becomes `texts`. A text that is no category leaves its cell to `numbers`."""
    table: dict[str, Any] = {
        "keys_strings": list(kinds),
        "values_int64s": list(kinds.values()),
        "default_int64": NUMBER,
    }
    model.graph.node.insert(
        0, onnx.helper.make_node("LabelEncoder", ["texts"], ["kinds"], domain="ai.onnx.ml", **table)
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 2))
    model.graph.input[1].name, model.graph.input[1].type.tensor_type.elem_type = "texts", onnx.TensorProto.STRING


def _add_answers(model: Any, labels: int | None) -> None:
    """The predicted number, or the truth of each of several `labels`."""
    operation, constant = ("Greater", np.zeros(1, np.float32)) if labels else ("Squeeze", np.ones(1, np.int64))
    kind = onnx.TensorProto.BOOL if labels else onnx.TensorProto.FLOAT
    model.graph.initializer.append(onnx.numpy_helper.from_array(constant, "adlcert.constant"))
    model.graph.node.append(onnx.helper.make_node(operation, ["scores", "adlcert.constant"], ["prediction"]))
    model.graph.output.append(
        onnx.helper.make_tensor_value_info("prediction", kind, ["batch", labels] if labels else ["batch"])
    )


def _add_labels(model: Any, classes: Sequence[str]) -> None:
    labels, graph = onnx.numpy_helper.from_array(as_labels(classes), "adlcert.labels"), model.graph
    graph.initializer.append(labels)
    graph.node.append(onnx.helper.make_node("ArgMax", ["scores"], ["adlcert.best"], axis=1, keepdims=0))
    graph.node.append(onnx.helper.make_node("Gather", [labels.name, "adlcert.best"], ["prediction"]))
    graph.output.append(onnx.helper.make_tensor_value_info("prediction", labels.data_type, ["batch"]))
