"""How a bound would move with more examples. These are forecasts, and prove nothing."""

from adlcert.certificate.claim import proved_bounds
from adlcert.certificate.counting import Counted
from adlcert.certificate.formats.v2 import Claim
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.state import State
from adlcert.certificate.tallies import Tally
from adlcert.report.bounds_result import Bounds
from adlcert.report.document import Heading, figure_up, percent_up
from adlcert.report.ladder import logarithmic, tone_of
from adlcert.report.page import Bar, Chart, PageBlock, Tone

HEADING = Heading("With more examples: a forecast")
FACTORS = (2, 4, 10, 100)
MOST_EXAMPLES = 10**8  # beyond this a tail bound takes seconds


def claim_forecast(claim: Claim, shapes: State) -> list[PageBlock]:
    if claim.metrics:
        return []
    growing = claim.proof.summary().get("unlabeled", {})
    largest = max([claim.examples, *growing.values()])
    bounds = {
        factor: _scaled_bound(claim, shapes, growing, factor) for factor in FACTORS if factor * largest <= MOST_EXAMPLES
    }
    if not bounds:
        return []
    top = max(claim.bound, *bounds.values())
    bars = [Bar(f"{claim.examples:,} examples", f"≤ {percent_up(claim.bound)}", claim.bound / top, "claim")]
    for factor, bound in bounds.items():
        label = f"{factor * claim.examples:,} examples ({factor}×)"
        bars.append(Bar(label, f"≈ {percent_up(bound)}", bound / top, "estimate"))
    caption = (
        "Light bars are a forecast, not a guarantee: the bound that as many bits would prove if more examples "
        "were counted, at the same error. That error may change, and so may the bits."
    )
    if growing:
        caption += " The unlabeled inputs grow by the same factor, at the same rate of disagreement."
    return [HEADING, Chart(bars, caption)]


def bounds_forecast(result: Bounds) -> list[PageBlock]:
    needed = [(bound.title, bound.examples_needed, tone_of(bound)) for bound in result.bounds if bound.examples_needed]
    if not needed:
        return []
    now: tuple[str, float, Tone] = ("This sample", result.examples, "measured")
    caption = (
        "The number of examples at which each bound would beat guessing, on a log scale. This is a forecast, not a "
        "guarantee: it supposes that the norms and the margins stay as they are."
    )
    return [HEADING, logarithmic([now, *sorted(needed, key=lambda rung: rung[1])], caption, _count)]


def _scaled_bound(claim: Claim, shapes: State, growing: dict[str, int], factor: int) -> float:
    proof = claim.proof.model_copy(update={name: factor * count for name, count in growing.items()})
    tallies = [Counted(ERROR, None, Tally(factor * claim.examples, factor * (claim.mistakes or 0)))]
    return float(proved_bounds(claim.model_copy(update={"proof": proof}), tallies, shapes)[0])


def _count(examples: float) -> str:
    return f"{examples:,.0f}" if examples < 1e6 else figure_up(examples, 2)
