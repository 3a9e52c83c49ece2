"""A document as one web page, which loads nothing and runs nothing."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from adlcert.report.document import Block
from adlcert.report.terminal import printable

Tone = Literal["claim", "bound", "paper", "measured", "estimate"]


@dataclass(frozen=True)
class Bar:
    label: str
    value: str
    length: float  # from 0 to 1
    tone: Tone
    note: str = ""
    exact_length: float = 0  # of an estimate, the part that is not in doubt


@dataclass(frozen=True)
class Chart:
    """Bars whose labels are ordinary text, so that they wrap on a phone and can be searched and read aloud."""

    bars: Sequence[Bar]
    caption: str
    ticks: Sequence[str] = ()  # evenly spaced, from one end of the axis to the other


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str

    @property
    def address(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


PageBlock = Block | Chart | Picture
# Only these are set as code, so that a user's label keeps its backticks.
COMMAND = re.compile(r"`((?:adlcert )?(?:train|certify|verify|holdout|export|predict|bounds))`")


def as_page(title: str, blocks: Iterable[PageBlock], *, alarming: bool = False) -> bytes:
    environment = Environment(
        loader=PackageLoader("adlcert.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Besides markup, a name could hold characters that reorder or hide the text around it.
    environment.filters["printable"] = printable
    environment.filters["at_commands"] = COMMAND.split
    named = [(type(block).__name__, block) for block in blocks]
    page = environment.get_template("page.html")
    return page.render(title=title, blocks=named, alarming=alarming, version=version("adlcert")).encode()
