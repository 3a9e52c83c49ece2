"""Every dial of a training run, and the prefix-free message that names them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from adlcert.certificate.bits import Bits, MessageError, Reader, decimal, natural
from adlcert.errors import InputError

OPTIMISERS = ("muon", "adam")
# A choice is named by its place, and the first ones are cheapest. A later release may only add to the end.
LENGTHS = (1 / 4, 1 / 8, 1, 1 / 2, 1 / 16, 0, 2, 4, 8, 1 / 32, 1 / 64, 1 / 128, 1 / 256, 1 / 512)
AUGMENTATIONS = (("warp", False), ("none", False), ("shift", True), ("shift", False), ("none", True), ("warp", True))


class Dial(NamedTuple):
    kind: Any  # float, int, or the tuple of choices
    least: float = 0
    most: float = 0


DIALS = {
    "rate": Dial(float, 1e-8, 10),
    "held": Dial(float, 1e-6, 1),
    "optimiser": Dial(OPTIMISERS),
    "epochs": Dial(float, 0, 1e6),
    "batch": Dial(int, 1, 2**16),
    "part": Dial(int, 1, 2**12),
    "decay": Dial(float, 0, 100),
    "fineness": Dial(int, 0, 12),
    "pixels": Dial(int, 1, 256),
    "smoothing": Dial(float, 0, 0.9),
    "dropout": Dial((False, True)),
    "width": Dial(int, 1, 512),
    "moving": Dial(("head", "all")),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A dial that is None costs no bits and takes its usual value, which `settings.py` gives."""

    length: float = 1  # a multiple of the usual number of epochs, from LENGTHS; 0 leaves the reference unchanged
    move: str = "none"  # "shift" moves each image by whole pixels; "warp" also turns, stretches and bends it a little
    mirror: bool = False  # swap left and right in half of the images
    rate: float | None = None  # the highest learning rate
    held: float | None = None  # the share of the sample that is counted and not trained on
    optimiser: str | None = None
    epochs: float | None = None  # instead of `length`
    batch: int | None = None
    part: int | None = None  # the most examples that pass through the network, and BatchNorm, together
    decay: float | None = None  # decoupled weight decay
    fineness: int | None = None  # updates are rounded to about the rate / 2**fineness
    pixels: int | None = None  # the largest shift
    smoothing: float | None = None  # of the labels
    dropout: bool | None = None  # whether the network's dropout layers act
    width: int | None = None  # of a built-in network's first layer
    moving: str | None = None  # "head" trains only the last dense layer, on features that are computed once

    def __post_init__(self) -> None:
        if self.length not in LENGTHS:
            raise InputError(f"A recipe's length cannot be {self.length}. Set the epochs instead.")
        if (self.move, self.mirror) not in AUGMENTATIONS:
            raise InputError(f"`move` must be none, shift or warp, not {self.move!r}, and `mirror` true or false.")
        for name, (kind, least, most) in DIALS.items():
            if (value := getattr(self, name)) is None:
                continue
            if isinstance(kind, tuple):
                if value not in kind:
                    raise InputError(f"`{name}` must be {' or '.join(map(str, kind))}, not {value!r}.")
            elif not isinstance(value, int | kind) or not least <= value <= most:
                number = "a whole number" if kind is int else "a number"
                raise InputError(f"`{name}` must be {number} from {least:g} to {most:g}, not {value!r}.")
        if self.held == 1 and self.trains:
            raise InputError("Holding out the whole sample leaves nothing to train on. Choose a share below 1.")

    @property
    def trains(self) -> bool:
        return (self.length if self.epochs is None else self.epochs) > 0


def write_recipe(recipe: Recipe) -> Bits:
    if recipe == Recipe():
        return "0"
    bits = "1" + natural(AUGMENTATIONS.index((recipe.move, recipe.mirror)), 1)
    if recipe == Recipe(move=recipe.move, mirror=recipe.mirror):
        return bits + "0"
    bits, skipped = bits + "1" + natural(LENGTHS.index(recipe.length), 1), 0
    for name, dial in DIALS.items():
        if (value := getattr(recipe, name)) is None:
            skipped += 1
        else:
            bits += "1" + natural(skipped, 1) + _write_value(dial, value)
            skipped = 0
    return bits + "0"


def read_recipe(bits: Bits) -> Recipe:
    reader, names = Reader(bits), list(DIALS)
    fields: dict[str, Any] = {}
    if reader.fixed(1):
        fields["move"], fields["mirror"] = AUGMENTATIONS[reader.natural(len(AUGMENTATIONS) - 1, 1)]
        if reader.fixed(1):
            fields["length"] = LENGTHS[reader.natural(len(LENGTHS) - 1, 1)]
            while reader.fixed(1):
                name, *names = names[reader.natural(len(names) - 1, 1) :]
                fields[name] = _read_value(DIALS[name], reader)
    reader.finish()
    try:
        return Recipe(**fields)
    except InputError as error:
        raise MessageError(f"the message is not a recipe: {error}") from error


def _write_value(dial: Dial, value: Any) -> Bits:
    if dial.kind is float:
        return decimal(value)
    if dial.kind is int:
        twos = (value & -value).bit_length() - 1 if value else 0
        return natural(twos, 1) + natural(value >> twos, 1)
    return natural(dial.kind.index(value))


def _read_value(dial: Dial, reader: Reader) -> Any:
    if dial.kind is float:
        return reader.decimal()
    if dial.kind is int:
        return 2 ** reader.natural(16, 1) * reader.natural(2**16, 1)
    return dial.kind[reader.natural(len(dial.kind) - 1)]
