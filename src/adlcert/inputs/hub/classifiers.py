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
from adlcert.inputs.hub.preparation import Preparation
from adlcert.inputs.hub.settings import Pooling

# How much goes through the body at once. A CPU is quickest on what fits its cache.
TOKENS_AT_ONCE = {"cpu": 2**11, "cuda": 2**16}
PIXELS_AT_ONCE = {"cpu": 2**18, "cuda": 2**23}
FEWEST_FOR_ONEDNN = 16  # examples; the smaller batches that are traced or counted see the ordinary operations


@dataclass(frozen=True)
class Origin:
    name: str
    description: str  # for the auditor, who must name the same model and arguments
    head_path: str  # where the last layer sits in the transformers model
    new: tuple[str, ...]  # the tensors of the transformers model that were not published
    labels_given: bool


class HubClassifier(nn.Module):
    def __init__(self, network: Any, origin: Origin, preparation: Preparation) -> None:
        super().__init__()
        self.origin, self.preparation = origin, preparation
        self.network, self.head = network, network.get_submodule(origin.head_path)
        network.set_submodule(origin.head_path, nn.Identity())

    def prepare(self, raw: Sequence[Any]) -> dict[str, Tensor]:
        """Texts or images as the keywords of `forward`: `model(**model.prepare(texts))`."""
        return {key: torch.from_numpy(array) for key, array in self.preparation(raw).items()}

    def as_transformers(self) -> Any:
        """A copy as the plain transformers model, which has `save_pretrained`."""
        if hasattr(self, "probe") and any(tensor.any() for tensor in self.probe.parameters()):
            raise InputError(
                "This network scores pooled tokens, for which the transformers model has no layer. "
                'Use it as it is, or certify with --model-arguments \'{"pooling": "own"}\'.'
            )
        network = copy.deepcopy(self.network)
        network.set_submodule(self.origin.head_path, copy.deepcopy(self.head))
        return network


class ImageClassifier(HubClassifier):
    def __init__(self, network: Any, origin: Origin, preparation: Preparation, options: dict[str, bool]) -> None:
        super().__init__(network, origin, preparation)
        self.options = options

    def forward(self, pixel_values: Tensor) -> Tensor:
        most = PIXELS_AT_ONCE.get(pixel_values.device.type, 1) // pixel_values.shape[2:].numel()
        with _quick_products(pixel_values):
            features = [self.network(few, **self.options).logits for few in pixel_values.split(max(1, most))]
        return self.head(torch.cat(features))


class TextClassifier(HubClassifier):
    """The scores are `head`'s plus, unless the pooling is the model's own, those of `probe` on the pooled tokens.

    Both start at zero. A fine-tuned checkpoint fills `head` and a search fills `probe`, in one architecture.
    """

    def __init__(self, network: Any, origin: Origin, preparation: Preparation, pooling: Pooling, pads: bool) -> None:
        super().__init__(network, origin, preparation)
        self.pooling, self.pads = pooling, pads
        if pooling != "own":
            self.probe = nn.Linear(network.config.hidden_size, self.head.out_features)
            for tensor in self.probe.parameters():
                nn.init.zeros_(tensor)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        given = {"input_ids": input_ids, "attention_mask": attention_mask, "token_type_ids": token_type_ids}
        groups = list(self._groups(attention_mask))
        with _quick_products(input_ids):
            features = [
                self._features({key: value[rows, :width] for key, value in given.items() if value is not None})
                for rows, width in groups
            ]
        order = torch.cat([rows for rows, _ in groups]).argsort()
        own, *pooled = (torch.cat(parts)[order] for parts in zip(*features, strict=True))
        return self.head(own) + self.probe(*pooled) if pooled else self.head(own)

    def _groups(self, mask: Tensor) -> Iterator[tuple[Tensor, int]]:
        """Rows that run together, and their width. A text's width follows from its own length, never its batch's."""
        lengths = (mask.bool() * torch.arange(1, mask.shape[1] + 1, device=mask.device)).amax(1).clamp_min(1).tolist()
        rows: dict[int, list[int]] = {}
        for row, length in enumerate(lengths):
            step = max(4, 2 ** length.bit_length() // 8) if self.pads else 1
            rows.setdefault(min(length + -length % step, mask.shape[1]), []).append(row)
        for width, members in rows.items():
            most = max(1, TOKENS_AT_ONCE.get(mask.device.type, 1) // width)
            yield from ((few, width) for few in torch.tensor(members, device=mask.device).split(most))

    def _features(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        outputs: list[Any] = []
        with self.network.base_model.register_forward_hook(lambda _, __, output: outputs.append(output)):
            own = self.network(**inputs).logits
        if self.pooling == "own":
            return (own,)
        tokens = outputs[0].get("encoder_last_hidden_state", outputs[0][0])
        weights = inputs["attention_mask"][..., None]
        pooled = tokens[:, 0] if self.pooling == "first" else (tokens * weights).sum(1) / weights.sum(1).clamp_min(1)
        return own, nn.functional.normalize(pooled)


def _quick_products(batch: Tensor) -> AbstractContextManager[Any]:
    plain = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
    suits = plain and batch.is_cpu and len(batch) >= FEWEST_FOR_ONEDNN and torch.backends.mkldnn.is_available()
    return _OneDnnProducts() if suits else nullcontext()


class _OneDnnProducts(TorchFunctionMode):
    """Dense layers through oneDNN, in float32 as before. On AMD processors it is twice as quick as torch's default."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.linear and args[0].dtype == torch.float32:
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})
