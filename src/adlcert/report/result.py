"""The base of every command's result."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

from adlcert.report.document import Block
from adlcert.report.terminal import as_text


class Result(ABC):
    """Subclasses that are dataclasses pass `repr=False`, so that a prompt shows the document."""

    @abstractmethod
    def document(self) -> list[Block]:
        """What people read."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    def __getattr__(self, name: str) -> Any:
        """Every key of the JSON is an attribute."""
        if not name.startswith("_") and name not in getattr(type(self), "__dataclass_fields__", ()):
            fields = self.to_dict()
            if name in fields:
                return fields[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        return as_text(self.document())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
