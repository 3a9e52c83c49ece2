"""What `bounds` returns: a table of layers and a table of bounds."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from numpy.typing import NDArray

from adlcert.norms.curve import Bound
from adlcert.norms.measured import Norms
from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, figure_up, percent_up
from adlcert.report.result import Result


@dataclass(frozen=True, kw_only=True)
class LayerNorms:
    """Upper bounds for one layer's weights, without its bias. Frobenius norms of a convolution are its kernel's."""

    name: str
    kind: str
    folded: tuple[str, ...]  # BatchNorm and other scalings that were merged into it
    inputs: int
    outputs: int
    parameters: int
    operator_norm: float
    operator_distance: float | None  # computed only where a bound needs it
    frobenius_norm: float
    frobenius_distance: float
    bias_distance: float


def layer_norms(norms: Norms, *, operator_distance: bool) -> LayerNorms:
    layer = norms.layer
    return LayerNorms(
        name=layer.name,
        kind=layer.kind,
        folded=layer.folded,
        inputs=layer.inputs,
        outputs=layer.outputs,
        parameters=layer.parameters,
        operator_norm=norms.operator,
        operator_distance=norms.operator_distance if operator_distance else None,
        frobenius_norm=norms.frobenius,
        frobenius_distance=norms.frobenius_distance,
        bias_distance=norms.bias_distance,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Bounds(Result):
    """Upper bounds on the true error of the user's own network. `result["parameter_count"]` finds one by name.

    Each holds with probability at least 1 − `delta` over an i.i.d. sample, on its own. To quote the least of N
    bounds at that confidence, compute them at `delta` / N.
    """

    layers: list[LayerNorms]
    bounds: list[Bound]
    delta: float
    examples: int
    training_error: float
    guessing_error: float
    input_norm: float | None  # a bound over the whole distribution, if one is known
    margins: NDArray  # of the training examples, sorted
    decisions: list[str]  # how the data was read
    assumptions: list[str]

    def __getitem__(self, name: str) -> Bound:
        return {bound.name: bound for bound in self.bounds}[name]

    def to_dict(self) -> dict[str, Any]:
        facts = {field.name: getattr(self, field.name) for field in fields(Bounds) if field.name != "margins"}
        layers = [asdict(layer) | {"folded": list(layer.folded)} for layer in self.layers]
        return facts | {"layers": layers, "bounds": [asdict(bound) for bound in self.bounds]}

    def document(self) -> list[Block]:
        blocks: list[Block] = [Paragraph(self._summary(), prominent=True)]
        if self.layers:
            blocks += [Heading("Layers (upper bounds; distances are from the reference)"), self._layer_table()]
        if any(bound.value is not None for bound in self.bounds):
            blocks += [Heading("Bounds on the true error (1 is 100%)"), self._bound_table(), Paragraph(self._legend())]
        if reasons := self.reasons():
            blocks += [Heading("Bounds that do not apply"), Bullets(reasons)]
        return [*blocks, Heading("Data"), Bullets(self.decisions), Heading("Assumed"), Bullets(self.assumptions)]

    def _summary(self) -> str:
        values = [bound.value for bound in self.bounds if bound.value is not None]
        useful = sum(value < self.guessing_error for value in values)
        verdict = f"{len(values)} of {len(self.bounds)} bounds hold for this network"
        verdict += f", and {useful or 'none'} of them {'are' if useful > 1 else 'is'} below that." if values else "."
        if self.training_error >= self.guessing_error:
            verdict += " If it is trained, check the inputs (--preprocess) and the order of the labels (--classes)."
        return (
            f"The network errs on {percent_up(self.training_error)} of {self.examples:,} training examples; always "
            f"guessing the commonest class errs on {self.guessing_error:.2%}. {verdict}"
        )

    def _layer_table(self) -> Table:
        columns = {"‖W‖": "operator_norm", "‖W−W⁰‖": "operator_distance", "‖W‖_F": "frobenius_norm"}
        columns |= {"‖W−W⁰‖_F": "frobenius_distance", "‖b−b⁰‖": "bias_distance"}
        columns = {title: key for title, key in columns.items() if getattr(self.layers[0], key) is not None}
        rows = [
            [
                " + ".join([layer.name, *layer.folded]),
                layer.kind,
                f"{layer.inputs:,} → {layer.outputs:,}",
                f"{layer.parameters:,}",
                *(figure_up(getattr(layer, key), 4) for key in columns.values()),
            ]
            for layer in self.layers
        ]
        return Table(rows, ["layer", "kind", "size", "parameters", *columns])

    def _bound_table(self) -> Table:
        rows = [
            [
                bound.title,
                figure_up(bound.value),
                f"{bound.margin:.3g}",
                percent_up(bound.training_loss or 0),
                "never" if bound.examples_needed is None else figure_up(bound.examples_needed, 2),
            ]
            for bound in self.bounds
            if bound.value is not None
        ]
        return Table(rows, ["bound", "value", "margin", "training loss there", "examples to beat guessing"])

    def _legend(self) -> str:
        return (
            f"Each bound holds on its own with probability {1 - self.delta:.10g}; to quote the least of N, divide "
            "delta by N. Each is at its best margin among those where the training loss is below guessing. The last "
            "column is a forecast, for the same norms and margins on a larger sample. "
            "`adlcert certify` or a fresh test set usually gives a far tighter bound."
        )

    def reasons(self) -> list[str]:
        titles: dict[str, list[str]] = {}
        for bound in self.bounds:
            if bound.reason:
                titles.setdefault(bound.reason, []).append(bound.title)
        return [
            f"{'All' if len(names) == len(self.bounds) else '; '.join(names)}: {reason}."
            for reason, names in titles.items()
        ]
