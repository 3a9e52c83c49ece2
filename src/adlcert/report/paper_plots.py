"""The three plots of `paper`, as figures that belong to no pyplot state."""

from collections.abc import Sequence
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adlcert.theory.experiments import LABELLINGS, Shattering, Trial
from adlcert.theory.rates import Rate

COLOURS = ("#e69f00", "#d55e00", "#0072b2", "#009e73", "#cc79a7")


def _finish(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def plot_compressors(trials: Sequence[Trial]) -> Figure:
    figure = Figure(figsize=(9.5, 5.6), layout="constrained")
    variance, code, seed = figure.subplots(1, 3, sharey=True)
    names = list(dict.fromkeys(trial.name for trial in trials))
    for variant, colour, shift in (
        ("section 3", COLOURS[3], 0),
        ("literal", COLOURS[0], -0.18),
        ("tuned", COLOURS[2], 0.18),
    ):
        for trial in (each for each in trials if each.variant == variant):
            row = names.index(trial.name) + shift
            for axes, key in ((variance, "variance"), (code, "code"), (seed, "seed")):
                measured, declared = getattr(trial.measured, key), getattr(trial.measured.declared, key)
                if declared:
                    axes.plot([measured, declared], [row, row], color=colour, marker="o", markevery=[0], markersize=4)
                    axes.plot(declared, row, color="black", marker="|", markersize=7)
        variance.plot([], [], "o", color=colour, markersize=4, label=f"measured, {variant}")
    variance.plot([], [], "|", color="black", label="declared")
    for axes, label in ((variance, "variance, worst direction"), (code, "mean code length"), (seed, "seed length")):
        axes.set(xscale="log", xlabel=label)
        _finish(axes)
    variance.set_yticks(range(len(names)), names)
    variance.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def plot_rates(rates: Sequence[Rate], depth_2: Sequence[Rate]) -> Figure:
    figure = Figure(figsize=(10.5, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, group in zip(panels, ("Sigmoid", "Lipschitz activations"), (rates, depth_2), strict=True):
        for rate, colour in zip(group, COLOURS, strict=False):
            label = f"{rate.name}: slope {rate.slope:.2f}"
            axes.loglog(rate.widths, rate.examples, color=colour, marker="o", markersize=4, label=label)
        axes.set_xlabel("width d")
        axes.set_title(f"{title}: widths d, d, 1, with r = R = γ = 1", fontsize=11)
        axes.legend(frameon=False, fontsize=9, loc="upper left")
        _finish(axes)
    panels[0].set_ylabel("examples needed for a gap below 1")
    return figure


def plot_shattering(rows: Sequence[Shattering]) -> Figure:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.add_subplot()
    for ((width, k), group), colour in zip(groupby(rows, lambda row: (row.width, row.k)), COLOURS, strict=False):
        loads, margins = zip(*((row.load, row.rescaled_margin) for row in group), strict=True)
        axes.plot(loads, margins, color=colour, marker="o", markersize=4, label=f"d = {width}, R² = {2 * k}")
    axes.set(xlabel="points, in units of dR²", ylabel="margin with both layers at spectral norm 1")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.set_title(f"ReLU networks for random points: the worst of {LABELLINGS} labellings", fontsize=11)
    axes.legend(frameon=False)
    _finish(axes)
    return figure
