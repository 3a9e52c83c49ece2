"""How the user wants their data read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adlcert.certificate.network import TaskType
from adlcert.inputs.data.examples import DataRequest


@dataclass(frozen=True)
class DataOptions:
    """Wherever a sequence is taken, so is a string with commas between the items."""

    label: Sequence[Any] | str | None = None  # the column or key of the labels; several for a multi-label task
    classes: Sequence[Any] | str | None = None  # the label of each output, in order
    preprocess: str | Callable[[Any], Any] | None = None  # a function, or `file.py:name`
    drop: Sequence[Any] | str | None = None  # a table's columns to leave out
    group: Any = None  # a column or key, or an array
    task: TaskType = "classification"
    held_out: bool = False  # from a file with both parts, the test part
    format: int = 2  # of the certificate

    @property
    def label_names(self) -> list[str]:
        if isinstance(self.label, list | tuple) or (self.task == "multilabel" and isinstance(self.label, str)):
            return items_of(self.label)
        return [] if self.label is None else [str(self.label)]

    @property
    def group_name(self) -> str | None:
        named = isinstance(self.group, str | int) and not str(self.group).endswith(".npy")
        return str(self.group).strip() if named else None

    def request(self, labelled: bool) -> DataRequest:
        names = self.label_names
        return DataRequest(
            label=names[0] if names else None,
            labelled=labelled,
            numeric=self.task == "regression",
            held_out=self.held_out,
            keeps_gaps=self.preprocess is not None,
            format=self.format,
            drop=tuple(name for name in items_of(self.drop) if name != self.group_name),
            aside=tuple(filter(None, [*names[1:], self.group_name])),
        )


def items_of(items: Sequence[Any] | str | None) -> list[str]:
    return (
        [] if items is None else [str(item).strip() for item in (items.split(",") if isinstance(items, str) else items)]
    )
