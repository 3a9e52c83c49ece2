"""The two plots of `bounds`, as figures that belong to no pyplot state."""

import numpy as np
from matplotlib.figure import Figure

from adlcert.report.bounds_result import Bounds
from adlcert.report.document import figure_up

PAPER, CLASSICAL, MISTAKE, GUIDE = "#d55e00", "#0072b2", "#cc3311", "#555555"


def plot_bounds(result: Bounds) -> Figure:
    """Each bound on a log scale, as a line that starts at the error of guessing."""
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.add_subplot()
    # Powers of ten on a linear axis, because matplotlib's log axis overflows before the bounds do.
    guessing = np.log10(result.guessing_error)
    shown = [guessing]
    for row, bound in enumerate(result.bounds):
        power, colour, label = guessing, GUIDE, "does not apply"
        if bound.value is not None:
            power, label = np.log10(bound.value), figure_up(bound.value)
            colour = PAPER if bound.name.startswith("daniely_granot") else CLASSICAL
            axes.plot([guessing, power], [row, row], color=colour, marker="o", markevery=[1])
            shown.append(power)
        axes.annotate(label, (max(power, guessing), row), (8, 0), textcoords="offset points", va="center", color=colour)
    axes.axvline(guessing, color=GUIDE, linestyle="--", label=f"guessing ({result.guessing_error:.1%})")
    if result.training_error > 0:
        shown.append(np.log10(result.training_error))
        axes.axvline(shown[-1], color=GUIDE, linestyle=":", label=f"training error ({result.training_error:.1%})")
    low, high = np.floor(min(shown) - 0.05), max(*shown, 1)
    axes.set(xlim=(low, high + 0.2 * (high - low)), ylim=(len(result.bounds) - 0.5, -0.5))
    axes.locator_params(axis="x", integer=True)
    axes.xaxis.set_major_formatter(lambda power, _: f"$10^{{{round(power)}}}$")
    axes.set_yticks(range(len(result.bounds)), [bound.title for bound in result.bounds])
    axes.set_xlabel(f"bound on the true error, each at δ = {result.delta:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def plot_margins(result: Bounds) -> Figure:
    """The share of training examples in each range of margins, with the mistakes apart."""
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.add_subplot()
    margins = result.margins[np.isfinite(result.margins)]
    low, high = margins.min(initial=0), margins.max(initial=0)
    step = (high - low) / 60 or 1
    edges = step * np.arange(np.floor(low / step) - 1, np.ceil(high / step) + 2)  # one edge is at zero
    for chosen, colour, label in (
        (margins <= 0, MISTAKE, f"mistakes ({result.training_error:.2%})"),
        (margins > 0, CLASSICAL, "right"),
    ):
        axes.stairs(
            np.histogram(margins[chosen], edges)[0] / result.examples, edges, fill=True, color=colour, label=label
        )
    axes.axvline(0, color=GUIDE, linewidth=0.8)
    axes.set(xlabel="margin: the label's logit less the best other", ylabel="share of training examples")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
