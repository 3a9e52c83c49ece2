"""A published model's own preprocessing. What it makes of an example depends on that example alone."""

import inspect
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self
from unicodedata import normalize

import numpy as np
from PIL import Image

from adlcert.errors import InputError
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Examples, Fields, as_numbers
from adlcert.inputs.data.images import as_shown
from adlcert.inputs.data.layout import plain_layout
from adlcert.inputs.data.readers import read_examples
from adlcert.inputs.data.texts import read_texts


class Preparation(ABC):
    blank: ClassVar[Any]  # a made-up example

    @property
    def options(self) -> dict[str, bool]:
        """Further keywords that the model needs for inputs so prepared."""
        return {}

    @abstractmethod
    def __call__(self, raw: Sequence[Any]) -> Fields: ...

    @abstractmethod
    def read(self, data: Any, request: DataRequest) -> Examples:
        """The data, prepared each time that it is fetched."""

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and a model is copied for each set of weights


@dataclass(frozen=True)
class Tokenising(Preparation):
    tokenizer: Any
    length: int
    columns: tuple[str, ...] | None
    blank = "a"

    def __call__(self, raw: Sequence[Any], format: int = 2) -> Fields:
        """Each item is a text, or a sequence of one or two. Every row is padded on the right to `length`."""
        given = zip(*([item] if isinstance(item, str) else item for item in raw), strict=True)
        sides = ([normalize("NFC", text) if format > 1 else text for text in side] for side in given)
        encoded = self.tokenizer(*sides, truncation=True, max_length=self.length, return_attention_mask=True)
        fields = {}
        for key, rows in encoded.items():
            filler = self.tokenizer.pad_token_id if key == "input_ids" else 0
            fields[key] = np.full((len(rows), self.length), filler, np.int64)
            for padded, row in zip(fields[key], rows, strict=True):
                padded[: len(row)] = row
        return fields

    def read(self, data: Any, request: DataRequest) -> Examples:
        texts = read_texts(data, request, self.columns)

        def stored(position: int) -> bytes:
            encoded = [text.encode() for text in texts.one(position)[ONLY][0]]
            return b"".join(struct.pack("<Q", len(text)) + text for text in encoded)

        return replace(
            texts,
            stored=stored,
            slow=True,
            fetch=lambda positions: self(texts.fetch(positions)[ONLY].tolist(), request.format),
            decisions=(*texts.decisions, f"The model's own tokenizer reads each text, up to {self.length} tokens."),
        )


@dataclass(frozen=True)
class Resizing(Preparation):
    processor: Any
    sizes: dict[str, dict[str, int]]  # in place of the processor's own
    stretches: bool = False  # the model must be told to stretch its position embeddings to these sizes
    blank = Image.new("RGB", (64, 64))

    @property
    def options(self) -> dict[str, bool]:
        return {"interpolate_pos_encoding": True} if self.stretches else {}

    def __call__(self, raw: Sequence[Any]) -> Fields:
        """Each item is a Pillow image or an array of bytes. One at a time, since some processors pad to a batch."""
        prepared = [self.processor(_picture(item), **self.sizes)["pixel_values"][0] for item in raw]
        return {"pixel_values": as_numbers(prepared, "pixel_values")}

    def read(self, data: Any, request: DataRequest) -> Examples:
        images = read_examples(data, replace(request, parameters=("pixel_values",), required=1, width=None))

        def picture(position: int) -> Image.Image:
            return _picture(
                images.one(position)[ONLY][0], request.format
            )  # one at a time, since their sizes may differ

        def fetch(positions: Array) -> Fields:
            return {ONLY: self([picture(position) for position in positions.tolist()])["pixel_values"]}

        def stored(position: int) -> bytes:
            image = picture(position)
            return struct.pack("<QQ", image.height, image.width) + image.tobytes()

        decision = "The model's own image processor resizes and normalises each image, as RGB."
        return replace(
            images, fetch=fetch, stored=stored, slow=True, in_grey=None, decisions=(*images.decisions, decision)
        )


def resizing(processor: Any, resolution: int | None, network: Any) -> Resizing:
    """All of the processor's sizes shrink by one factor, so that it crops the same share of an image."""
    own = Resizing(processor, {})
    if resolution is None:
        return own
    factor = resolution / min(own([own.blank])["pixel_values"].shape[2:])
    sizes = {name: dict(size) for name in ("size", "crop_size") if (size := getattr(processor, name, None))}
    scaled = {name: {side: round(pixels * factor) for side, pixels in size.items()} for name, size in sizes.items()}
    return Resizing(processor, scaled, "interpolate_pos_encoding" in inspect.signature(network.forward).parameters)


def _picture(item: Any, format: int = 2) -> Image.Image:
    if isinstance(item, Image.Image):
        return as_shown(item, format).convert("RGB")
    stored = np.asarray(item)[np.newaxis]
    layout = plain_layout(stored, scale=True)
    if stored.dtype != np.uint8 or len(layout.shape) != 3 or layout.shape[0] not in (1, 3, 4):
        raise InputError(
            f"An image is {stored.dtype.name} of shape {stored.shape[1:]}, but the model's own preprocessing takes "
            "image files, Pillow images, or uint8 arrays with a height and a width. Give the images as they were "
            "stored. If you have prepared them already, pass a --preprocess function that returns its input."
        )
    pixels = stored[0] if layout.channels_last else stored.reshape(layout.shape).transpose(1, 2, 0)
    return _picture(Image.fromarray(pixels[..., 0] if layout.shape[0] == 1 else pixels), format)
