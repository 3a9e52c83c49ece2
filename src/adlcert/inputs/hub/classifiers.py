"""A transformers classifier with its last layer taken out, so that a search can stop at that layer's features."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from adlcert.errors import InputError
from adlcert.inputs.hub.preparation import Preparation, Tokenising

# How much goes through the body at once. A CPU is quickest on what fits its cache.
TOKENS_AT_ONCE = {"cpu": 2**11, "cuda": 2**16}
PIXELS_AT_ONCE = {"cpu": 2**18, "cuda": 2**23}
FEWEST_FOR_ONEDNN = 16  # examples; the smaller batches that are traced or counted see the ordinary operations


@dataclass(frozen=True)
class Publication:
    name: str
    description: str  # for the auditor, who must name the same model and arguments
    head_path: str  # where the last layer sits in the transformers model
    unpublished: tuple[str, ...]  # the tensors of the transformers model that its files do not hold
    arguments: dict[str, Any]
    outputs_stated: bool


class HubClassifier(nn.Module):
    """The scores are `head`'s plus, unless the pooling is the model's own, those of `probe` on a pooled hidden state.

    Both then start at zero. A fine-tuned checkpoint fills `head` and a search fills `probe`, in one architecture.
    """

    def __init__(self, network: Any, publication: Publication, preparation: Preparation) -> None:
        super().__init__()
        self.publication, self.preparation = publication, preparation
        self.pooling, self.layer = publication.arguments["pooling"], publication.arguments.get("layer", -1)
        # `trunk` sorts last, so a message reaches the other two without skipping its many tensors.
        self.trunk, self.head = network, network.get_submodule(publication.head_path)
        network.set_submodule(publication.head_path, nn.Identity())
        if self.pooling != "own":
            with torch.no_grad():
                _, pooled = self._features(self.prepare([preparation.blank]))
                self.probe = nn.Linear(pooled.shape[1], self.head.out_features)
                for tensor in self.probe.parameters():
                    tensor.zero_()

    def prepare(self, raw: Sequence[Any]) -> dict[str, Tensor]:
        """Texts or images as the keywords of `forward`: `model(**model.prepare(texts))`."""
        return {key: torch.from_numpy(array) for key, array in self.preparation(raw).items()}

    def as_transformers(self) -> Any:
        """A copy as the plain transformers model, which has `save_pretrained`."""
        if self.pooling != "own" and any(tensor.any() for tensor in self.probe.parameters()):
            raise InputError(
                "This network scores a pooled hidden state, for which the transformers model has no layer. "
                'Use it as it is, or certify with --model-arguments \'{"pooling": "own"}\'.'
            )
        network = copy.deepcopy(self.trunk)
        network.set_submodule(self.publication.head_path, copy.deepcopy(self.head))
        return network

    def _scores(self, inputs: dict[str, Tensor], groups: list[tuple[Tensor, int | None]]) -> Tensor:
        """The body runs on each group's rows, cut to its width. The last layers run once, on all rows in order."""
        with _quick_dense_layers(next(iter(inputs.values()))):
            features = [self._features({key: x[rows, :width] for key, x in inputs.items()}) for rows, width in groups]
        order = torch.cat([rows for rows, _ in groups]).argsort()
        own, *pooled = (torch.cat(parts)[order] for parts in zip(*features, strict=True))
        return self.head(own) + self.probe(*pooled) if pooled else self.head(own)

    def _features(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """What `head` reads, and what `probe` reads if there is one."""
        pooling, layer = self.pooling, self.layer
        output = self.trunk(**inputs, **self.preparation.options, output_hidden_states=pooling != "own")
        if pooling == "own":
            return (output.logits,)
        states = output.get("encoder_hidden_states") or output.hidden_states
        if not -len(states) <= layer < len(states):
            raise InputError(f"{self.publication.name} has the layers 0 to {len(states) - 1}, and no layer {layer}.")
        tokens = states[layer].flatten(2).mT if states[layer].ndim == 4 else states[layer]
        if "attention_mask" in inputs:
            tokens = tokens * inputs["attention_mask"][..., None]
        # At unit length a sum is as good as a mean, and a coded layer's noise is the same for every example.
        return output.logits, nn.functional.normalize(tokens[:, 0] if pooling == "first" else tokens.sum(1))


class ImageClassifier(HubClassifier):
    def forward(self, pixel_values: Tensor) -> Tensor:
        most = max(1, PIXELS_AT_ONCE.get(pixel_values.device.type, 1) // pixel_values.shape[2:].numel())
        rows = torch.arange(len(pixel_values), device=pixel_values.device).split(most)
        images = pixel_values.contiguous(memory_format=torch.channels_last)  # convolutions are a third quicker so
        return self._scores({"pixel_values": images}, [(few, None) for few in rows])


class TextClassifier(HubClassifier):
    preparation: Tokenising

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        given = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
        return self._scores({key: x for key, x in given.items() if x is not None}, list(self._groups(attention_mask)))

    def _groups(self, mask: Tensor) -> Iterator[tuple[Tensor, int]]:
        """Rows that run together, and their width. A text's width follows from its own length, never its batch's."""
        lengths = (mask.bool() * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(1).clamp_min(1).tolist()
        takes_padding = self.preparation.tokenizer.padding_side == "right"
        rows: dict[int, list[int]] = {}
        for row, length in enumerate(lengths):
            step = max(4, 2 ** length.bit_length() // 8) if takes_padding else 1
            rows.setdefault(min(length + -length % step, mask.shape[1]), []).append(row)
        for width, members in rows.items():
            most = max(1, TOKENS_AT_ONCE.get(mask.device.type, 1) // width)
            yield from ((few, width) for few in torch.tensor(members, device=mask.device).split(most))


def _quick_dense_layers(batch: Tensor) -> AbstractContextManager[Any]:
    plain = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
    suits = plain and batch.is_cpu and len(batch) >= FEWEST_FOR_ONEDNN and torch.backends.mkldnn.is_available()
    return _OneDnnLayers() if suits else nullcontext()


class _OneDnnLayers(TorchFunctionMode):
    """Dense layers through oneDNN, in float32 as before. On AMD processors it is twice as quick as torch's default."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and args[0].dtype == torch.float32:
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})
