"""How stored numbers become a model's inputs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from adlcert.certificate.network import Inputs
from adlcert.errors import InputError
from adlcert.inputs.data.examples import ONLY, Array, Fields

CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Layout:
    """The rule for one input."""

    shape: tuple[int, ...]  # of one example, as the model gets it
    dtype: torch.dtype = torch.float32
    scaled: bool = False  # bytes are divided by 255
    channels_last: bool = False  # as stored; the model gets them first

    def apply(self, stored: Array) -> Tensor:
        if self.channels_last:
            stored = stored.transpose(0, 3, 1, 2)
        if self.dtype == torch.int64 and stored.dtype.kind == "f" and (stored != np.floor(stored)).any():
            raise InputError("The model takes whole numbers, such as token ids, but the data holds fractions.")
        kind = {torch.float32: "float32", torch.int64: "int64", torch.bool: "bool"}[self.dtype]
        with np.errstate(over="ignore", invalid="ignore"):
            batch = torch.from_numpy(stored.astype(kind, order="C", copy=not stored.flags.writeable))
        return (batch.div_(255) if self.scaled else batch).view(len(stored), *self.shape)

    def words(self, key: str) -> str:
        steps = ["bytes divided by 255"] if self.scaled else []
        if self.channels_last:
            steps.append("channels moved to the front")
        kind = str(self.dtype).removeprefix("torch.")
        return f"Each {key or 'input'} is {kind} of shape {self.shape}" + (f": {', '.join(steps)}." if steps else ".")


Layouts = dict[str, Layout]


def arrange(layouts: Layouts, fields: Fields) -> Inputs:
    inputs = {key: layout.apply(fields[key]) for key, layout in layouts.items()}
    return inputs.get(ONLY, inputs)


def plain_layout(stored: Array, *, scale: bool, keyword: bool = False) -> Layout:
    """What ToTensor gives for bytes, and otherwise the numbers as they are. Among keywords, flat bytes are a mask."""
    shape = stored.shape[1:]
    if scale and stored.dtype == np.uint8 and (len(shape) > 1 or not keyword):
        layout = Layout((1, *shape) if len(shape) == 2 else shape, scaled=True)
        return channels_first(layout) if ends_in_channels(shape) else layout
    return Layout(shape, {"f": torch.float32, "b": torch.bool}.get(stored.dtype.kind, torch.int64))


def plain_layouts(fields: Fields, *, scale: bool) -> Layouts:
    return {key: plain_layout(array, scale=scale, keyword=key != ONLY) for key, array in fields.items()}


def by_key(inputs: Inputs) -> dict[str, Tensor]:
    return inputs if isinstance(inputs, dict) else {ONLY: inputs}


def ends_in_channels(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in CHANNELS and shape[0] not in (1, 3)


def channels_first(layout: Layout) -> Layout:
    height, width, channels = layout.shape
    return replace(layout, shape=(channels, height, width), channels_last=True)
