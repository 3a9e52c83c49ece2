"""How often each label got each answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from adlcert.report.document import Block, Paragraph, Table, share

MOST_CLASSES_SHOWN = 12
MOST_HEADER = 40  # characters of labels; past these, the columns get letters
Confusion = Mapping[tuple[int, int], int]  # by the label and the answer


def totals(confusion: Confusion) -> dict[int, int]:
    found = Counter[int]()
    for (label, _), count in sorted(confusion.items()):
        found[label] += count
    return found


def recalls(confusion: Confusion) -> dict[int, float]:
    return {label: confusion.get((label, label), 0) / total for label, total in totals(confusion).items()}


def as_matrix(confusion: Confusion, classes: int) -> list[list[int]]:
    return [[confusion.get((label, answer), 0) for answer in range(classes)] for label in range(classes)]


def confusion_blocks(
    confusion: Confusion, classes: Sequence[str], whose: str, most: int, *, exclusive: bool
) -> list[Block]:
    """The whole matrix, or the lowest recalls if the classes are many or an example can have several."""
    sizes, right = totals(confusion), recalls(confusion)
    if len(classes) > MOST_CLASSES_SHOWN or not exclusive:
        lowest = sorted(right, key=right.__getitem__)[:most]
        rows = [[classes[k], share(confusion.get((k, k), 0), sizes[k])] for k in lowest]
        which = "each label" if len(lowest) == len(right) else f"the {len(lowest)} worst of {len(right):,} labels"
        return [Paragraph(f"{whose}, for {which}:"), Table(rows, ["true label", "found (recall)"])]
    names, columns, matrix = classes, [*classes], as_matrix(confusion, len(classes))
    if sum(map(len, classes)) > MOST_HEADER:
        columns = [*ascii_uppercase[: len(classes)]]
        names = [f"{letter}: {name}" for letter, name in zip(columns, classes, strict=True)]
    if any(sum(matrix[k]) < size for k, size in sizes.items()):
        columns, matrix = [*columns, "no class"], [[*row, sizes[k] - sum(row)] for k, row in enumerate(matrix)]
    rows = [[name, *map(str, matrix[k]), f"{right[k]:.1%}" if k in right else "none"] for k, name in enumerate(names)]
    table = Table(rows, ["true label", *columns, "recall"], matrix=True)
    return [Paragraph(f"{whose}, by true label and answer:"), table]
