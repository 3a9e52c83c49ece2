"""What `paper` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from adlcert.report.document import Block, Bullets, Heading, Paragraph, Table, figure_up
from adlcert.report.result import Result
from adlcert.theory.experiments import LABELLINGS, Overlap, Shattering, Trial
from adlcert.theory.rates import Rate


@dataclass(frozen=True, kw_only=True, repr=False)
class Paper(Result):
    compressors: Sequence[Trial]
    rates: Sequence[Rate]
    depth_2: Sequence[Rate]  # the bounds that need only a Lipschitz activation
    shattering: Sequence[Shattering]
    searched: Sequence[Shattering]
    constructions: Mapping[str, Shattering]
    overlaps: Sequence[Overlap]
    plots: Sequence[Path] = ()

    def drawn(self, folder: Path) -> "Paper":
        """Writes the plots into an existing folder, and returns the result with their paths."""
        from adlcert.report import paper_plots

        figures = {
            folder / "compressors.png": paper_plots.plot_compressors(self.compressors),
            folder / "examples_against_width.png": paper_plots.plot_rates(self.rates, self.depth_2),
            folder / "margin_against_points.png": paper_plots.plot_shattering(self.shattering),
        }
        for path, figure in figures.items():
            figure.savefig(path, dpi=110)
        return replace(self, plots=list(figures))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "rates": [asdict(rate) | {"slope": rate.slope} for rate in self.rates],
            "depth_2": [asdict(rate) | {"slope": rate.slope} for rate in self.depth_2],
            "plots": [str(path) for path in self.plots],
        }

    def document(self) -> list[Block]:
        plots: list[Block] = [Heading("Plots"), Bullets([str(path) for path in self.plots])] if self.plots else []
        return [*self._compressors(), *self._rates(), *self._lower_bound(), *plots]

    def _compressors(self) -> list[Block]:
        rows = []
        for trial in self.compressors:
            found, declared = trial.measured, trial.measured.declared
            rows.append([
                trial.name,
                trial.variant,
                f"{found.bias:.1f}",
                f"{found.variance:.2g} / {figure_up(declared.variance)}",
                f"{found.code:,.1f} ± {found.code_error:.1f} / {declared.code:,.1f}",
                f"{found.seed:,} / {figure_up(declared.seed)}",
            ])  # fmt: skip
        return [
            Heading("Compressors: measured on functions decoded from bits / declared"),
            Table(rows, ["class", "rules", "bias", "variance", "mean code length", "seed length"]),
            Paragraph(
                "Bias is the largest error of a mean, in standard errors; chance alone gives up to about 4. "
                "A tuned code's declared length is its exact mean, so the measured one falls on either side; with a "
                "rectifier it is a bound. Literal lengths count the leaves of bracketed strings."
            ),
        ]

    def _rates(self) -> list[Block]:
        widths = self.rates[0].widths[::2]
        named = [(f"sigmoid, {rate.name}", rate) for rate in self.rates] + [(rate.name, rate) for rate in self.depth_2]
        rows = [[name, *map(figure_up, rate.examples[::2]), f"{rate.slope:.2f}"] for name, rate in named]
        return [
            Heading("Examples needed for a gap below 1: networks of widths d, d, 1, with r = R = γ = 1"),
            Table(rows, ["bound", *(f"d = {figure_up(width, 1)}" for width in widths), "fitted slope"]),
        ]

    def _lower_bound(self) -> list[Block]:
        half_full = {(row.width, row.k): row for row in self.shattering if row.load <= 1 / 4}
        named = [("direct", row) for row in half_full.values()] + list(self.constructions.items())
        named += [("search", row) for row in self.searched]
        rows = [
            [
                name,
                *map(str, (row.width, row.k, row.points)),
                f"{row.load:.2f}",
                f"{row.neurons:,}",
                f"{row.margin:.3f}",
                f"{row.rescaled_margin:.3f}",
            ]
            for name, row in named
        ]
        overlaps = [[f"{row.dimension}", f"{row.measured:.3f}", figure_up(row.bound)] for row in self.overlaps]
        return [
            Heading(f"The lower bound: ReLU networks for random points, the worst of {LABELLINGS} labellings"),
            Table(rows, ["construction", "d", "k", "points", "points/dR²", "neurons", "margin", "rescaled margin"]),
            Paragraph(
                "Rescaled, both layers have spectral norm 1, and R² = 2k. Theorem 5.3's class also allows only R² "
                "neurons, which only the search keeps to."
            ),
            Heading(f"Lemma 6.6 by sampling, with d = {self.overlaps[0].width} and k = {self.overlaps[0].k}"),
            Table(overlaps, ["dimension", "mean overlap", "bound"]),
        ]
